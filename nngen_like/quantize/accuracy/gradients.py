"""How much the outputs move when a tensor does. One pass backwards tells that of every tensor."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nngen_like import operators as ops
from nngen_like.operators.elementwise import Elementwise
from nngen_like.operators.movement import Movement
from nngen_like.operators.pooling import Pool
from nngen_like.operators.prequantized import regrid
from nngen_like.operators.reduction import Extreme
from nngen_like.operators.rows import Normalization, real_shares
from nngen_like.operators.tensor import Operator, Tensor
from nngen_like.operators.window import Window
from nngen_like.quantize.float_model import fixed_value, float_result, has_weights, origins
from nngen_like.quantize.rules.table import data_of, rule_for

Values = Mapping[Tensor, np.ndarray]
Pulled = Iterator[tuple[Tensor, np.ndarray]]
"""The gradient for each operand."""

_NUDGE = 1 / 256  # of a value: about what rounding does to it


def gradients(tensors: Sequence[Tensor], values: Values, at_outputs: Values) -> Pulled:
    """Last first, of the sum of each output times its weights in `at_outputs`. `tensors` has operands first."""
    pending = dict(at_outputs)
    for op in reversed(tensors):
        if (gradient := pending.pop(op, None)) is None:
            continue
        yield op, gradient
        if isinstance(op, Operator) and not rule_for(op).is_whole:
            with np.errstate(all="ignore"):
                pull = next(pull for kind, pull in _PULLS.items() if isinstance(op, kind))
                for operand, part in pull(op, values, gradient):
                    pending[operand] = pending.get(operand, 0) + _summed_to(part, values[operand].shape)


def _summed_to(gradient: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Undoes broadcasting."""
    if gradient.size == np.prod(shape):
        return gradient.reshape(shape).astype(np.float32, copy=False)
    aligned = (1,) * (gradient.ndim - len(shape)) + shape
    return gradient.sum(tuple(axis for axis, size in enumerate(aligned) if size == 1), np.float32).reshape(shape)


def _spread(window: Window, shape: Sequence[int], by_tap: Iterator[np.ndarray]) -> np.ndarray:
    """Adds each tap's part to the pixels that the tap read."""
    (top, left), (bottom, right), (rows, columns) = window.before, window.after, window.image
    padded = np.zeros((shape[0], top + rows + bottom, left + columns + right, shape[3]), np.float32)
    inside = replace(window, image=(padded.shape[1], padded.shape[2]), before=(0, 0), after=(0, 0))
    for pixels, part in zip(inside.taps(padded, 0), by_tap, strict=True):
        pixels += part
    return padded[:, top : top + rows, left : left + columns]


def _layer(op: ops.conv2d, values: Values, gradient: np.ndarray) -> Pulled:
    result, act = values[op], op.act_func
    if isinstance(act, ops.relu):
        gradient = gradient * ((result > 0) & (result < (6 if isinstance(act, ops.relu6) else np.inf)))
    elif isinstance(act, ops.leaky_relu_base):
        gradient = gradient * np.where(result < 0, np.float32(act.leak), np.float32(1))
    gradient = gradient * fixed_value(op.channel_operand("scale")).astype(np.float32)
    if not has_weights(op):
        a, b = np.atleast_2d(values[op.input], values[op.filter])
        yield op.input, gradient @ b
        yield op.filter, gradient.swapaxes(-1, -2) @ a
        return
    weights = fixed_value(op.filter).astype(np.float32).reshape(op.groups, op.filters_per_group, -1, op.filter_shape[3])
    rows = gradient.reshape(-1, op.groups, op.filters_per_group).swapaxes(0, 1)
    shape = (rows.shape[1] // int(np.prod(op.window.out)), *op.window.out, op.input_shape[3])
    if weights.shape[1] == weights.shape[3] == 1:  # depthwise, where a product of matrices is slow
        by_tap = (gradient.reshape(shape) * tap for tap in weights[:, 0, :, 0].T)
    else:
        by_tap = ((rows @ tap).swapaxes(0, 1).reshape(shape) for tap in np.moveaxis(weights, 2, 0))
    yield op.input, _spread(op.window, shape, by_tap)


def _pool(op: Pool, values: Values, gradient: np.ndarray) -> Pulled:
    taps = op.window.taps(values[op.value], -np.inf)
    if isinstance(op, ops.max_pool):
        by_tap = (gradient * (tap == values[op]) for tap in taps)
    else:
        by_tap = (gradient / np.float32(np.prod(op.window.size)) for _ in taps)
    yield op.value, _spread(op.window, gradient.shape, by_tap)


def _numbered(operands: Sequence[Tensor], values: Values) -> list[np.ndarray]:
    """A number for each element, running on from one operand to the next."""
    sizes = [values[x].size for x in operands]
    parts = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    return [part.reshape(values[x].shape) for part, x in zip(parts, operands, strict=True)]


def _movement(op: Movement, values: Values, gradient: np.ndarray) -> Pulled:
    operands = [op.tokens] if isinstance(op, ops.ragged) else data_of(op)
    numbers = _numbered(operands, values)
    totals = np.bincount(origins(op, numbers).ravel() + 1, gradient.ravel(), sum(each.size for each in numbers) + 1)
    return ((x, totals[each + 1]) for x, each in zip(operands, numbers, strict=True))


def _reduction(op: ops.reduce_sum | Extreme, values: Values, gradient: np.ndarray) -> Pulled:
    x = values[op.source]
    kept = [1 if axis in op.axes else size for axis, size in enumerate(x.shape)]
    counts = x == values[op].reshape(kept) if isinstance(op, Extreme) else np.ones_like(x)
    yield op.source, gradient.reshape(kept) * counts


def _through_shares(shares: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    return shares * (gradient - (gradient * shares).sum(-1, keepdims=True))


def _softmax(op: ops.softmax, values: Values, gradient: np.ndarray) -> Pulled:
    yield op.x, _through_shares(values[op], gradient) * op.scale


def _norm(op: Normalization, values: Values, gradient: np.ndarray) -> Pulled:
    x, gradient = values[op.x], gradient * fixed_value(op.weight)
    if op.is_centred:
        x, gradient = (each - each.mean(-1, keepdims=True) for each in (x, gradient))
    power = np.square(x, dtype=np.float64).mean(-1, keepdims=True) + fixed_value(op.epsilon)
    power = np.where(power > 0, power, 1)
    yield op.x, (gradient - x * (gradient * x).mean(-1, keepdims=True) / power) / np.sqrt(power)


def _attention(op: ops.scaled_dot_product_attention, values: Values, gradient: np.ndarray) -> Pulled:
    operands = [x for x in dict.fromkeys((op.q, op.k, op.v, op.bias)) if x in data_of(op)]
    values = {**values, op.bias: fixed_value(op.bias)} if op.bias and op.bias not in operands else values
    numbers = dict(zip(operands, _numbered(operands, values), strict=True))
    totals = np.zeros(sum(each.size for each in numbers.values()))
    places = op.sequences(lambda x: numbers.get(x, values[x]), gradient)
    for (q, k, v, out, seen, bias), place in zip(op.sequences(values.__getitem__, gradient), places, strict=True):
        shares = real_shares(q @ k.swapaxes(1, 2) * op.real_scale + bias, seen)
        at_bias = _through_shares(shares, out @ v.swapaxes(1, 2))
        scores = at_bias * op.real_scale
        if op.bias in operands:
            np.add.at(totals, np.broadcast_to(place[-1], at_bias.shape), at_bias.astype(np.float64))
        for where, part in zip(
            place, (scores @ k, scores.swapaxes(1, 2) @ q, shares.swapaxes(1, 2) @ out), strict=False
        ):
            np.add.at(totals, where.ravel(), part.ravel().astype(np.float64))
    return ((x, totals[each]) for x, each in numbers.items())


def _taken_rows(op: ops.take_rows, values: Values, gradient: np.ndarray) -> Pulled:
    totals = np.zeros(values[op.table].shape, np.float32)
    np.add.at(totals, op.within_range(values[op.indices]), gradient)
    yield op.table, totals


def _regrid(op: regrid, values: Values, gradient: np.ndarray) -> Pulled:
    yield op.features, gradient * (op.after.scale / op.before.scale)


def _by_nudging(op: Operator, values: Values, gradient: np.ndarray) -> Pulled:
    """Exact for an elementwise operator. Any other passes noise back, at the gain that it gives to noise."""
    operands, rng = {x: values[x] for x in data_of(op)}, np.random.default_rng(0)
    for x, value in operands.items():
        size = np.abs(value)
        step = (size + np.float32(size.mean() * _NUDGE or 1)) * np.float32(_NUDGE)
        if isinstance(op, Elementwise) and not op.row_length:
            rise = float_result(op, operands | {x: value + step}) - values[op]
            yield x, gradient * np.nan_to_num(rise / step, posinf=0, neginf=0)
        else:
            signs = rng.choice(np.array([-1, 1], np.float32), value.shape)
            rise = np.nan_to_num(
                float_result(op, operands | {x: value + step * signs}) - values[op], posinf=0, neginf=0
            )
            yield x, signs * np.linalg.norm(gradient * rise) / np.linalg.norm(step)


_PULLS: dict[Any, Callable[[Any, Values, np.ndarray], Pulled]] = {
    ops.conv2d: _layer,
    Pool: _pool,
    Movement: _movement,
    ops.reduce_sum | Extreme: _reduction,
    ops.softmax: _softmax,
    Normalization: _norm,
    ops.scaled_dot_product_attention: _attention,
    ops.take_rows: _taken_rows,
    regrid: _regrid,
    Operator: _by_nudging,
}
