"""Elementwise operators that rescale and saturate, as quantized networks need."""

from __future__ import annotations

from ..dtypes import DType
from ..formula import Expr, wrap
from .elementwise import Elementwise
from .tensor import Tensor, Term


class scaled_add(Elementwise):
    """sat((a * a_scale + b * b_scale + offset) >> shamt)"""

    operand_names = ("a", "b", "a_scale", "b_scale", "shamt", "offset")
    a: Tensor
    b: Tensor
    a_scale: Tensor | int
    b_scale: Tensor | int
    shamt: Tensor | int
    offset: Tensor | int

    def __init__(
        self,
        a: Tensor,
        b: Tensor,
        a_scale: Tensor | int,
        b_scale: Tensor | int,
        shamt: Tensor | int,
        asymmetric_clip: bool = False,
        dtype: DType | None = None,
        sum_dtype: DType | None = None,
        name: str | None = None,
        par: int = 1,
        *,
        offset: Tensor | int = 0,
    ) -> None:
        super().__init__(dtype, name, par, a=a, b=b, a_scale=a_scale, b_scale=b_scale, shamt=shamt, offset=offset)
        self.checked_operand("shamt", shamt, 0)
        self.asymmetric_clip, self.sum_dtype = asymmetric_clip, self.optional_dtype("sum_dtype", sum_dtype)

    def formula(self, term: Term) -> Expr:
        (a, b), point = self.aligned(term, self.a, self.b)
        total = wrap(a * term(self.a_scale) + b * term(self.b_scale) + term(self.offset), self.sum_dtype)
        return self.saturate(self.from_point(total, point) >> term(self.shamt), term, self.asymmetric_clip)
