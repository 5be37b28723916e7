"""The bus words that hold a box of a tensor, in memory or in the scratchpad."""

from __future__ import annotations

from typing import NamedTuple

from nngen_like.core.bits import ceil_div, next_power_of_two, round_up
from nngen_like.scheduler.jobs.job import Stored
from nngen_like.scheduler.jobs.live_ranges import Slot
from nngen_like.scheduler.loops import Box, Level, coalesce, iterations, nest_fields
from nngen_like.scheduler.tiling.geometry import Geometry

from .hazards import Span


class Access(NamedTuple):
    """`runs` of `beats` bus words. The last of its `levels` loops counts any ragged `tokens`."""

    address: int
    fields: dict[str, int]
    spans: list[Span]
    levels: int
    runs: int
    beats: int
    lines: float
    tokens: range | None


def access_of(
    stored: Stored, slot: Slot | None, box: Box, geometry: Geometry, moved_axis: int | None, together: int
) -> Access:
    """A step takes `together` words. A scalar moves the box along `moved_axis`, to anywhere in the tensor."""
    placement, beat = stored.placement, geometry.bus_bits // 8
    skipped, width = box[-1].start % geometry.word(placement.dtype), placement.dtype.stored_width
    start, pitch = (box[-1].start - skipped) * width // 8, placement.row_length * width // 8
    row = geometry.beats(skipped + len(box[-1]), placement.dtype)
    walk, fields = [Level(ceil_div(row, together), (together * beat,))], dict[str, int]()
    for axis in range(2, len(box) + 1):
        step = pitch if axis <= len(placement.shape) else 0  # a repeated row is read again
        walk.append(Level(len(box[-axis]), (box[-axis].step * step,)))
        start += box[-axis].start * step
        fields |= {"offset_bytes": step} if len(box) - axis == moved_axis else {}
        pitch *= placement.shape[-axis] if step else 1
    levels, tokens = coalesce(walk, stored.ragged), box[0] if stored.ragged else None
    used = range(start, start + row * beat + sum((level.iterations - 1) * level.strides[0] for level in walk[1:]))
    used = used if moved_axis is None else range(placement.size)
    if slot:
        fields |= nest_fields(levels)
        if slot.rolls:
            fields |= {"base": slot.address, "wrap": next_power_of_two(geometry.scratchpad) - slot.size}
        address = start if slot.rolls else slot.address + start
        return Access(address, fields, slot_spans(slot, used), len(levels), iterations(levels), 1, 0, tokens)
    is_run = len(levels) > (tokens is not None and len(tokens) > 1) and levels[0].strides == (beat,)
    beats = levels.pop(0).iterations if is_run else 1
    fields |= {"region": stored.region, "beats": beats - 1} | nest_fields(levels)
    spans = [Span("memory", placement.address + used.start, placement.address + used.stop)]
    lines = _line_bytes(placement.address + start, beats * beat, levels, geometry)
    address = placement.address + start - stored.region_address
    return Access(address, fields, spans, len(levels), iterations(levels), beats, lines, tokens)


def slot_spans(slot: Slot, used: range) -> list[Span]:
    start = used.start % slot.size
    stop = start + min(len(used), slot.size)
    wrapped = [Span("scratchpad", slot.address, slot.address + stop - slot.size)] if stop > slot.size else []
    return [Span("scratchpad", slot.address + start, slot.address + min(stop, slot.size)), *wrapped]


def _line_bytes(start: int, size: int, levels: list[Level], geometry: Geometry) -> float:
    """On average, for a run of `size` bytes."""
    line = geometry.dram.line
    if all(level.strides[0] % line == 0 for level in levels):
        return round_up(start % line + size, line)
    return size + max(line - geometry.bus_bits // 8, 0)
