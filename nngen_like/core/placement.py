"""Where a tensor lies in memory, and its bytes there."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .bits import ceil_div
from .block_codes import BlockCodes
from .dtypes import DType
from .packing import from_bytes, to_bytes
from .tight_rows import TightRows


@dataclass(frozen=True)
class Placement:
    """Row-major and little-endian, with the last axis padded to `row_length` elements.

    A packed depthwise filter has `blocks` of channels instead. A block has a row for each tap, and some to spare.
    """

    name: str
    dtype: DType
    shape: tuple[int, ...]
    row_length: int
    address: int
    blocks: tuple[int, int] | None = None  # the channels in one, and its rows
    codes: BlockCodes | TightRows | None = None  # of weights that take fewer bits than their type's stored width

    @property
    def aligned_shape(self) -> tuple[int, ...]:
        if self.blocks:
            return ceil_div(self.shape[0], self.blocks[0]), self.blocks[1], self.row_length
        return (*self.shape[:-1], self.row_length)

    @property
    def size(self) -> int:
        """Bytes, padding included."""
        if self.codes:
            return math.prod(self.shape[:-1]) * self.codes.words(self.shape[-1]) * self.codes.bus_bits // 8
        return ceil_div(math.prod(self.aligned_shape) * self.dtype.stored_width, 8)

    def pack(self, values: np.ndarray, background: np.ndarray | None = None) -> np.ndarray:
        """The tensor's bytes. Padding is zero, or is taken from the bytes in `background`."""
        width, values = self.dtype.stored_width, np.asarray(values).reshape(self.shape)
        if self.codes:
            return self.codes.pack(values.reshape(-1, self.shape[-1]), self.name)
        codes = np.zeros(self.aligned_shape, f"u{max(width // 8, 1)}")
        if background is not None:
            codes[...] = from_bytes(background[: self.size], width, width, False).reshape(self.aligned_shape)
        codes[self._elements] = values if values.dtype.kind in "iu" else values.astype(self._array_type)
        return to_bytes(codes, width)

    def unpack(self, data: np.ndarray) -> np.ndarray:
        """The elements in the tensor's bytes, without the padding."""
        return self.unpack_compactly(data).astype(self._array_type)

    def unpack_compactly(self, data: np.ndarray) -> np.ndarray:
        """The same in the smallest of NumPy's types, where possible as a view of the bytes."""
        dtype, data = self.dtype, data[: self.size]
        if self.codes:
            elements = self.codes.unpack(data, math.prod(self.shape[:-1]), self.shape[-1])
            return elements.reshape(self.shape).astype(dtype.compact)
        if dtype.width == dtype.stored_width >= 8:
            elements = np.ascontiguousarray(data).view(dtype.compact.newbyteorder("<"))
        else:
            elements = from_bytes(data, dtype.stored_width, dtype.width, dtype.signed).astype(dtype.compact)
        return elements.reshape(self.aligned_shape)[self._elements]

    @property
    def _elements(self) -> tuple:
        """Where they lie in the aligned shape."""
        if not self.blocks:
            return ..., slice(self.shape[-1])
        block, lane = np.divmod(np.arange(self.shape[0]).reshape(-1, 1, 1, 1), self.blocks[0])
        return block, np.arange(math.prod(self.shape[1:])).reshape(self.shape[1:]), lane

    @property
    def _array_type(self) -> type:
        return np.uint64 if self.dtype.exceeds_int64 else np.int64
