"""Operators whose addresses depend on data: rows that indices choose, and the indices of the largest values."""

from __future__ import annotations

import numpy as np

from nngen_like.core.bits import unsigned_bits
from nngen_like.core.dtypes import DType
from nngen_like.core.formula import Expr, equal, where

from .elementwise import Elementwise
from .gather import Gather, Gathering, identity
from .rearranging import checked_input
from .reduction import argmax
from .storage import constant
from .tensor import Read, Tensor, Term, Values


class Indexed(Gathering):
    """Each place on one axis of its loops has an index, which a scalar register adds to an address."""

    indices: Tensor
    indexed_axis = 0
    places: int  # that an index may name

    def checked_indices(self, indices: Tensor) -> Tensor:
        indices = self.checked_tensor("indices", indices)
        if indices.shape[1:] not in ((), (1,)) or indices.dtype.point:
            raise self.refusal(f"the indices must be integers of the shape (n,) or (n, 1), unlike {indices!r}")
        return indices

    def within_range(self, indices: np.ndarray) -> np.ndarray:
        if len(wrong := indices[(indices < 0) | (indices >= self.places)]):
            raise self.refusal(f"an index is {wrong[0]:g}; give indices from 0 to {self.places - 1}")
        return indices.reshape(-1).astype(np.int64)


class take_rows(Indexed):
    """The rows of a table that a tensor's values choose, at run time. Only those rows are read from memory.

    Result: table[indices], of the shape (n, ...)

    As the `b` of a batched matmul with `transposed_b`, it makes no copy: each matrix goes straight to the array.

    Args:
        table: A tensor of two axes or more.
        indices: Integers of the shape (n,) or (n, 1). One that is out of range ends the run with an error.
    """

    operand_names = ("table", "indices")

    def __init__(self, table: Tensor, indices: Tensor, name: str | None = None) -> None:
        super().__init__(name)
        self.table, self.indices = self.checked_tensor("table", table), self.checked_indices(indices)
        if len(self.table.shape) < 2:
            raise self.refusal(f"{table!r} needs an axis after its rows; reshape it to (rows, 1), or use ng.lookup")
        self.places, self.dtype = self.table.shape[0], self.table.dtype
        self.shape = (self.indices.shape[0], *self.table.shape[1:])

    def gather(self) -> Gather:
        return identity(self.shape)

    def compute(self, values: Values) -> np.ndarray:
        return values[self.table][self.within_range(values[self.indices])]

    def on_reals(self, read: Read) -> np.ndarray:
        return read(self.table)[self.within_range(read(self.indices))]


class struck_out(Elementwise):
    """x, but below all of its type where `places` equals `position`."""

    operand_names = ("x", "position", "places")
    x: Tensor
    position: Tensor
    places: Tensor

    def __init__(self, x: Tensor, position: Tensor, places: Tensor, name: str | None = None) -> None:
        dtype = DType(x.dtype.width + 1, True, x.dtype.point)
        super().__init__(dtype, name, 1, x=x, position=position, places=places)

    def formula(self, term: Term) -> Expr:
        return where(equal(term(self.places), term(self.position)), term(self.dtype.low), term(self.x))

    def on_reals(self, read: Read) -> np.ndarray:
        x = read(self.x)
        return np.where(read(self.places) == read(self.position), -2 * np.abs(x).max(-1, keepdims=True) - 1, x)


def places_along(x: Tensor) -> Tensor:
    """0, 1, 2, ... for the last axis."""
    return constant(np.arange(x.shape[-1]), index_type(x.shape[-1]))


def index_type(places: int) -> DType:
    return DType(max(unsigned_bits(places - 1) + 1, 8))


def top_k(value: Tensor, k: int, name: str | None = None) -> list[Tensor]:
    """The places of the k largest values along the last axis: a list, largest first, in which that axis has the size 1.

    Of equal values, the first comes first.

    Args:
        value: The operand.
        k: How many places to give.
    """
    x = checked_input("top_k", value)
    if not x.checked_integer("top_k's k", k, 1) <= min(x.shape[-1], 64 - x.dtype.width):
        raise x.refusal(f"top_k gives at most {min(x.shape[-1], 64 - x.dtype.width)} places of it, not {k}; lower k")
    places, positions = places_along(x), list[Tensor]()
    for rank in range(k):
        x = struck_out(x, positions[-1], places) if positions else x
        positions.append(argmax(x, -1, True, places.dtype, name and f"{name}.{rank}"))
    return positions
