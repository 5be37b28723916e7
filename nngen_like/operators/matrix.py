"""matmul, as a 1x1 convolution over an image that has a pixel for each row of `a`."""

from __future__ import annotations

from typing import Any

import numpy as np

from nngen_like.core.dtypes import DType
from nngen_like.core.errors import InputError

from .activation import Activation
from .convolution import conv2d
from .movement import transpose
from .tensor import Shape, Tensor, Values, is_flag


class matmul(conv2d):
    """a @ b, then as conv2d. `b` is (K, N), or (N, K) with `transposed_b`, which needs no transposing pass.

    `a` may have one or two batch axes in front. So may `b`, each of the size 1 or of `a`'s.

    Args:
        a: The left matrix.
        b: The right matrix.
        transposed_a: Whether `a` is stored as (K, M).
        transposed_b: Whether `b` is stored as (N, K).
        par_left_col: How many terms of a sum to multiply at once.
        par_left_row: A further factor on the multipliers that the layer asks for.
        par_out_col: How many of the result's columns to compute at once.
    """

    is_matmul = True

    _knob_names = ("par_left_col", "par_out_col", "par_left_row")

    def __init__(
        self,
        a: Tensor,
        b: Tensor,
        bias: Tensor | None = None,
        scale: Tensor | None = None,
        transposed_a: bool = False,
        transposed_b: bool = False,
        rshift_mul: Tensor | int | None = None,
        rshift_sum: Tensor | int | None = None,
        rshift_out: Tensor | int | None = None,
        act_func: type[Activation] | None = None,
        asymmetric_clip: bool = False,
        dtype: DType | None = None,
        mul_dtype: DType | None = None,
        sum_dtype: DType | None = None,
        name: str | None = None,
        par_left_col: int = 1,
        par_left_row: int = 1,
        par_out_col: int = 1,
        concur_out_col: int | None = None,
        stationary: str = "right",
        left_ram_size: int | None = None,
        right_ram_size: int | None = None,
        bias_ram_size: int | None = None,
        scale_ram_size: int | None = None,
        vshamt_mul_ram_size: int | None = None,
        vshamt_sum_ram_size: int | None = None,
        vshamt_out_ram_size: int | None = None,
        out_ram_size: int | None = None,
        disable_keep_left: bool = False,
        *,
        act_scale_factor: float | None = None,
        ties_to_even: bool = False,
    ) -> None:
        label = "matmul" if name is None else f"matmul {name!r}"
        for operand in a, b:
            if not isinstance(operand, Tensor) or len(operand.shape) > 4:
                raise InputError(f"{label}: {operand!r} must be a tensor of one to four axes; reshape it")
        for flag in transposed_a, transposed_b:
            if not is_flag(flag):
                raise InputError(f"{label}: transposed_a and transposed_b must be True or False, not {flag!r}")
        left, right = _swapped(a) if transposed_a else a, b if transposed_b else _swapped(b)
        (rows, inner), (columns, right_inner) = (1, *left.shape)[-2:], (1, *right.shape)[-2:]
        if inner != right_inner:
            raise InputError(
                f"{label}: rows of {a!r} have {inner} elements, but {b!r} takes {right_inner}; "
                "b is (K, N), or (N, K) with transposed_b=True"
            )
        batch, own = left.shape[:-2], right.shape[:-2]
        aligned = (1,) * (len(batch) - len(own)) + own
        if len(own) > len(batch) or any(size not in (1, full) for size, full in zip(aligned, batch, strict=True)):
            raise InputError(f"{label}: each batch axis of {b!r} must be 1, or as long as that of {a!r}; repeat a")
        self.filter_batch = _three(aligned)
        super().__init__(
            *(left, right, (1, 1, 1, 1), bias, scale, rshift_mul, rshift_sum, rshift_out, act_func, "VALID"),
            *(asymmetric_clip, dtype, mul_dtype, sum_dtype, name, par_left_col, par_out_col, par_left_row),
            stationary=stationary,
            input_shape=(*_three((*batch, rows)), inner),
            filter_shape=(columns, 1, 1, inner),
            out_shape=(*batch, rows, columns),
            act_scale_factor=act_scale_factor,
            ties_to_even=ties_to_even,
        )

    def attribute(  # type: ignore[override]
        self,
        cshamt_mul: int | None = None,
        cshamt_sum: int | None = None,
        cshamt_out: int | None = None,
        par_left_col: int | None = None,
        par_out_col: int | None = None,
        par_left_row: int | None = None,
        concur_out_col: int | None = None,
        stationary: str | None = None,
        left_ram_size: int | None = None,
        right_ram_size: int | None = None,
        bias_ram_size: int | None = None,
        scale_ram_size: int | None = None,
        vshamt_mul_ram_size: int | None = None,
        vshamt_sum_ram_size: int | None = None,
        vshamt_out_ram_size: int | None = None,
        out_ram_size: int | None = None,
        par_ich: int | None = None,
        par_och: int | None = None,
        par_col: int | None = None,
        par_row: int | None = None,
        concur_och: int | None = None,
        input_ram_size: int | None = None,
        filter_ram_size: int | None = None,
        disable_keep_left: bool | None = None,
    ) -> None:
        """As conv2d's. `par_ich`, `par_och` and `par_col` are `par_left_col`, `par_out_col` and `par_left_row`."""
        super().attribute(
            cshamt_mul,
            cshamt_sum,
            cshamt_out,
            par_ich if par_left_col is None else par_left_col,
            par_och if par_out_col is None else par_out_col,
            par_col if par_left_row is None else par_left_row,
            stationary=stationary,
        )

    def compute(self, values: Values) -> np.ndarray:
        a, b = values[self.input], values[self.filter]
        if b.ndim <= 2:
            return super().compute(values)
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = (np.broadcast_to(each, batch + each.shape[-2:]) for each in (a, b))
        sums = np.concatenate([self.sums(a[place][None], b[place], values) for place in np.ndindex(batch)])
        return self.results(sums, values).reshape(*batch, a.shape[-2], -1)

    def arguments(self) -> dict[str, Any]:
        operands = {"a": self.input, "b": self.filter, "transposed_b": True}
        knobs = {"par_left_col": self.par_ich, "par_out_col": self.par_och, "par_left_row": self.par_col}
        return operands | self.shared_arguments() | knobs


def _swapped(matrices: Tensor) -> Tensor:
    rank = len(matrices.shape)
    return transpose(matrices, (*range(rank - 2), rank - 1, rank - 2) if rank > 2 else None)


def _three(sizes: Shape) -> Shape:
    return sizes + (1,) * (3 - len(sizes))
