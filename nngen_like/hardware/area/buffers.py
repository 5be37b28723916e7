"""The cells of a banked buffer."""

from __future__ import annotations

import functools

from nngen_like.core.bits import index_bits
from nngen_like.hardware.engine import Buffer

from .cells import Cells, registers
from .families import Family
from .memories import ram, ultra_ram


@functools.lru_cache(maxsize=4096)
def buffer_cells(
    family: Family, buffer: Buffer, read_lanes: int | None = None, skips_rows: bool = False, copies: int = 1
) -> Cells:
    """Banks between two rotators. A grain ties low address bits, and so removes stages of its rotator.

    Copies get the same writes, so synthesis keeps that side once.
    """
    rows, width, chunk = buffer.rows, buffer.element_bits, min(buffer.chunk, buffer.lanes)

    def side(grain: int, rotated: int, starts: int, wraps: bool = True) -> Cells:
        groups = max(buffer.lanes // max(grain, buffer.together) * wraps, 1)  # of banks that share a row address
        addresses = registers(groups * index_bits(rows)) + family.multiplexer(
            2 * starts, (groups - 1) * index_bits(rows)
        )
        return family.shifter(index_bits(buffer.lanes // grain), rotated) + addresses

    written = buffer.moved_bits(chunk)
    writing = side(buffer.write_grain, buffer.lanes, 1, buffer.write_wraps) + registers(written + buffer.lanes)
    writing += family.shifter((buffer.write_turns % chunk).bit_count(), written)
    store = ultra_ram if buffer.in_ultra_ram and family.ultra_ram else ram
    banks = store(family, rows, width * buffer.together) * (buffer.lanes // buffer.together)
    banks += registers(buffer.lanes * width)
    banks += family.multiplexer(2, (buffer.wide_read_grain - buffer.read_grain) * width / 2)
    banks += family.multiplexer(2, (buffer.lanes * width - buffer.moved_bits(buffer.lanes)) / 2)
    reading = side(buffer.wide_read_grain, buffer.moved_bits(read_lanes or buffer.lanes), 1 + skips_rows)
    return writing + (banks + reading) * copies
