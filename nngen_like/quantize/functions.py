"""The rules for functions that no arithmetic gives: a table computes them, or the host does."""

from __future__ import annotations

import math

import numpy as np

from ..grid import Grid, OnGrids
from ..operators import conv2d, exp, extern, lookup, relu6
from ..operators.activation import Activation
from ..operators.tables import Tabulated
from ..operators.tensor import Tensor
from .calibrate import Statistics
from .context import USED_BITS, Context, rebuilt
from .float_model import applied
from .terms import fitted, term_of

_INDEX_BITS = 10  # a wider operand is interpolated
_WIDE_RELU6_GRID = Grid(2.0**-12)


def quantize_by_table(op: Activation, context: Context) -> Tensor:
    """Serves any function of one operand that the float model knows."""
    x = op.features
    may_span_few_entries = x.dtype.width > (_INDEX_BITS if x in context.dictated else USED_BITS)
    term = fitted(op, x, context) if may_span_few_entries and x in context.symmetric else term_of(x, context)
    dtype = term.integers.dtype
    stride = 1 << max(dtype.width - _INDEX_BITS, 0)
    knots = np.arange(dtype.low, dtype.high + 1 + (stride > 1), stride)
    reals = applied(op, term.grid.to_reals(knots))
    # Calibration has refused NaN, so it marks knots outside the function's domain. They take the nearest value inside.
    defined = np.flatnonzero(~np.isnan(reals))
    nearest = defined[np.minimum(np.searchsorted(defined, np.arange(len(knots))), len(defined) - 1)]
    entries = context.grids[op].to_integers(reals[nearest], op.dtype)
    return lookup(term.integers, context.stores.chosen(op, "table", op.dtype, entries), op.dtype, op.name, op.par)


def quantize_extern(op: extern, context: Context) -> Tensor:
    assert op.func is not None
    on_integers = OnGrids(op.func, tuple(context.grids[x] for x in op.values), context.grids[op], op.dtype)
    return rebuilt(op, values=[context.integer[x] for x in op.values], func=on_integers)


def activation_grids(op: conv2d, seen: Statistics) -> tuple[Grid, Grid] | None:
    """The grids before and after an act_func whose numbers are in the Verilog. No weight changes those numbers."""
    act = op.act_func
    if isinstance(act, relu6) and op.dtype.width > USED_BITS:  # in a narrower type, saturation caps it
        return _WIDE_RELU6_GRID, _WIDE_RELU6_GRID
    if not isinstance(act, Tabulated):
        return None
    if not isinstance(act, exp):
        return Grid(act.step), Grid(1 / act.output_scale_factor)
    # An offset to the argument is a factor on the result, so a zero point lifts the largest value to the table's end.
    top = math.ceil(math.log(seen.high or 1) / act.step)
    last_entry = min(act.entry(act.reach - 1, as_nngen=True), op.dtype.high)
    return Grid(act.step, act.reach - 1 - top), Grid(math.exp(top * act.step) / last_entry)
