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
from .float_model import has_weights, trace_floats
from .histogram import Histogram
from .moments import WindowMoments
from .ragged_rows import cleared, rows_in_use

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
        self.tokens: int | None = None  # of a ragged tensor

    def add(self, value: np.ndarray, counts_values: bool, in_use: np.ndarray | None) -> None:
        if in_use is not None:
            self.tokens = (self.tokens or 0) + int(in_use.sum())
        samples = cleared(value, in_use).reshape(-1, self.tensor.length // self.channels, self.channels)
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
        return Statistics(lows, highs, *self._mean(), steadiness, self.histogram, stretch)

    def _mean(self) -> tuple[np.ndarray, int]:
        """And its count. Every row of a ragged tensor gets the mean token, counted as the samples that tokens fill."""
        if self.tokens is None:
            return self.total / self.count, self.count
        if not self.tokens:
            raise self.tensor.refusal("every length in the calibration samples is 0; give samples that have tokens")
        mean = np.broadcast_to(self.total.sum(0) / self.tokens, self.tensor.shape)
        return mean, self.tokens // self.tensor.shape[0]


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
    layers = [op for op in watched if has_weights(op) and not isinstance(op.filter, stepped_variable)]
    moments = {op: WindowMoments(op, count) for op in layers}
    for feeds in batches(outputs, samples, "calibrating") if samples else [{}]:
        summands, in_use = {}, rows_in_use(outputs, feeds)
        for tensor, value in trace_floats(outputs, feeds):
            if tensor in partners or tensor in partners.values():
                summands[tensor] = value
            if tensor in watchers and tensor not in partners:
                watchers[tensor].add(value, tensor in counted, in_use.get(tensor))
            for op in layers:
                if op.input is tensor:
                    moments[op].add(value, in_use.get(tensor))
        for tensor, partner in partners.items():
            # The partner may saturate too, which never takes it above 0.
            value = np.maximum(summands[tensor], -np.maximum(summands[partner], 0))
            watchers[tensor].add(value, tensor in counted, in_use.get(tensor))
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
