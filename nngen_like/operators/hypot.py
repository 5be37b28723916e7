"""The length of a vector of two reals, such as a spectrum's magnitude."""

from __future__ import annotations

import numpy as np

from nngen_like.core.dtypes import DType
from nngen_like.core.formula import Expr

from .elementwise import Elementwise
from .tensor import Read, Tensor, Term


class hypot(Elementwise):
    """sqrt(x * x + y * y), as one step: the squares would need twice the bits."""

    operand_names = ("x", "y")
    x: Tensor
    y: Tensor

    def __init__(self, x: Tensor, y: Tensor, dtype: DType | None = None, name: str | None = None, par: int = 1) -> None:
        super().__init__(dtype, name, par, x=x, y=y)

    def formula(self, term: Term) -> Expr:
        raise self.refusal("it works on real numbers; call ng.quantize first")

    def on_reals(self, read: Read) -> np.ndarray:
        return np.hypot(read(self.x), read(self.y))
