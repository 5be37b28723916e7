"""Even out the channels of a decoder's keys and values, which share one scale in the cache.

A loud channel is turned down in the weights that write it, and turned up as much in those of its partner: the queries
for the keys, and the layer after attention for the values. The float model's results stay the same.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeGuard

import numpy as np

from nngen_like import operators as ops
from nngen_like.operators import scaled_dot_product_attention as attention
from nngen_like.operators.batches import batches
from nngen_like.operators.graph import consumers, walk
from nngen_like.operators.movement import Movement
from nngen_like.operators.tensor import Operator, Tensor
from nngen_like.quantize.calibration.calibrate import varying
from nngen_like.quantize.calibration.sampling import Samples
from nngen_like.quantize.float_model import fixed_value, float_result, has_weights, origins, trace_floats
from nngen_like.quantize.rules.table import data_of, is_weighted_sum

from .channels import smallest_linked

_EVENNESS = 0.75  # at 1, every channel would reach the ends of the grid, and other text would saturate many
_QUIETEST = 1 / 256  # of the loudest channel, so that a silent one gets a finite gain


class _Route(NamedTuple):
    """Each pair of one of the cache's channels, and a channel of the layer that must have the same gain."""

    layer: ops.conv2d
    channels: int
    cached: np.ndarray
    own: np.ndarray


def even_out_caches(outputs: Sequence[Tensor], samples: Samples) -> None:
    """Changes the float graph's weights, wherever nothing else reads them or what they compute."""
    graph = _Graph(outputs)
    # An 8-bit partner would lose what the cache gains.
    heads = [op for op in graph.tensors if isinstance(op, attention) and min(op.q.dtype.width, op.dtype.width) > 8]
    peaks = _peaks(heads, samples) if heads else {}
    for op in heads:
        keys, queries, values = (graph.route_to(op, operand) for operand in (op.k, op.q, op.v))
        if keys and queries:
            down, up = _loudness(peaks[op.k], keys, queries)
            _scale_results(keys.layer, 1 / down)
            _scale_results(queries.layer, up)
        if values and (results := graph.route_from(op)):
            down, up = _loudness(peaks[op.v], values, results)
            _scale_results(values.layer, 1 / down)
            _scale(results.layer.filter, up)


class _Graph:
    def __init__(self, outputs: Sequence[Tensor]) -> None:
        self.tensors = walk(outputs)
        self._computed = varying(self.tensors, set(filter(has_weights, self.tensors)))
        self._outputs, self._readers = set(outputs), consumers(self.tensors)

    def route_to(self, op: attention, operand: Tensor) -> _Route | None:
        steps = self._steps(operand, op)
        if not steps or not self._may_change(layer := steps[0]) or layer.act_func or len({op.q, op.k, op.v}) < 3:
            return None
        own, cached = self._pairs(steps, _channels(layer), _cache_channels(op, operand))
        return _Route(layer, layer.shape[-1], cached, own)

    def route_from(self, op: attention) -> _Route | None:
        layer = next(iter(self._readers[op]), None)
        while isinstance(layer, Movement):
            layer = next(iter(self._readers[layer]), None)
        if layer is None or not self._may_change(layer):
            return None
        if (steps := self._steps(layer.input, layer))[:1] != [op]:
            return None
        cached, own = self._pairs(steps, _cache_channels(op, op), _channels(layer.input))
        return _Route(layer, layer.input.shape[-1], cached, own)

    def _may_change(self, layer: Tensor) -> TypeGuard[ops.conv2d]:
        if not has_weights(layer) or not layer.is_matmul:
            return False
        stored = filter(None, (layer.filter, layer.bias))
        is_own = (
            type(x) is ops.variable and x.shape[0] == layer.shape[-1] and self._readers[x] == [layer] for x in stored
        )
        return all(is_own)

    def _steps(self, last: Tensor, reader: Tensor) -> list[Tensor]:
        """From the one tensor whose gains `last` follows. Empty if they would reach anything but `reader`."""
        found, pending = set(), [last]
        while pending:
            if (tensor := pending.pop()) not in found:
                found.add(tensor)
                pending += self._followed(tensor)
        steps = [tensor for tensor in self.tensors if tensor in found]
        is_closed = found.isdisjoint(self._outputs) and reader.args.count(last) == 1
        is_closed &= all(found.issuperset(self._readers[tensor]) for tensor in steps[:-1])
        return steps if is_closed and self._readers[last] == [reader] and all(map(self._followed, steps[1:])) else []

    def _followed(self, op: Tensor) -> list[Tensor]:
        """The operands whose gains it passes on."""
        operands = [operand for operand in op.args if operand in self._computed]
        if not operands or not isinstance(op, Operator):
            return []
        if isinstance(op, ops.multiply | ops.scaled_multiply):  # by a table, such as the cosines
            return operands if len(operands) == 1 and data_of(op).count(operands[0]) == 1 else []
        if isinstance(op, ops.pad) or not (isinstance(op, Movement) or is_weighted_sum(op)):
            return []
        if not self._computed.issuperset(data_of(op)):
            return []
        return [] if float_result(op, {x: np.zeros(x.shape) for x in operands}).any() else operands

    def _pairs(self, steps: Sequence[Tensor], first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """Given a number for each element of the first step and of the last, the two rows of those that meet."""
        terms = {steps[0]: [first]}
        for op in steps[1:]:
            if isinstance(op, Movement):
                operands = [terms[x] for x in data_of(op)]
                turns = range(max(map(len, operands)))
                terms[op] = [origins(op, [each[turn % len(each)] for each in operands]) for turn in turns]
            else:
                terms[op] = [np.broadcast_to(each, op.shape) for x in self._followed(op) for each in terms[x]]
        count = int(last.max()) + 1
        return np.array(np.divmod(np.unique([each * count + last for each in terms[steps[-1]]]), count))


def _channels(tensor: Tensor) -> np.ndarray:
    return np.broadcast_to(np.arange(tensor.shape[-1]), tensor.shape)


def _cache_channels(op: attention, tensor: Tensor) -> np.ndarray:
    """For each element of an operand or of the result, the channel of the cache that it meets."""
    _, _, heads, places = op.in_own_order(*np.indices(tensor.shape, sparse=True))
    return np.broadcast_to(heads * op.sizes.key_heads // heads.size * places.size + places, tensor.shape)


def _peaks(heads: Sequence[attention], samples: Samples) -> dict[Tensor, np.ndarray]:
    token_axes = {x: 2 if op.heads_first else 1 for op in heads for x in (op.k, op.v)}
    peaks: dict[Tensor, np.ndarray] = {}
    for feeds in batches(heads, samples, "measuring the cache"):
        for tensor, value in trace_floats(heads, feeds):
            if tensor in token_axes:
                peaks[tensor] = np.maximum(peaks.get(tensor, 0), np.abs(value).max((0, token_axes[tensor])).ravel())
    return peaks


def _loudness(peaks: np.ndarray, *routes: _Route) -> list[np.ndarray]:
    """For each channel of each route's layer. Those that a rotation mixes get the same."""
    firsts = np.cumsum([len(peaks), *(route.channels for route in routes)])
    roots = smallest_linked(
        firsts[-1], [(each.cached, at + each.own) for each, at in zip(routes, firsts, strict=False)]
    )
    shared = np.zeros(firsts[-1])
    np.maximum.at(shared, roots[: len(peaks)], peaks / (peaks.max() or 1))
    return np.split(np.maximum(shared[roots], _QUIETEST) ** _EVENNESS, firsts[:-1])[1:]


def _scale_results(layer: ops.conv2d, gains: np.ndarray) -> None:
    _scale(layer.filter, gains[:, None])
    if layer.bias:
        _scale(layer.bias, gains)


def _scale(weights: Tensor, gains: np.ndarray) -> None:
    assert isinstance(weights, ops.variable)
    weights.set_value((fixed_value(weights) * gains).astype(np.float32))
