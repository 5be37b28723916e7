"""Weights of 3, 5, 6 or 7 bits with no gaps between them. Each row begins with a bus word."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .bits import ceil_div
from .dtypes import DType
from .packing import from_bytes, to_bytes


class TightRows(NamedTuple):
    """The loader sees the words that the padded weights would fill. Each takes some eighths of a word in memory."""

    dtype: DType
    bus_bits: int

    @property
    def spare_eighths(self) -> int:
        return 8 - 8 * self.dtype.width // self.dtype.stored_width

    @property
    def group(self) -> int:
        """The fewest weights that end with a bus word."""
        return self.bus_bits // (self.dtype.width & -self.dtype.width)

    def words(self, weights: int) -> int:
        """Those that hold so many weights, from the start of a row."""
        return ceil_div(self._padded_words(weights) * (8 - self.spare_eighths), 8)

    def shortens(self, weights: int) -> bool:
        return self.words(weights) < self._padded_words(weights)

    def pack(self, rows: np.ndarray, name: str) -> np.ndarray:
        count, length = rows.shape
        bits = np.unpackbits(to_bytes(rows, 8)[:, None], axis=1, count=self.dtype.width, bitorder="little")
        data = np.packbits(bits.reshape(count, -1), axis=1, bitorder="little")
        return np.pad(data, ((0, 0), (0, self.words(length) * self.bus_bits // 8 - data.shape[1]))).reshape(-1)

    def unpack(self, data: np.ndarray, count: int, length: int) -> np.ndarray:
        width = self.dtype.width
        bits = np.unpackbits(data.reshape(count, -1), axis=1, count=length * width, bitorder="little")
        codes = np.packbits(bits.reshape(-1, width), axis=1, bitorder="little")
        return from_bytes(codes, 8, width, self.dtype.signed).reshape(count, length)

    def _padded_words(self, weights: int) -> int:
        return ceil_div(weights * self.dtype.stored_width, self.bus_bits)
