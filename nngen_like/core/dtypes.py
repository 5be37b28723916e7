"""Element types: integers and fixed-point numbers of 1 to 64 bits."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from .bits import ceil_div, next_power_of_two
from .errors import InputError


@dataclass(frozen=True, repr=False)
class DType:
    """An element is the integer that stands for itself / 2**point."""

    width: int
    signed: bool = True
    point: int = 0

    @property
    def base(self) -> str:
        return "fixed" if self.point else "int"

    @property
    def wordsize(self) -> int:
        return ceil_div(self.width, 8)

    @property
    def stored_width(self) -> int:
        """Bits that an element takes in memory."""
        return next_power_of_two(self.width)

    @property
    def compact(self) -> np.dtype:
        """The smallest of NumPy's types that holds it."""
        return np.dtype(f"{'i' if self.signed else 'u'}{max(self.stored_width // 8, 1)}")

    @property
    def low(self) -> int:
        return -(1 << (self.width - 1)) if self.signed else 0

    @property
    def high(self) -> int:
        return (1 << (self.width - self.signed)) - 1

    @property
    def exceeds_int64(self) -> bool:
        return self.high >= 1 << 63

    def to_str(self) -> str:
        return f"{'' if self.signed else 'u'}{self.base}{self.width}{f'_{self.point}' if self.point else ''}"

    def __repr__(self) -> str:
        return self.to_str()


def dtype_fixed(width: int | None = None, point: int | None = None, signed: bool = True) -> DType:
    """A fixed-point type with `point` fraction bits.

    Args:
        width: Bits, from 1 to 64.
        point: How many of them are fraction bits.
        signed: Whether it holds negative values.
    """
    width, point = 32 if width is None else width, point or 0
    if not isinstance(width, Integral) or not 1 <= width <= 64:
        raise InputError(f"a type is 1 to 64 bits wide, not {width!r}")
    if not isinstance(point, Integral) or not 0 <= point <= 64:
        raise InputError(f"a type has 0 to 64 fraction bits, not {point!r}")
    return DType(int(width), bool(signed), int(point))


def dtype_int(width: int | None = None, signed: bool = True) -> DType:
    """An integer type.

    Args:
        width: Bits, from 1 to 64.
        signed: Whether it holds negative values.
    """
    return dtype_fixed(width, 0, signed)


int2, int4, int8, int16, int32, int64 = (dtype_int(width) for width in (2, 4, 8, 16, 32, 64))
uint1, uint2, uint4, uint8, uint16, uint32, uint64 = (dtype_int(width, False) for width in (1, 2, 4, 8, 16, 32, 64))
fixed8_4, fixed16_8, fixed32_16 = (dtype_fixed(width, width // 2) for width in (8, 16, 32))
