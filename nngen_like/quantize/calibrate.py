"""Watch the float model run on samples, once."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace

import numpy as np

from ..operators import conv2d, relu6, sigmoid
from ..operators.batches import batches, sample_count
from ..operators.prequantized import stepped_variable
from ..operators.tensor import Tensor
from .float_model import trace_floats
from .histogram import Histogram
from .moments import WindowMoments

FINE_BITS = 12
"""From this width on, rounding costs far less than a value beyond the range does."""

_FINE_HEADROOM = 2.0
_FEWEST_PEAKS, _MOST_PEAKS = 4, 64


@dataclass(frozen=True)
class Statistics:
    """What a tensor must hold, and the mean of each of its elements over `count` samples.

    The other arrays have a place for each channel, or one for all.
    """

    lows: np.ndarray
    highs: np.ndarray
    mean: np.ndarray
    count: int
    steadiness: np.ndarray
    """From 0 to 1: the share of the largest magnitude that a quarter of the samples reach."""
    histogram: Histogram
    stretch: np.ndarray
    """The factor on the histogram's values."""

    @property
    def low(self) -> float:
        return float(self.lows.min())

    @property
    def high(self) -> float:
        return float(self.highs.max())

    def times(self, gains: np.ndarray) -> Statistics:
        scaled = {name: getattr(self, name) * gains for name in ("lows", "highs", "mean", "stretch")}
        return replace(self, **scaled)


class _Watcher:
    def __init__(self, tensor: Tensor, channels: int, samples: int) -> None:
        self.tensor, self.channels = tensor, channels
        self.lows, self.highs = np.full(channels, math.inf), np.full(channels, -math.inf)
        kept = min(max(samples // 4, _FEWEST_PEAKS), _MOST_PEAKS)
        self.peaks = np.zeros((kept, channels))  # of the samples that reach furthest, in rising order
        self.total, self.count, self.histogram = np.zeros(tensor.shape), 0, Histogram(channels)

    def add(self, value: np.ndarray, counts_values: bool) -> None:
        samples = value.reshape(-1, self.tensor.length // self.channels, self.channels)
        lows, highs = samples.min(1), samples.max(1)
        if not (np.isfinite(lows).all() and np.isfinite(highs).all()):
            raise self.tensor.refusal("it is NaN or infinite on the calibration samples; check them and the weights")
        self.lows, self.highs = np.minimum(self.lows, lows.min(0)), np.maximum(self.highs, highs.max(0))
        self.peaks = np.sort(np.concatenate([self.peaks, np.maximum(-lows, highs)]), 0)[len(samples) :]
        self.total += samples.reshape(-1, *self.tensor.shape).sum(0)
        self.count += len(samples)
        if counts_values:
            self.histogram.add(samples.reshape(-1, self.channels))

    def statistics(self, headroom: float) -> Statistics:
        lows, highs = self.lows * headroom, np.minimum(self.highs * headroom, _ceiling(self.tensor))
        steadiness = np.divide(self.peaks[0], self.peaks[-1], out=np.zeros(self.channels), where=self.peaks[-1] > 0)
        stretch = np.full(self.channels, headroom)
        return Statistics(lows, highs, self.total / self.count, self.count, steadiness, self.histogram, stretch)


def calibrate(
    outputs: Sequence[Tensor],
    watched: Sequence[Tensor],
    samples: Mapping[Tensor, np.ndarray],
    headroom: float,
    by_channel: Set[Tensor],
    counted: Set[Tensor],
    partners: Mapping[Tensor, Tensor],
) -> tuple[dict[Tensor, Statistics], dict[Tensor, WindowMoments]]:
    """For each watched tensor, and for each layer whose weights need rounding. Only the `counted` fill a histogram.

    Where a tensor depends on an input, its range is at least `headroom` times the one seen. One that has a partner is
    seen as no lower than that partner's negative.
    """
    count = sample_count(samples) if samples else 1
    watchers = {tensor: _Watcher(tensor, tensor.shape[-1] if tensor in by_channel else 1, count) for tensor in watched}
    layers = [op for op in watched if isinstance(op, conv2d) and not isinstance(op.filter, stepped_variable)]
    moments = {op: WindowMoments(op, count) for op in layers}
    for feeds in batches(outputs, samples, "calibrating") if samples else [{}]:
        summands = {}
        for tensor, value in trace_floats(outputs, feeds):
            if tensor in partners or tensor in partners.values():
                summands[tensor] = value
            if tensor in watchers and tensor not in partners:
                watchers[tensor].add(value, tensor in counted)
            for op in layers:
                if op.input is tensor:
                    moments[op].add(value)
        for tensor, partner in partners.items():
            # The partner may saturate too, which never takes it above 0.
            watchers[tensor].add(np.maximum(summands[tensor], -np.maximum(summands[partner], 0)), tensor in counted)
    headrooms = dict.fromkeys(watched, 1.0)
    for tensor in varying(watched, samples.keys()):
        headrooms[tensor] = max(headroom, _FINE_HEADROOM if tensor.dtype.width >= FINE_BITS else 1)
    return {tensor: watchers[tensor].statistics(headrooms[tensor]) for tensor in watched}, dict(moments.items())


def varying(tensors: Sequence[Tensor], inputs: Set[Tensor]) -> set[Tensor]:
    """Those that depend on an input. Operands must come first."""
    found: set[Tensor] = set()
    for tensor in tensors:
        if tensor in inputs or not found.isdisjoint(tensor.args):
            found.add(tensor)
    return found


def _ceiling(tensor: Tensor) -> float:
    function = tensor.act_func if isinstance(tensor, conv2d) else tensor
    return 6 if isinstance(function, relu6) else 1 if isinstance(function, sigmoid) else math.inf
