"""Tensors that the host puts in memory: inputs, weights and constants."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from nngen_like.core.dtypes import DType, int32
from nngen_like.core.grid import Grid

from .tensor import Tensor


class Storage(Tensor):
    rank: float = math.inf  # its place in memory order, once `ng.quantize` has fixed that

    def __init__(self, dtype: DType | None, shape: Any = None, name: str | None = None) -> None:
        super().__init__(name)
        self.dtype, self.is_typed = self.optional_dtype("dtype", dtype) or int32, dtype is not None
        self.shape = self.checked_shape(() if shape is None else shape)
        self.value: np.ndarray | None = None

    def set_value(self, value: Any) -> None:
        """Give the tensor its data. Floats are allowed until the graph is quantized."""
        array = self._numbers(value)
        if array.size != self.length:
            raise self.refusal(f"a value of shape {array.shape} does not fit; give {self.length} elements")
        self.value = array.reshape(self.shape)

    def integers(self, value: Any = None, compact: bool = False) -> np.ndarray:
        """`value`, or else the tensor's own, checked to be integers of the tensor's type.

        They come in 64 bits, unless they may stay `compact`.
        """
        if value is None and self.value is None:
            raise self.refusal("it has no value; call set_value(...) on it, or feed it by name")
        array = self._numbers(self.value if value is None else value)
        if array.dtype.kind == "f" and not np.all(np.isfinite(array) & (array == np.floor(array))):
            raise self.refusal("it holds floats, and the hardware computes on integers; quantize or round them first")
        low, high = (int(array.min()), int(array.max())) if array.size else (0, 0)
        if low < self.dtype.low or high > self.dtype.high:
            raise self.refusal(
                f"its values span {low}..{high}, but {self.dtype} holds {self.dtype.low}..{self.dtype.high}; "
                "scale them down or choose a wider dtype"
            )
        if compact and array.dtype.kind in "iu" and array.itemsize < 8:
            return array
        return array.astype(np.uint64).astype(object) if high >= 1 << 63 else array.astype(np.int64, copy=False)

    def _numbers(self, value: Any) -> np.ndarray:
        try:
            array = np.asarray(value)
        except ValueError:
            raise self.refusal("its value is not an array; give its nested lists one length on each axis") from None
        if array.dtype.kind == "f" and not isinstance(value, np.ndarray):
            exact = np.array(value, object)  # NumPy makes floats of a list such as [1, 2**63 + 1]
            array = exact if all(isinstance(element, int) for element in exact.flat) else array
        if array.dtype.kind not in "biuf" and not all(isinstance(x, int | np.integer) for x in array.flat):
            raise self.refusal(f"its value must be an array of numbers, not of {array.dtype}")
        return array


class placeholder(Storage):
    """An input of the network.

    Args:
        dtype: The type of its elements.
    """

    grid: Grid | None = None  # that its data comes on, as a camera's pixels do. Else the quantizer chooses one


class variable(Storage):
    """A weight.

    Args:
        dtype: The type of its elements.
    """

    block: int | None = None  # each block of so many of a matmul's weights is stored as 4-bit codes and a scale


class parameter(variable):
    """A scale, shift, zero point or table that the quantizer chose. These lie after the user's variables."""


class constant(Storage):
    """A weight whose value is known when the graph is built.

    Args:
        value: An array of integers, or of reals for `quantize`.
        dtype: The type of its elements.
        shape: By default, the value's.
    """

    def __init__(self, value: Any, dtype: DType | None = None, shape: Any = None, name: str | None = None) -> None:
        super().__init__(dtype, np.shape(value) if shape is None else shape, name)
        self.set_value(np.full(self.shape, value) if np.ndim(value) == 0 else value)
