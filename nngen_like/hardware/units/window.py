"""The window unit, a part of the vector unit: its descriptor fields, its latency and its area."""

from __future__ import annotations

from nngen_like.core.bits import index_bits, next_power_of_two
from nngen_like.core.formula.stages import assign_stages
from nngen_like.hardware.area.buffers import buffer_cells
from nngen_like.hardware.area.cells import Cells, registers, total
from nngen_like.hardware.area.families import Family
from nngen_like.hardware.area.memories import ram
from nngen_like.hardware.area.pipelines import pipeline
from nngen_like.hardware.engine import Engine, WindowUnit

from .unit import free, running, zeroed

SLIDING = {
    "slides": zeroed("the window's loops stream a tile through the line buffers: groups of channels, columns, rows"),
    "paced": zeroed("a row is shorter than the line buffer's latency, so each place is followed by a pause"),
    "window_kind": free("which of the window unit's formulas"),
    "first_row": free("the rows before the first in which a window ends"),
    "first_column": free("likewise the columns"),
    "row_stride": free("from one such row to the next"),
    "column_stride": free("from one such column to the next"),
    "top": free("the first row that is not padding"),
    "bottom": free("the row after the last that is not"),
    "left": free("the first column that is not padding"),
    "right": free("the column after the last that is not"),
    "first_phase": free("the first of a window's cycles, in the table of taps"),
    "last_phase": free("the last of them"),
    "first_word": running("the first group's weights, in the buffer of taps"),
    "padding_address": running("the first group's padding"),
}
SHORTEST_LINE = 3  # cycles from a place's last read until the line buffer has it
_WALKER_BITS = 60


def window_latency(window: WindowUnit | None) -> int:
    """The choice of taps takes a cycle."""
    return 1 + assign_stages([window.formula]).latency if window else 0


def window_cells(family: Family, engine: Engine) -> dict[str, Cells]:
    if not (window := engine.vector.window):
        return {}
    lanes, (rows, columns) = engine.vector.lanes, window.size
    width = lanes * window.element_bits
    cells = ram(family, next_power_of_two(max(window.line_length, 2)), (rows - 1) * width) + registers(
        (rows - 1) * width
    )
    cells += ram(family, window.groups, (columns - 1) * rows * width, clocked=False)
    cells += total(family.multiplexer(len({*slot} - {None}), width) for slot in zip(*window.phases, strict=True))
    cells += registers(window.taps * width) + pipeline(family, window.formula).times(lanes)
    if window.is_weighted:
        taps = engine.buffer("taps")
        cells += buffer_cells(family, taps) * (window.taps * lanes / taps.lanes)
    if window.is_padded:
        cells += buffer_cells(family, engine.buffer("padding")) + family.multiplexer(2, width)
    cells += family.delay(engine.buffer("stage").moved_bits(lanes), window_latency(window))
    cells += family.multiplexer(2, lanes * (engine.vector.narrow_sum_bits or engine.vector.accumulator_bits))
    return {"window": cells + (family.gates(2) + registers(2)) * (_WALKER_BITS + index_bits(window.line_length))}
