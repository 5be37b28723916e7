"""A layer of a low-bit network must step from one result to the next at the very sums at which its file does."""

from __future__ import annotations

import numpy as np

from nngen_like.operators.prequantized import regrid
from nngen_like.operators.tensor import Tensor

from .context import Context

_MOST_LEVELS = 256


def exact_rounding(op: Tensor, context: Context) -> regrid | None:
    """The file's rounding, if the operator computes its results on that grid, and must keep its ties."""
    group = context.group[op]
    readers = (each for each in group.readers if isinstance(each, regrid) and each.keeps_ties)
    return next(readers, None) if group.kept else None


def centred_offsets(
    rounding: regrid, gains: np.ndarray, offsets: np.ndarray, built_gains: np.ndarray, resolution: float
) -> np.ndarray:
    """The file rounds (sum + offset) * gain, for each channel. The hardware's gains are only near those.

    Gives offsets with which they round every whole sum alike, as far from any threshold as can be. Where there is no
    such room, some sums fall on ties, and the file's own offset keeps those.
    """
    if rounding.high - rounding.low >= _MOST_LEVELS or rounding.high == rounding.low:
        return offsets
    signs, zero = np.where(gains < 0, -1, 1)[:, None], rounding.before.zero_point
    gain, offset = np.maximum(np.abs(gains), 1e-30)[:, None], offsets[:, None] * signs  # as if the sums were turned too
    levels = np.arange(rounding.low, rounding.high) + 1
    nearest = np.rint((levels - 0.5) / gain - offset)
    firsts = nearest + (np.rint(np.round((nearest + offset) * gain, 9) - zero) + zero < levels)
    lowest = (levels - 0.5) / np.abs(built_gains)[:, None] - firsts
    low, high = lowest.max(1), lowest.min(1) + 1
    return np.where((high - low > 2 * resolution) & (gains != 0), (low + high) / 2 * signs[:, 0], offsets)
