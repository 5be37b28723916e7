"""Functions by table: sigmoid and exp, whose entries are in ROM, and `lookup`, whose entries are in memory."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from .. import formula
from ..bits import index_bits, is_power_of_two
from ..dtypes import DType
from ..formula import Expr, clamp, constant, shift_up, wrap
from .activation import Activation
from .elementwise import Elementwise
from .tensor import Entry, Shape, Tensor, Term

_LONGEST_INDEX = 16
_NNGEN_ROOT_TWO = 1.414
_SLOPE_TOLERANCE = 0.01
_GAIN_TOLERANCE = 0.05
_NNGEN_DRIFT = 1.5  # steps at the table's ends: what 1% allows at the default size
_OWN_DRIFT = 0.25


class IndexMap(NamedTuple):
    """The index is (x * multiplier + offset) >> shift."""

    multiplier: int
    offset: int
    shift: int
    is_nngens: bool


def _nngen_slope(slope: float) -> tuple[int, int]:
    """An integer near slope * 1.414**power, and the first power that has one."""
    power = 0
    while abs(round(scaled := slope * _NNGEN_ROOT_TWO**power) - scaled) > _SLOPE_TOLERANCE * scaled:
        power += 1
    return round(scaled), power


class Tabulated(Activation):
    """A function sampled at i * step, for i from -reach to reach."""

    def __init__(
        self,
        features: Tensor,
        lut_addrwidth: int = 8,
        lut_clip: float = 6.0,
        range_rate: float = 0.95,
        dtype: DType | None = None,
        name: str | None = None,
        par: int = 1,
    ) -> None:
        super().__init__(features, dtype, name, par)
        self.lut_addrwidth = self.checked_integer("lut_addrwidth", lut_addrwidth, 1)
        if self.lut_addrwidth > _LONGEST_INDEX:
            raise self.refusal(f"lut_addrwidth doubles the table with each bit; give at most {_LONGEST_INDEX}")
        self.lut_clip = self.checked_real("lut_clip", lut_clip, 0, 300)
        self.range_rate = self.checked_real("range_rate", range_rate, 0, 1)

    @property
    def scaled_operands(self) -> tuple[Tensor, ...]:
        return (self.features,)

    @property
    def reach(self) -> int:
        width = self.features.dtype.width
        return 1 << ((width if width < 8 else self.lut_addrwidth) - 1)

    @property
    def step(self) -> float:
        return self.lut_clip / self.reach

    @property
    def full_scale(self) -> float:
        return (self.dtype.high + 1) * self.range_rate

    @property
    def unit_of_result(self) -> int | None:
        """A fixed-point result holds the function's value itself."""
        return 1 << self.dtype.point if self.dtype.point else None

    @property
    def output_scale_factor(self) -> float:
        """The integer result is about the function's value times this."""
        raise NotImplementedError

    def entry(self, index: int, as_nngen: bool) -> int:
        raise NotImplementedError

    @property
    def centre(self) -> float:
        """The argument of the middle entry."""
        return 0.0

    def index_map(self) -> IndexMap:
        """NNgen's where that is right, so that the bits are the same; else one that finds the nearest entry."""
        slope = 1 / (self.step * self.input_unit)

        def drift(multiplier: int, shift: int) -> float:
            return abs(multiplier / 2**shift / slope - 1) * self.reach

        multiplier, power = _nngen_slope(slope)
        shift = power // 2
        is_nngens = power % 2 == 0 and drift(multiplier, shift) <= _NNGEN_DRIFT  # no shift undoes an odd power
        if not is_nngens:
            shift = next(s for s in itertools.count(2) if drift(round(slope * 2**s), s) <= _OWN_DRIFT)
            multiplier = round(slope * 2**shift)
        half = 0 if is_nngens else 1 << (shift - 1)
        return IndexMap(multiplier, round(-multiplier * self.centre * self.input_unit) + half, shift, is_nngens)

    def formula(self, term: Term) -> Expr:
        (multiplier, offset, shift, is_nngens), reach = self.index_map(), self.reach
        index = (term(self.features) * term(multiplier) + term(offset)) >> term(shift)
        entries = tuple(min(self.entry(i, is_nngens), self.dtype.high) for i in range(-reach, reach + 1))
        return formula.lookup(clamp(index, -reach, reach) + reach, entries)


class sigmoid(Tabulated):
    """1 / (1 + e**-x), times `output_scale_factor`"""

    @property
    def output_scale_factor(self) -> float:
        return self.unit_of_result or round(self.full_scale)

    def entry(self, index: int, as_nngen: bool) -> int:
        if abs(index) == self.reach:
            return round(self.output_scale_factor) * (index > 0)
        return round(self.output_scale_factor / (1 + math.exp(-index * self.step)))


class exp(Tabulated):
    """e**x, times `output_scale_factor`, for x within `lut_clip` of `lut_bias`"""

    def __init__(
        self,
        features: Tensor,
        lut_addrwidth: int = 8,
        lut_clip: float = 6.0,
        lut_bias: float = 0.0,
        range_rate: float = 0.95,
        dtype: DType | None = None,
        name: str | None = None,
        par: int = 1,
    ) -> None:
        super().__init__(features, lut_addrwidth, lut_clip, range_rate, dtype, name, par)
        self.lut_bias = self.checked_real("lut_bias", lut_bias, -300, 300)

    @property
    def output_scale_factor(self) -> float:
        return self.unit_of_result or self.full_scale / math.exp(self.lut_clip + self.lut_bias)

    @property
    def centre(self) -> float:
        return self.lut_bias

    def entry(self, index: int, as_nngen: bool) -> int:
        gain = self.output_scale_factor
        if as_nngen and abs(round(gain) - gain) <= _GAIN_TOLERANCE * gain:  # NNgen always rounds, even to 0
            gain = round(gain)
        return round(gain * math.exp(index * self.step + self.lut_bias))


class lookup(Elementwise):
    """Any function of x, from a `table` in memory that starts at the lowest value of x's type.

    The table has an entry for each value, or else 2**k + 1 entries, between which the result is interpolated.
    """

    operand_names = ("x", "table")
    x: Tensor
    table: Tensor

    def __init__(
        self, x: Tensor, table: Tensor, dtype: DType | None = None, name: str | None = None, par: int = 1
    ) -> None:
        super().__init__(dtype or getattr(table, "dtype", None), name, par, x=x, table=table)
        self.checked_tensor("x", x)
        entries, values = self.checked_tensor("table", table).length, 1 << x.dtype.width
        interpolates = is_power_of_two(entries - 1) and entries < values
        if len(table.shape) != 1 or entries > (1 << _LONGEST_INDEX) or not (entries == values or interpolates):
            raise self.refusal(
                f"the table is {table!r}; give one axis with an entry for each value of {x.dtype}, or with 2**k + 1 "
                f"entries to interpolate between, and at most {1 << _LONGEST_INDEX} in all"
            )
        self.fraction_bits = x.dtype.width - index_bits(entries - 1) if interpolates else 0

    @property
    def tables(self) -> tuple[Tensor, ...]:
        return (self.table,)

    @property
    def streamed(self) -> tuple[Tensor, ...]:
        return (self.x,)

    def result_shape(self) -> Shape:
        return self.checked_tensor("x", self.x).shape

    def formula(self, term: Term) -> Expr:
        bits = self.fraction_bits
        position = wrap(term(self.x) - self.x.dtype.low, DType(self.x.dtype.width, False))
        value = term(Entry(self.table, position >> bits))
        if bits:
            rise = term(Entry(self.table, (position >> bits) + 1)) - value
            value += shift_up(rise * wrap(position, DType(bits, False)), constant(bits))
        return self.from_point(value, self.table.dtype.point)
