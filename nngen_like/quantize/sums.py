"""The rules for sums and averages, which end in a scaled_add that brings its terms onto the result's grid."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..bits import index_bits
from ..dtypes import DType, int32, int64
from ..grid import Grid
from ..operators import add, avg_pool, scaled_add, sub
from ..operators.tensor import LaneOperator, Tensor
from .context import MULTIPLIER_TYPE, SHIFT_TYPE, Context, chosen, largest_shift
from .float_model import fixed_value

_MOST_FRACTION_BITS = 6


@dataclass(frozen=True)
class _Term:
    integers: Tensor
    grid: Grid
    gain: Any = 1


def quantize_scaled_add(op: scaled_add, context: Context) -> Tensor:
    a_gain, b_gain, offset = (fixed_value(x) / 2 ** fixed_value(op.shamt) for x in (op.a_scale, op.b_scale, op.offset))
    terms = [_term(op, op.a, a_gain, context), _term(op, op.b, b_gain, context)]
    return _weighted_sum(op, context.grids[op], terms, offset)


def quantize_add_or_sub(op: add | sub, context: Context) -> Tensor:
    terms = [_term(op, op.x, 1, context), _term(op, op.y, -1 if isinstance(op, sub) else 1, context)]
    return _weighted_sum(op, context.grids[op], terms)


def quantize_average(op: avg_pool, context: Context) -> Tensor:
    """A mean spans far less than its terms do, so it keeps fraction bits until it is on a finer grid of its own."""
    source, bits = op.value.dtype, min(index_bits(math.prod(op.window.size)), _MOST_FRACTION_BITS)
    changes: dict[str, Any] = {
        "value": context.integer[op.value],
        "dtype": DType(source.width + bits, source.signed, bits),
        "name": None if op.name is None else f"{op.name}.mean",
    }
    mean = type(op)(**op.arguments() | changes)
    return _weighted_sum(op, context.grids[op], [_Term(mean, context.grids[op.value])])


def _term(op: Tensor, operand: Tensor | int, gain: Any, context: Context) -> _Term:
    if not isinstance(operand, Tensor):
        raise op.refusal("the quantizer needs both operands as tensors; wrap the number in ng.constant(...)")
    return _Term(context.integer[operand], context.grids[operand], gain)


def _weighted_sum(op: LaneOperator, result: Grid, terms: list[_Term], offset: Any = 0) -> Tensor:
    """One or two terms, with the same number of fraction bits."""
    types = [term.integers.dtype for term in terms]
    point, widest = types[0].point, max(dtype.width - dtype.point for dtype in (op.dtype, *types))
    offset_type = int32 if widest <= 8 else int64
    ratios = [term.gain * term.grid.scale / result.scale for term in terms]
    largest = max(float(np.abs(ratio).max()) for ratio in ratios)
    shift = largest_shift(op, largest, MULTIPLIER_TYPE, limit=offset_type.width - widest - point - 2)

    # The shift floors, so half a step in the offset makes it round.
    total_offset = (offset / result.scale + result.zero_point + 0.5) * 2.0**shift
    operands: dict[str, Any] = {"b": 0, "b_scale": 0}
    for key, term, ratio in zip("ab", terms, ratios, strict=False):
        multiplier = np.rint(ratio * 2.0**shift)
        total_offset = total_offset - term.grid.zero_point * multiplier
        operands |= {key: term.integers, f"{key}_scale": chosen(op, f"{key}_scale", MULTIPLIER_TYPE, multiplier)}
    return scaled_add(
        **operands,
        shamt=chosen(op, "shift", SHIFT_TYPE, shift),
        offset=chosen(op, "offset", offset_type, np.floor(total_offset * 2**point)),
        asymmetric_clip=True,
        dtype=op.dtype,
        name=op.name,
        par=op.par,
    )
