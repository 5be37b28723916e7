"""The rules for products, quotients and magnitudes: exact in a wide type, then moved onto the result's grid."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from nngen_like import operators as ops
from nngen_like.core.dtypes import DType
from nngen_like.core.grid import Grid
from nngen_like.operators.hypot import hypot
from nngen_like.operators.storage import variable
from nngen_like.operators.tensor import Tensor
from nngen_like.quantize.float_model import fixed_value

from .context import INNER_TYPE, Context, largest_shift, used_part
from .sums import quantize_sum, split_summands
from .terms import Term, centred, factor_of, lanes, rescaled, shifted_onto_grid, term_of, weighted_sum

_SPARE_QUOTIENT_BITS = 4  # the divider truncates, which must go unseen on the result's grid
_TURNS, _TURNING_TYPE = 6, DType(22)  # the length is then within 0.05%
_LEAST_GATED_PIXELS, _GATE_TYPE = 16, DType(24)


def is_affine(x: Tensor | int, y: Tensor | int, z: Tensor | int = 0) -> bool:
    """Whether x * y + z only has stored coefficients for x."""
    return isinstance(x, Tensor) and all(isinstance(each, int | variable) for each in (y, z))


def quantize_product(op: Tensor, context: Context, x: Tensor | int, y: Tensor | int, z: Tensor | int = 0) -> Tensor:
    """x * y + z"""
    if is_affine(x, y, z) and not context.stores.keeps_layout:
        # Where no weight must keep its place, these become the sum's own multipliers and offsets.
        return quantize_sum(op, context, (x, fixed_value(y)), (1, fixed_value(z)))
    if not isinstance(x, Tensor) or not isinstance(y, Tensor):
        operand, gain = (x, y) if isinstance(x, Tensor) else (y, x)
        return quantize_sum(op, context, (operand, gain), (z, 1))
    gate, gated = sorted((x, y), key=lambda each: each.length)
    if z == 0 and _is_gate(op, gate, context):
        return _gated(op, context, factor_of(op, gated, context), term_of(gate, context))
    a, b = factor_of(op, x, context), factor_of(op, y, context)
    bits = a.bits + b.bits
    product = ops.multiply(a.integers, b.integers, DType(bits + 1), par=lanes(op))
    term = Term(product, Grid(a.grid.scale * b.grid.scale), bits)
    if z == 0:
        return rescaled(op, context, term)
    addends, offset = split_summands(context, (z, 1))
    return weighted_sum(op, context, [term, *addends], offset)


def _is_gate(op: Tensor, factor: Tensor, context: Context) -> bool:
    """Whether it is computed, and has a value for each channel that serves many pixels."""
    is_small = factor.length * _LEAST_GATED_PIXELS <= op.length and factor.shape[-1] == op.shape[-1]
    is_narrow = op.dtype.width <= 8 and factor.dtype.width <= INNER_TYPE.width
    return is_small and is_narrow and not (context.stores.keeps_layout or factor in context.dictated)


def _gated(op: Tensor, context: Context, x: Term, gate: Term) -> Tensor:
    """The gate takes in the step to the result's grid, so that each pixel needs only one product."""
    held, step = gate.integers.dtype, context.grids[op].scale / x.grid.scale
    largest = float(np.abs(gate.grid.to_reals(np.array([[held.low], [held.high]])) / step).max())
    wide = DType(x.integers.dtype.width + _GATE_TYPE.width)
    shift = largest_shift(op, largest, _GATE_TYPE, wide.width)
    gain = weighted_sum(op, context, [gate], onto=(Grid(step / 2.0**shift), _GATE_TYPE))
    return shifted_onto_grid(op, context, ops.multiply(x.integers, gain, wide, par=lanes(op)), shift)


def quantize_quotient(op: Tensor, context: Context, x: Tensor | int, y: Tensor | int) -> Tensor:
    """x / y"""
    if not isinstance(y, Tensor):
        return quantize_sum(op, context, (x, 1 / y if y else 0))
    divisor = factor_of(op, y, context)
    dividend: Tensor | int = 1
    if isinstance(x, Tensor):
        term = factor_of(op, x, context)
        dividend, bits, gain = term.integers, term.bits, term.grid.scale
    else:
        bits, gain = 1, x
    shift = max(used_part(op.dtype).width + divisor.bits - bits, 0) + _SPARE_QUOTIENT_BITS
    quotient = ops.scaled_div(dividend, divisor.integers, shift, True, DType(bits + shift + 1), par=lanes(op))
    return weighted_sum(op, context, [Term(quotient, Grid(2.0**-shift / divisor.grid.scale), bits + shift, gain)])


def quantize_magnitude(op: ops.abs, context: Context) -> Tensor:
    term = centred(op, op.x, context)
    magnitude = ops.abs(term.integers, DType(term.integers.dtype.width, False), par=op.par)
    return weighted_sum(op, context, [replace(term, integers=magnitude)])


def quantize_hypot(op: hypot, context: Context) -> Tensor:
    """CORDIC: each turn halves the largest angle to the x axis, and stretches the vector by a known gain."""
    dtype, gain = _TURNING_TYPE, math.prod(math.hypot(1, 2.0**-turn) for turn in range(_TURNS))
    grid = Grid((context.statistics[op].high or 1) * 8 / dtype.high)  # room for the gain, and for louder data
    onto = grid, DType(dtype.width - 2)
    x, y = (weighted_sum(op, context, [term_of(each, context)], onto=onto) for each in (op.x, op.y))
    x = ops.abs(x, dtype)
    for turn in range(_TURNS):
        y = ops.abs(y, dtype)
        x, y = ops.add(x, ops.rshift(y, turn), dtype), ops.sub(y, ops.rshift(x, turn), dtype)
    return weighted_sum(op, context, [Term(x, Grid(grid.scale / gain), dtype.width)])
