"""The rules for operators that compare, select or move elements."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from nngen_like import operators as ops
from nngen_like.core.dtypes import int32, uint1
from nngen_like.core.grid import Grid
from nngen_like.operators.comparison import Comparison
from nngen_like.operators.elementwise import Unary
from nngen_like.operators.indexed import struck_out
from nngen_like.operators.reduction import Position
from nngen_like.operators.tensor import Tensor
from nngen_like.quantize.float_model import fixed_value

from .context import Context, rebuilt
from .sums import split_summands
from .terms import centred, lanes, on_grid_of, weighted_sum

_DIFFERENCE_STEPS = 1 << 14  # to a step of the coarser operand; a power of two, so that equal values stay equal


def same_operator(op: Tensor, context: Context, **changes: Any) -> Tensor:
    """The operator as it is, with its operands on the result's grid."""

    def integer(argument: Any) -> Any:
        if isinstance(argument, tuple):
            return tuple(map(integer, argument))
        return on_grid_of(op, argument, context) if isinstance(argument, Tensor) else argument

    return rebuilt(op, **{key: integer(value) for key, value in op.arguments().items() if key not in changes} | changes)


def quantize_scaled_concat(op: ops.scaled_concat, context: Context) -> Tensor:
    return same_operator(op, context, scales=(1,) * len(op.values), shamt=0, asymmetric_clip=True, mul_dtype=None)


def quantize_ragged(op: ops.ragged, context: Context) -> Tensor:
    return same_operator(op, context, lengths=context.integer[op.lengths])


def quantize_pad(op: ops.pad, context: Context) -> Tensor:
    return same_operator(op, context, pad_value=_number(op, "pad_value", op.pad_value, context))


def quantize_lerp(op: ops.lerp, context: Context) -> Tensor:
    """A blend lies between its operands whatever their grid is, so its weights stay as they are."""
    weight, value = op.weight, fixed_value(op.weight)
    if (value % 1).any() or value.min() < 0 or value.max() > 2**op.shamt:
        raise op.refusal(f"to be quantized, its weights must be whole numbers from 0 to {2**op.shamt}")
    if isinstance(weight, Tensor):
        weight = context.stores.chosen(op, "weight", weight.dtype, value, weight)
    return same_operator(op, context, weight=weight)


def quantize_where(op: ops.where, context: Context) -> Tensor:
    changes = {key: _number(op, key, x, context) for key, x in (("x", op.x), ("y", op.y)) if isinstance(x, int)}
    condition = centred(op, op.condition, context).integers if isinstance(op.condition, Tensor) else op.condition
    return same_operator(op, context, condition=condition, **changes)


def quantize_relu(op: ops.relu, context: Context) -> Tensor:
    x = on_grid_of(op, op.features, context)
    if isinstance(op, ops.relu6):
        x = bounded(op, x, highest=_number(op, "cap", 6, context))
    # On any other grid zero is the type's lowest value, and the operand's saturation has done the work.
    return ops.relu(x, op.dtype, op.name, op.par) if op in context.symmetric else x


def bounded(op: Tensor, x: Tensor, *, lowest: Tensor | None = None, highest: Tensor | int | None = None) -> Tensor:
    for beyond, bound in (ops.less, lowest), (ops.greater, highest):
        if bound is not None:
            x = ops.where(beyond(x, bound, uint1, par=lanes(op)), bound, x, op.dtype, par=lanes(op))
    return x


def quantize_comparison(op: Comparison, context: Context) -> Tensor:
    x, y = op.x, op.y
    if isinstance(x, Tensor) and isinstance(y, Tensor):
        if context.group[x] is context.group[y]:
            return rebuilt(op, x=context.integer[x], y=context.integer[y])
        if isinstance(op, ops.equal | ops.not_equal) and context.grids[x] != context.grids[y]:
            raise op.refusal(
                f"{x!r} and {y!r} are rounded to different steps, so equal values would differ; "
                "compare the magnitude of their difference with a tolerance"
            )
    terms, offset = split_summands(context, (x, 1), (y, -1))
    grid = Grid(functools.reduce(np.maximum, (term.grid.scale for term in terms)) / _DIFFERENCE_STEPS)
    return rebuilt(op, x=weighted_sum(op, context, terms, offset, onto=(grid, int32)), y=0)


def quantize_sign(op: Unary, context: Context) -> Tensor:
    return rebuilt(op, x=centred(op, op.x, context).integers)


def quantize_position(op: Position, context: Context) -> Tensor:
    return rebuilt(op, input_tensor=context.integer[op.source])


def quantize_taken_rows(op: ops.take_rows, context: Context) -> Tensor:
    if context.grids[op.indices] != Grid(1.0):
        raise op.refusal("its indices would be scaled; take them from an input, or from argmax or top_k")
    return same_operator(op, context, indices=context.integer[op.indices])


def quantize_struck_out(op: struck_out, context: Context) -> Tensor:
    """Only the order of its values counts, so they stay on their operand's grid."""
    places = context.stores.chosen(op, "places", op.places.dtype, fixed_value(op.places), op.places)
    return rebuilt(op, x=context.integer[op.x], position=context.integer[op.position], places=places)


def _number(op: Tensor, role: str, operand: Tensor | int, context: Context) -> Tensor | int:
    """A fixed real number, on the result's grid."""
    if operand == 0 and op in context.symmetric:
        return 0
    grid = context.grids[op]
    value = grid.zero_point if operand == 0 else grid.to_integers(fixed_value(operand), op.dtype)
    if context.stores.keeps(operand) and isinstance(operand, Tensor) and operand.dtype != op.dtype:
        raise op.refusal(f"its {role} will lie on the result's scale, so give it the same dtype, {op.dtype}")
    return context.stores.chosen(op, role, op.dtype, value, operand, 1 / np.max(grid.scale))
