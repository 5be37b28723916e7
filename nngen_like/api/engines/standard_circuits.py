"""The fixed circuits of the standard engine. They have the quantizer's common formulas, and a way round each step."""

from __future__ import annotations

from collections.abc import Sequence

from nngen_like.core.dtypes import DType, int8, int16, int32, int64
from nngen_like.core.formula import Expr, fetch, maximum, minimum, port, shift_away, where, wrap
from nngen_like.hardware.digits import BASE, HALF
from nngen_like.operators import placeholder, variable
from nngen_like.operators.octave_table import octave_lookup
from nngen_like.operators.tensor import Entry
from nngen_like.quantize.rules.context import INNER_TYPE

SUM_TYPE, GATHERED_TYPE, STAGE_TYPE = DType(48), DType(36), int32
TABLE_ENTRIES = 2048
NARROW_SUM_TYPE, WINDOW_SUM_TYPE = DType(26), DType(22)
_SHIFTED_SUM_TYPE = DType(36)
_BIAS_POINT, _RESULT_POINTS = 12, (8, 16)

REQUANTIZER_OPERANDS = {"channel_bias": DType(48), "channel_scale": DType(25), "channel_rshift_out": int8}
CHAIN_OPERANDS = {
    "channel_first_bias": DType(24),
    "channel_first_scale": DType(24),
    "scalar_first_shift": int8,
    "channel_gain": DType(24),
    "channel_offset": int64,
    "scalar_shift": int8,
}


def _port(name: str, dtype: DType) -> Expr:
    return port(name, dtype.low, dtype.high)


def _flag(name: str) -> Expr:
    return port(f"setting_{name}", 0, 1)


def _saturated(x: Expr, name: str, dtype: DType) -> Expr:
    return maximum(minimum(x, _port(f"setting_{name}_ceiling", dtype)), _port(f"setting_{name}_floor", dtype))


def product() -> Expr:
    """Of a digit of each operand."""
    return port("x", -HALF, BASE - 1) * port("w", -HALF, HALF)


def requantizer() -> Expr:
    bias, scale, shift = (_port(*each) for each in REQUANTIZER_OPERANDS.items())
    total = _port("total", SUM_TYPE)
    scaled = (where(_flag("bias_has_fraction"), wrap(total, _SHIFTED_SUM_TYPE) << _BIAS_POINT, total) + bias) * scale
    raised = scaled
    for point in _RESULT_POINTS:  # as attention's scores have
        raised = where(_flag(f"point_{point}"), wrap(scaled, DType(72 - point)) << point, raised)
    return _saturated(shift_away(raised, shift + _port("setting_more_shift", DType(7))), "result", STAGE_TYPE)


def narrow_requantizer() -> Expr:
    bias, scale, shift = (_port(*each) for each in REQUANTIZER_OPERANDS.items())
    scaled = (wrap(_port("total", SUM_TYPE), NARROW_SUM_TYPE) + wrap(bias, int32)) * wrap(scale, int16)
    return _saturated(shift_away(scaled, shift), "byte", int8)


def narrow_chain(has_sum: bool) -> Expr:
    """For bytes: the first and the last step of `chain`, or only the first."""
    bias, scale, first_shift, gain, offset, shift = (_port(*each) for each in CHAIN_OPERANDS.items())
    x, other = wrap(_port("operand_0", GATHERED_TYPE), WINDOW_SUM_TYPE), wrap(_port("operand_1", STAGE_TYPE), int8)
    is_depthwise, adds, scale = _flag("is_depthwise"), _flag("adds"), wrap(scale, int16)
    if not has_sum:
        return _saturated(where(is_depthwise, shift_away((x + bias) * scale, first_shift), wrap(x, int8)), "byte", int8)
    scaled = where(adds, other, x + bias) * scale
    x = where(is_depthwise, _saturated(shift_away(scaled, first_shift), "depthwise", INNER_TYPE), wrap(x, INNER_TYPE))
    total = x * wrap(gain, int16) + where(adds, wrap(scaled, DType(24)), 0) + wrap(offset, int32)
    return where(_flag("sums"), _saturated(total >> shift, "byte", int8), wrap(x, int8))


def chain(knot_bits: Sequence[int]) -> Expr:
    """A depthwise layer's requantizer, an activation from a table, and then a weighted sum.

    A job with no depthwise layer may use that one's scale for the sum's second term, or as a gate's zero point.
    """
    bias, scale, first_shift, gain, offset, shift = (_port(*each) for each in CHAIN_OPERANDS.items())
    x, other = wrap(_port("operand_0", GATHERED_TYPE), STAGE_TYPE), wrap(_port("operand_1", STAGE_TYPE), INNER_TYPE)
    adds, rounds = _flag("adds"), _flag("rounds_away")
    scaled = where(adds, other, wrap(x, WINDOW_SUM_TYPE) + bias) * scale
    x = where(_flag("is_depthwise"), _saturated(shift_away(scaled, first_shift), "depthwise", INNER_TYPE), x)
    index = wrap(x, INNER_TYPE)
    for bits in knot_bits:
        x = where(_flag(f"looks_up_{bits}"), wrap(_interpolated(index, bits), INNER_TYPE), x)
    narrow = where(_flag("centres"), wrap(x, int16) - wrap(scale, int16), wrap(x, DType(25)))
    first, second = narrow * gain, where(adds, wrap(scaled, DType(42)), 0)
    shifted = where(rounds, (first << 1) - (first < 0), first + second + offset) >> shift
    rounded = (shifted + 1) >> 1
    leaky = where(_flag("leaks"), where(narrow < 0, rounded, narrow), rounded)
    total = _saturated(where(rounds, leaky + wrap(offset, int16), shifted), "sum", INNER_TYPE)
    return where(_flag("sums"), total, x)


def _interpolated(x: Expr, knot_bits: int) -> Expr:
    table = variable(INNER_TYPE, (len(octave_lookup.knots(INNER_TYPE, knot_bits)),))
    address = port("setting_table_address", 0, TABLE_ENTRIES - table.length)

    def term(value: object) -> Expr:
        return fetch(value.index + address, INNER_TYPE) if isinstance(value, Entry) else x

    return octave_lookup(placeholder(INNER_TYPE, (1,)), table, knot_bits).formula(term)
