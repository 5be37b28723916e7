"""Watch the float model run on samples."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..operators import conv2d, relu6, sigmoid
from ..operators.batches import batches
from ..operators.tensor import Tensor
from .float_model import trace_floats


@dataclass(frozen=True)
class Statistics:
    """The range that a tensor must hold, and the mean of each of its elements over `count` samples."""

    low: float
    high: float
    mean: np.ndarray
    count: int


def calibrate(
    outputs: Sequence[Tensor], watched: Sequence[Tensor], samples: Mapping[Tensor, np.ndarray], headroom: float
) -> dict[Tensor, Statistics]:
    """Where a tensor depends on an input, its range is `headroom` times the one seen."""
    lows, highs = dict.fromkeys(watched, math.inf), dict.fromkeys(watched, -math.inf)
    totals, counts = {tensor: np.zeros(tensor.shape) for tensor in watched}, dict.fromkeys(watched, 0)
    for feeds in batches(outputs, samples, "calibrating") if samples else [{}]:
        for tensor, value in trace_floats(outputs, feeds):
            if tensor not in totals:
                continue
            low, high = float(value.min()), float(value.max())
            if not math.isfinite(low + high):
                raise tensor.refusal("it is NaN or infinite on the calibration samples; check them and the weights")
            lows[tensor], highs[tensor] = min(lows[tensor], low), max(highs[tensor], high)
            totals[tensor] += value.reshape(-1, *tensor.shape).sum(0, np.float64)
            counts[tensor] += value.size // tensor.length
    varying = set(samples)
    for tensor in watched:
        if not varying.isdisjoint((tensor, *tensor.args)):
            varying.add(tensor)
            lows[tensor], highs[tensor] = lows[tensor] * headroom, min(highs[tensor] * headroom, _ceiling(tensor))
    return {t: Statistics(lows[t], highs[t], totals[t] / counts[t], counts[t]) for t in watched}


def _ceiling(tensor: Tensor) -> float:
    function = tensor.act_func if isinstance(tensor, conv2d) else tensor
    return 6 if isinstance(function, relu6) else 1 if isinstance(function, sigmoid) else math.inf
