"""Between a tensor's real numbers and its bytes in memory. The Python driver embeds this file."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from nngen_like.core.errors import InputError
from nngen_like.core.packing import from_bytes, grown, to_bytes


def _in_model_order(tensor: dict[str, Any], stored: np.ndarray) -> np.ndarray:
    return np.lib.stride_tricks.as_strided(stored, tensor["sizes"], [n * stored.itemsize for n in tensor["strides"]])


def stored_rows(tensor: dict[str, Any], reals: np.ndarray) -> np.ndarray:
    stored = np.empty(reals.size)
    _in_model_order(tensor, stored)[...] = reals.reshape(tensor["sizes"])
    return stored.reshape(-1, tensor["row"])


def pack_reals(tensor: dict[str, Any], reals: np.ndarray, grid: np.ndarray) -> np.ndarray:
    if np.isnan(reals).any():
        raise InputError(f"the host computed NaN for {tensor['name']!r}, which the hardware cannot take")
    low = -tensor["signed"] << tensor["bits"] - 1
    steps = np.rint(stored_rows(tensor, reals) / grid["scale"]) + grid["zero_point"]
    codes = np.clip(steps, low, low + 2.0 ** tensor["bits"] - 1).astype(np.int64)
    return to_bytes(grown(codes, 1, tensor["padded_row"]), tensor["stored_bits"])[: tensor["bytes"]]


def pack_pixels(tensor: dict[str, Any], pixels: np.ndarray) -> np.ndarray:
    rows = pixels.reshape(-1, tensor["row"])
    return (rows if tensor["row"] == tensor["padded_row"] else grown(rows, 1, tensor["padded_row"])).ravel()


def unpack_reals(tensor: dict[str, Any], data: np.ndarray, grid: np.ndarray) -> np.ndarray:
    rows = from_bytes(data, tensor["stored_bits"], tensor["bits"], tensor["signed"]).reshape(-1, tensor["padded_row"])
    # A ragged tensor may hold fewer tokens than its padded shape.
    codes = grown(rows[:, : tensor["row"]], 0, math.prod(tensor["shape"]) // tensor["row"])
    reals = (codes.astype(np.int64) - grid["zero_point"]) * grid["scale"]
    return _in_model_order(tensor, reals.ravel()).reshape(tensor["shape"]).astype(tensor["type"])
