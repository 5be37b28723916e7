"""Rounded shifts and divisions."""

from __future__ import annotations

from collections.abc import Callable

from nngen_like.core.bits import is_power_of_two
from nngen_like.core.dtypes import DType

from .expression import Expr, absolute, clamp, constant, divide, equal, where, wrap


def shift_up(x: Expr, count: Expr) -> Expr:
    """x / 2**count, ties upward. Keeping one extra bit through the shift spares building 2**(count-1)."""
    return x if count.low == count.high == 0 else (((x << 1) >> count) + 1) >> 1


def shift_away(x: Expr, count: Expr) -> Expr:
    """x / 2**count, ties away from zero."""
    return x if count.low == count.high == 0 else ((((x << 1) - (x < 0)) >> count) + 1) >> 1


def shift_even(x: Expr, count: Expr) -> Expr:
    """x / 2**count, ties to the even one. A little less than x has the low bits 00 only at a tie that rounds down."""
    below = wrap(((x << 1) - 1) >> count, DType(2, False))
    return x if count.low == count.high == 0 else (((x << 1) >> count) + where(below, 1, 0)) >> 1


def divide_rounding(x: Expr, divisor: int, largest: int, number: Callable[[int], Expr]) -> Expr:
    """x / divisor, ties away from zero, for abs(x) <= largest. `number` makes a term of each constant."""
    if is_power_of_two(divisor):
        return shift_away(x, number(divisor.bit_length() - 1))
    # The reciprocal is rounded up by less than 1 / 2**shift, too little to reach the next quotient.
    shift = ((largest + divisor // 2) * divisor).bit_length()
    reciprocal = (1 << shift) // divisor + 1
    magnitude = ((absolute(x) + number(divisor // 2)) * number(reciprocal)) >> number(shift)
    return where(x < 0, -magnitude, magnitude)


def divide_truncating(x: Expr, y: Expr) -> Expr:
    """x / y, toward zero. Anything divided by 0 is 0."""
    magnitude = divide(absolute(x), absolute(y))
    return where(equal(x < 0, y < 0), magnitude, -magnitude)


def shift_left(x: Expr, count: Expr | int, beyond: int) -> Expr:
    """x << count, but 0 for a count that is negative or has reached `beyond`. That bounds the result's width."""
    count = constant(count)
    return where(count < 0, 0, where(count < beyond, x << clamp(count, 0, beyond - 1), 0))


def move_point(x: Expr, old: int, new: int) -> Expr:
    """The same number with `new` fraction bits in place of `old`; dropped bits floor."""
    return x << (new - old) if new >= old else x >> (old - new)
