"""Watch the float model run on samples."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..operators.batches import batches
from ..operators.tensor import Tensor
from .float_model import trace_floats


@dataclass(frozen=True)
class Statistics:
    """A tensor's extremes, and the mean of each of its elements."""

    low: float
    high: float
    mean: np.ndarray


def calibrate(
    outputs: Sequence[Tensor], watched: Sequence[Tensor], samples: Mapping[Tensor, np.ndarray]
) -> dict[Tensor, Statistics]:
    lows, highs = dict.fromkeys(watched, math.inf), dict.fromkeys(watched, -math.inf)
    totals, counts = {tensor: np.zeros(tensor.shape) for tensor in watched}, dict.fromkeys(watched, 0)
    for feeds in batches(outputs, samples, "calibrating"):
        for tensor, value in trace_floats(outputs, feeds):
            if tensor not in totals:
                continue
            low, high = float(value.min()), float(value.max())
            if not math.isfinite(low + high):
                raise tensor.refusal("it is NaN or infinite on the calibration samples; check them and the weights")
            lows[tensor], highs[tensor] = min(lows[tensor], low), max(highs[tensor], high)
            totals[tensor] += value.reshape(-1, *tensor.shape).sum(0, np.float64)
            counts[tensor] += value.size // tensor.length
    return {tensor: Statistics(lows[tensor], highs[tensor], totals[tensor] / counts[tensor]) for tensor in watched}
