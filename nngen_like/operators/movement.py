"""Operators that move elements and compute nothing."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..dtypes import DType
from .gather import Gather, Gathering, Index, along, identity
from .tensor import Shape, Tensor, Values, run_formula
from .window import checked_image, spatial_pair


class Movement(Gathering):
    def move(self, *arrays: np.ndarray) -> np.ndarray:
        """The same movement on arrays of any type."""
        raise NotImplementedError

    def compute(self, values: Values) -> np.ndarray:
        moved = self.move(*(values[arg] for arg in self.args))
        return run_formula(lambda term: self.finish(term(moved), term), values)

    def checked_axis(self, axis: Any, rank: int) -> int:
        if not -rank <= self.checked_integer("axis", axis) < rank:
            raise self.refusal(f"axis {axis} does not exist; choose one from {-rank} to {rank - 1}")
        return int(axis) % rank


class reshape(Movement):
    """The same elements in another shape. One size may be -1 or None, and is inferred."""

    operand_names = ("tensor",)

    def __init__(self, tensor: Tensor, shape: Any, dtype: DType | None = None, name: str | None = None) -> None:
        super().__init__(name)
        self.tensor = self.checked_tensor("tensor", tensor)
        self.shape = self._inferred(tuple(shape) if isinstance(shape, Iterable) else (shape,))
        self.dtype = self.result_dtype(dtype)

    def _inferred(self, wanted: tuple[Any, ...]) -> Shape:
        known = math.prod(self.checked_shape([size for size in wanted if size not in (-1, None)]))
        sizes = [max(self.tensor.length // known, 1) if size in (-1, None) else size for size in wanted]
        if math.prod(sizes) != self.tensor.length or wanted.count(-1) + wanted.count(None) > 1:
            raise self.refusal(
                f"{self.tensor!r} cannot take the shape {wanted}; keep its {self.tensor.length} elements, "
                "and leave at most one size open"
            )
        return self.checked_shape(sizes)

    def request_alignment(self, elements: int) -> None:
        super().request_alignment(elements)
        self.tensor.request_alignment(elements)

    def gather(self) -> Gather:
        """Its one index counts the operand's elements in row-major order."""
        strides = (math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))
        return Gather(self.shape, (Index(tuple(enumerate(strides))),))

    def move(self, *arrays: np.ndarray) -> np.ndarray:
        if arrays[0].size % math.prod(self.shape[1:]):
            raise self.refusal(f"a batch of shape {arrays[0].shape} does not fit; feed the declared batch size")
        return arrays[0].reshape(-1, *self.shape[1:])


class transpose(Movement):
    """Axes in the order `perm`; reversed by default. One axis (n,) gives (n, 1)."""

    operand_names = ("a",)

    def __init__(self, a: Tensor, perm: Any = None, dtype: DType | None = None, name: str | None = None) -> None:
        super().__init__(name)
        self.a = self.checked_tensor("a", a)
        rank = len(a.shape)
        self.axes = tuple(reversed(range(rank)) if perm is None else (self.checked_axis(axis, rank) for axis in perm))
        if sorted(self.axes) != list(range(rank)):
            raise self.refusal(f"perm {perm} must name each axis of {a!r} once")
        self.shape = tuple(a.shape[axis] for axis in self.axes) + (1,) * (rank == 1)
        self.dtype = self.result_dtype(dtype)

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"perm": self.axes}

    def gather(self) -> Gather:
        return Gather(self.shape, tuple(along(self.axes.index(axis)) for axis in range(len(self.axes))))

    def move(self, *arrays: np.ndarray) -> np.ndarray:
        return arrays[0][:, None] if len(self.axes) == 1 else arrays[0].transpose(self.axes)


class concat(Movement):
    """Tensors of one type, joined along an axis."""

    operand_names = ("values",)

    def __init__(self, values: Any, axis: int, dtype: DType | None = None, name: str | None = None) -> None:
        super().__init__(name)
        if not isinstance(values, list | tuple) or not values:
            raise self.refusal(f"values must be a list of tensors, not {values!r}")
        self.values = tuple(self.checked_tensor("each of values", value) for value in values)
        first = self.values[0]
        self.axis = axis = self.checked_axis(axis, len(first.shape))
        before, after = first.shape[:axis], first.shape[axis + 1 :]
        for value in self.values:
            if len(value.shape) != len(first.shape) or (value.shape[:axis], value.shape[axis + 1 :]) != (before, after):
                raise self.refusal(f"{first!r} and {value!r} may differ on axis {axis} only")
            if value.dtype != first.dtype:
                raise self.refusal(f"{first!r} is {first.dtype}, but {value!r} is {value.dtype}; give them one dtype")
        self.shape = (*before, sum(value.shape[axis] for value in self.values), *after)
        self.dtype = self.result_dtype(dtype)

    def gather(self) -> Gather:
        """Its indices are those of the joined tensor."""
        return identity(self.shape)

    def move(self, *arrays: np.ndarray) -> np.ndarray:
        return np.concatenate(arrays, self.axis)


class upsampling2d(Movement):
    """Each pixel repeated by (1, rows, columns, 1)."""

    def __init__(
        self, value: Tensor, factors: Any, dtype: DType | None = None, name: str | None = None, par: int = 1
    ) -> None:
        super().__init__(name)
        self.value = checked_image(self, "value", value)
        self.factors = (1, *spatial_pair(self, "factors", factors), 1)
        self.shape = tuple(size * factor for size, factor in zip(value.shape, self.factors, strict=True))
        self.dtype = self.result_dtype(dtype)
        self.attribute(par=self.checked_lanes("par", par))

    def gather(self) -> Gather:
        (count, rows, columns, channels), (_, down, across, _) = self.value.shape, self.factors
        return Gather(
            (count, rows, down, columns, across, channels),
            (along(0), along(1), along(3), along(5)),
            result=(along(0), Index(((1, down), (2, 1))), Index(((3, across), (4, 1))), along(5)),
        )

    def move(self, *arrays: np.ndarray) -> np.ndarray:
        return arrays[0].repeat(self.factors[1], 1).repeat(self.factors[2], 2)
