"""How far each layer of the integer graph is from the float graph."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..operators.batches import batches
from ..operators.graph import evaluate
from ..operators.tensor import Operator, Tensor
from .driver import Quantized
from .float_model import evaluate_floats


@dataclass(frozen=True)
class LayerError:
    """`snr_db` is the float result's power over the error's, and includes the error of all earlier layers."""

    name: str | None
    operator: str
    shape: tuple[int, ...]
    snr_db: float


def measure_errors(
    outputs: Sequence[Tensor], quantized: Quantized, samples: Mapping[Tensor, np.ndarray]
) -> list[LayerError]:
    layers = [tensor for tensor in quantized.integer if isinstance(tensor, Operator)]
    signal, noise = dict.fromkeys(layers, 0.0), dict.fromkeys(layers, 0.0)
    for feeds in batches(outputs, samples, "measuring errors"):
        integers = evaluate([quantized.integer[layer] for layer in layers], quantized.integer_feeds(feeds))
        for layer, exact, rounded in zip(layers, evaluate_floats(layers, feeds), integers, strict=True):
            got = quantized.grids[layer].to_reals(rounded)
            if layer in quantized.rectified:  # its grid does not hold the negative values, which nothing will read
                exact, got = np.maximum(exact, 0), np.maximum(got, 0)
            signal[layer] += float(np.square(exact, dtype=np.float64).sum())
            noise[layer] += float(np.square(got - exact).sum())
    return [LayerError(t.name, type(t).__name__, t.shape, _decibels(signal[t], noise[t])) for t in layers]


def _decibels(signal: float, noise: float) -> float:
    return math.inf if not noise else 10 * math.log10(signal / noise) if signal else -math.inf
