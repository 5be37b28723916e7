"""Convolutions whose weights are codes, so that their products need no multiplier."""

from __future__ import annotations

import numpy as np

from nngen_like.core.formula import Expr, absolute, shift_left, where

from .convolution import conv2d
from .matrix import matmul

_WIDEST_EXPONENT = 8


class binary_weight_conv2d(conv2d):
    """conv2d, where a weight above 0 stands for 1 and any other for -1."""

    def times(self, x: Expr, w: Expr) -> Expr:
        return where(w > 0, x, -x)

    def factors(self, weights: np.ndarray) -> np.ndarray:
        return np.where(weights > 0, 1, -1)


class binary_weight_matmul(binary_weight_conv2d, matmul):
    """matmul, on such weights."""


class ternary_weight_conv2d(conv2d):
    """conv2d, where a weight stands for its sign."""

    def times(self, x: Expr, w: Expr) -> Expr:
        return where(w < 0, -x, where(w, x, 0))

    def factors(self, weights: np.ndarray) -> np.ndarray:
        return np.sign(weights)


class log_weight_conv2d(conv2d):
    """conv2d, where a weight w stands for 2**w, or for -(2**-w) if it is negative."""

    def check_types(self) -> None:
        if self.filter.dtype.width > _WIDEST_EXPONENT and self._kept_bits is None:
            raise self.refusal(
                f"weights of {self.filter.dtype} stand for factors too wide to build; "
                f"give them at most {_WIDEST_EXPONENT} bits, or give a mul_dtype"
            )

    @property
    def _kept_bits(self) -> int | None:
        return self.mul_dtype.width if self.mul_dtype else None

    @property
    def _longest_shift(self) -> int:
        longest = max(-self.filter.dtype.low, self.filter.dtype.high)
        return min(longest, self._kept_bits or longest)

    def times(self, x: Expr, w: Expr) -> Expr:
        return shift_left(where(w < 0, -x, x), absolute(w), self._longest_shift + 1)

    def factors(self, weights: np.ndarray) -> np.ndarray:
        return np.where(weights < 0, -1, 1) << np.abs(weights).astype(object)
