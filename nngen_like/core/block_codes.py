"""Weights as codes of 4 bits, with a scale and a zero point for each block: weight = (code - zero point) * scale.

A row of weights lies in groups. A group is one bus word of entries, and then the codes of those entries' blocks.
An entry has the zero point in its lowest bits, and then the scale. The last group ends with the row's last bus word.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .bits import ceil_div, round_up
from .errors import InputError

CODE_BITS, ENTRY_BITS = 4, 16
HIGHEST_CODE, HIGHEST_SCALE = (1 << CODE_BITS) - 1, (1 << ENTRY_BITS - CODE_BITS) - 1
BLOCK_SIZES = 16, 32, 64, 128, 256


class BlockCodes(NamedTuple):
    block: int
    bus_bits: int

    @property
    def group(self) -> int:
        """The weights in one."""
        return self.bus_bits // ENTRY_BITS * self.block

    def words(self, weights: int) -> int:
        """Those that hold so many weights, from the start of a row."""
        return ceil_div(weights, self.group) + ceil_div(weights * CODE_BITS, self.bus_bits)

    def pack(self, rows: np.ndarray, name: str) -> np.ndarray:
        """The bytes of a matrix."""
        count, length = rows.shape
        padded = np.zeros((count, round_up(length, self.group)), np.int32)
        padded[:, :length] = rows
        blocks = padded.reshape(-1, self.block)
        scales, zeros = _factored(blocks, name)
        codes = (blocks // scales[:, None] + zeros[:, None]).astype(np.uint8).reshape(-1, self.group // 2, 2)
        entries = (scales << CODE_BITS | zeros).astype("<u2").view(np.uint8).reshape(len(codes), -1)
        groups = np.hstack([entries, codes[..., 0] | codes[..., 1] << CODE_BITS])
        return groups.reshape(count, -1)[:, : self.words(length) * self.bus_bits // 8].reshape(-1)

    def unpack(self, data: np.ndarray, count: int, length: int) -> np.ndarray:
        word = self.bus_bits // 8
        rows = data.reshape(count, -1)
        groups = np.pad(rows, ((0, 0), (0, -rows.shape[1] % (word + self.group // 2))))
        entries, pairs = np.hsplit(groups.reshape(-1, word + self.group // 2), [word])
        entries = np.ascontiguousarray(entries).view("<u2").reshape(-1, 1).astype(np.int32)
        codes = np.stack([pairs & HIGHEST_CODE, pairs >> CODE_BITS], -1).reshape(-1, self.block)
        return ((codes - (entries & HIGHEST_CODE)) * (entries >> CODE_BITS)).reshape(count, -1)[:, :length]


def _factored(blocks: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """A scale and a zero point that give each block's weights."""
    common = np.maximum(np.gcd.reduce(blocks, 1), 1)
    scales = common.copy()
    for divisor in range(2, HIGHEST_CODE + 1):  # a block that uses few of its codes has a multiple of its scale
        scales = np.where((scales > HIGHEST_SCALE) & (common % divisor == 0), common // divisor, scales)
    lows, highs = np.minimum(blocks.min(1), 0) // scales, np.maximum(blocks.max(1), 0) // scales
    if (highs - lows).max() > HIGHEST_CODE or scales.max() > HIGHEST_SCALE:
        raise InputError(
            f"the weights {name!r} are not {CODE_BITS}-bit codes times a scale for each block of {blocks.shape[1]}; "
            "take them from the quantizer, or set their `block` to None"
        )
    return scales, -lows
