"""Give quiet channels more of a grid's steps, at no cost in hardware.

The layers that write a tensor multiply each channel by a gain, and those that read it divide their weights by the same.
In between there may be any operators that a positive gain passes through.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set

import numpy as np

from .. import operators as ops
from ..operators.prequantized import stepped_variable
from ..operators.reduction import Extreme
from ..operators.tensor import Tensor
from .calibrate import Statistics
from .float_model import has_weights
from .rules import data_of

_STRENGTH = 0.6  # at 1 each channel would fill the grid, with no room to spare, and the readers' weights would pay
_LARGEST_GAIN = 16


def find_streams(tensors: Sequence[Tensor], outputs: Sequence[Tensor]) -> list[list[Tensor]]:
    """Each stream is the tensors that must share their gains. They follow from the graph alone."""
    stream_of = {tensor: [tensor] for tensor in tensors}
    blocked = set(outputs)
    for op in tensors:
        if _passes_gains(op):
            for operand in data_of(op):
                joined = list(dict.fromkeys(stream_of[operand] + stream_of[op]))
                stream_of.update(dict.fromkeys(joined, joined))
        elif not has_weights(op) or isinstance(op.filter, stepped_variable):
            blocked.update((op, *data_of(op)))
        elif not isinstance(op.act_func, ops.relu | ops.leaky_relu_base | None):
            blocked.add(op)
    return [stream for tensor, stream in stream_of.items() if tensor is stream[0] and blocked.isdisjoint(stream)]


def channel_gains(
    sources: Iterable[Tensor], rectified: Set[Tensor], statistics: Mapping[Tensor, Statistics]
) -> np.ndarray:
    """For a stream whose values arise in `sources`. No gain is below 1, and none takes a channel past the loudest.

    So a ReLU6 that saturation caps stays right, for all that calibration saw.
    """
    shares = []
    for source in sources:
        seen = statistics[source]
        peaks = np.maximum(seen.highs, 0 if source in rectified else -seen.lows)
        # A channel whose peak few samples come near is likely to exceed it.
        likely = np.divide(peaks, seen.steadiness, out=np.full_like(peaks, np.inf), where=seen.steadiness > 0)
        shares.append(likely / (peaks.max() or 1))
    return np.clip(np.max(shares, 0), _LARGEST_GAIN ** (-1 / _STRENGTH), 1) ** -_STRENGTH


def _passes_gains(op: Tensor) -> bool:
    if not op.args or isinstance(op, ops.ragged) or any(operand.shape[-1] != op.shape[-1] for operand in op.args):
        return False
    if isinstance(op, ops.scaled_add):
        return op.args == (op.a, op.b) and op.offset == 0
    if isinstance(op, ops.pad):
        return op.pad_value == 0
    if isinstance(op, ops.reduce_sum | Extreme):
        return len(op.source.shape) - 1 not in op.axes
    kinds = ops.relu | ops.leaky_relu_base | ops.max_pool | ops.avg_pool | ops.reshape | ops.upsampling2d
    return isinstance(op, kinds) and not isinstance(op, ops.relu6)
