"""Activation functions, which also serve as a convolution's `act_func`."""

from __future__ import annotations

import functools

from ..dtypes import DType
from ..errors import InputError
from ..formula import Expr, maximum, shift_away, where
from .elementwise import Elementwise
from .tensor import Tensor, Term


class Activation(Elementwise):
    operand_names = ("features",)
    features: Tensor

    def __init__(self, features: Tensor, dtype: DType | None = None, name: str | None = None, par: int = 1) -> None:
        super().__init__(dtype, name, par, features=features)


class relu(Activation):
    """max(x, 0)"""

    def formula(self, term: Term) -> Expr:
        return self.from_point(maximum(term(self.features), 0), self.features.dtype.point)


class leaky_relu_base(Activation):
    """x where x >= 0, else away(x * slope, rshift)"""

    slope: int
    rshift: int

    def formula(self, term: Term) -> Expr:
        x = term(self.features)
        leak = shift_away(x * term(self.slope), term(self.rshift))
        return self.from_point(where(x < 0, leak, x), self.features.dtype.point)


@functools.cache
def _leaky_relu_class(slope: int, rshift: int) -> type[leaky_relu_base]:
    return type("leaky_relu", (leaky_relu_base,), {"slope": slope, "rshift": rshift})


def get_leaky_relu_op(slope: int, rshift: int | None = None, dtype: DType | None = None) -> type[leaky_relu_base]:
    """The leaky ReLU of slope / 2**rshift, as a class to call or to give as `act_func`."""
    if rshift is None:
        rshift = 31 if dtype is None else dtype.width - 1
    if slope != int(slope) or rshift != int(rshift) or rshift < 0:
        raise InputError(
            f"leaky_relu: the slope is the integer {slope!r} shifted right by {rshift!r}; "
            "for about 0.1, give slope=13 and rshift=7"
        )
    return _leaky_relu_class(int(slope), int(rshift))


def leaky_relu(
    features: Tensor,
    slope: int,
    rshift: int | None = None,
    dtype: DType | None = None,
    name: str | None = None,
    par: int = 1,
) -> leaky_relu_base:
    """x where x >= 0, else away(x * slope, rshift)"""
    return get_leaky_relu_op(slope, rshift, dtype)(features, dtype, name, par)
