"""The rules for functions that no arithmetic gives: a table computes them, or the host does."""

from __future__ import annotations

import math

import numpy as np

from nngen_like.core.dtypes import DType
from nngen_like.core.grid import Grid, OnGrids
from nngen_like.operators import conv2d, exp, extern, lookup, relu6
from nngen_like.operators.activation import Activation
from nngen_like.operators.octave_table import octave_lookup
from nngen_like.operators.tables import Tabulated
from nngen_like.operators.tensor import Tensor
from nngen_like.quantize.calibration.statistics import Statistics
from nngen_like.quantize.float_model import applied

from .context import FACTOR_BITS, FINE_BITS, INNER_TYPE, Context, has_spare_bits, rebuilt
from .terms import Term, fitted, rescaled, term_of

_INDEX_BITS = 10  # a wider operand is interpolated
KNOT_BITS = 4  # in an octave; more for a fine result, and most where its octaves are few
_WIDE_RELU6_GRID = Grid(2.0**-12)


def quantize_by_table(op: Activation, context: Context) -> Tensor:
    """Serves any function of one operand that the float model knows."""
    x, result = op.features, context.grids[op]
    may_span_few_entries = x.dtype.width > _INDEX_BITS if x in context.dictated else has_spare_bits(x.dtype)
    term = fitted(op, x, context) if may_span_few_entries and x in context.symmetric else term_of(x, context)
    if np.ndim(result.scale) == 0:
        return _table(op, context, term, result, op.dtype, op.name)
    # One table serves all channels, so it holds fine values, which each channel then rounds once.
    ends = result.to_reals(np.array([[op.dtype.low], [op.dtype.high]]))
    grid = Grid(float(np.abs(ends).max()) / INNER_TYPE.high)
    values = _table(op, context, term, grid, INNER_TYPE, op.name and f"{op.name}.value")
    return rescaled(op, context, Term(values, grid, INNER_TYPE.width))


def _table(op: Activation, context: Context, x: Term, result: Grid, dtype: DType, name: str | None) -> Tensor:
    source = x.integers.dtype

    def entries(knots: np.ndarray) -> Tensor:
        reals = _defined_everywhere(applied(op, x.grid.to_reals(knots)), knots)
        return context.stores.chosen(op, "table", dtype, result.to_integers(reals, dtype))

    if source.width > FACTOR_BITS and source.signed and _bends_near_zero(op):
        knot_bits = (
            KNOT_BITS + (op.dtype.width > 8) + (op.dtype.width >= FINE_BITS and source.width <= INNER_TYPE.width)
        )
        return octave_lookup(
            x.integers, entries(octave_lookup.knots(source, knot_bits)), knot_bits, dtype, name, op.par
        )
    stride = 1 << max(source.width - _INDEX_BITS, 0)
    return lookup(
        x.integers, entries(np.arange(source.low, source.high + 1 + (stride > 1), stride)), dtype, name, op.par
    )


def _defined_everywhere(reals: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Calibration has refused NaN, so it marks knots outside the function's domain. They take the next value inside."""
    order = np.argsort(knots, kind="stable")
    inside = order[~np.isnan(reals[order])]
    if not len(inside):
        return np.zeros_like(reals)
    return reals[inside[np.minimum(np.searchsorted(knots[inside], knots), len(inside) - 1)]]


def _bends_near_zero(op: Activation) -> bool:
    """As SiLU and a logarithm do, unlike a cosine or exp. Only the function decides, so retraining changes nothing."""

    def bend(start: float, stop: float) -> float:
        places = np.linspace(start, stop, 23)
        with np.errstate(all="ignore"):
            return float(np.nanmax(np.abs(np.diff(applied(op, np.stack([places, -places])), 2)), initial=0))

    return bend(-8, 8) > 8 * bend(32, 48)


def quantize_extern(op: extern, context: Context) -> Tensor:
    assert op.func is not None
    on_integers = OnGrids(op.func, tuple(context.grids[x] for x in op.values), context.grids[op], op.dtype)
    return rebuilt(op, values=[context.integer[x] for x in op.values], func=on_integers)


def has_fixed_grids(op: object) -> bool:
    """Whether it is a layer whose act_func has numbers in the Verilog. In a filled type, saturation caps a relu6."""
    if not isinstance(op, conv2d):
        return False
    return isinstance(op.act_func, Tabulated) or (isinstance(op.act_func, relu6) and has_spare_bits(op.dtype))


def activation_grids(op: conv2d, seen: Statistics) -> tuple[Grid, Grid] | None:
    """The grids before and after an act_func whose numbers are in the Verilog. No weight changes those numbers."""
    act = op.act_func
    if not has_fixed_grids(op):
        return None
    if not isinstance(act, Tabulated):
        return _WIDE_RELU6_GRID, _WIDE_RELU6_GRID
    if not isinstance(act, exp):
        return Grid(act.step), Grid(1 / act.output_scale_factor)
    # An offset to the argument is a factor on the result, so a zero point lifts the largest value to the table's end.
    top = math.ceil(math.log(seen.high or 1) / act.step)
    last_entry = min(act.entry(act.reach - 1, as_nngen=True), op.dtype.high)
    return Grid(act.step, act.reach - 1 - top), Grid(math.exp(top * act.step) / last_entry)
