"""Rounded shifts and divisions."""

from __future__ import annotations

from collections.abc import Callable

from ..bits import is_power_of_two
from .expression import Expr, absolute, where


def shift_up(x: Expr, count: Expr) -> Expr:
    """x / 2**count, ties upward. Keeping one extra bit through the shift spares building 2**(count-1)."""
    return x if count.low == count.high == 0 else (((x << 1) >> count) + 1) >> 1


def shift_away(x: Expr, count: Expr) -> Expr:
    """x / 2**count, ties away from zero."""
    return x if count.low == count.high == 0 else ((((x << 1) - (x < 0)) >> count) + 1) >> 1


def divide_rounding(x: Expr, divisor: int, largest: int, number: Callable[[int], Expr]) -> Expr:
    """x / divisor, ties away from zero, for abs(x) <= largest. `number` makes a term of each constant."""
    if is_power_of_two(divisor):
        return shift_away(x, number(divisor.bit_length() - 1))
    # The reciprocal is rounded up by less than 1 / 2**shift, too little to reach the next quotient.
    shift = ((largest + divisor // 2) * divisor).bit_length()
    reciprocal = (1 << shift) // divisor + 1
    magnitude = ((absolute(x) + number(divisor // 2)) * number(reciprocal)) >> number(shift)
    return where(x < 0, -magnitude, magnitude)


def move_point(x: Expr, old: int, new: int) -> Expr:
    """The same number with `new` fraction bits in place of `old`; dropped bits floor."""
    return x << (new - old) if new >= old else x >> (old - new)
