"""The commands of the window unit. A column of tiles streams through it once, from the top down."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from nngen_like.core.bits import ceil_div, next_power_of_two, round_up
from nngen_like.hardware.engine import WindowUnit
from nngen_like.hardware.units.window import SHORTEST_LINE
from nngen_like.scheduler.jobs.job import Job, Sliding, Stored
from nngen_like.scheduler.jobs.window_formula import first_phase, kind_of, window_for
from nngen_like.scheduler.loops import Box, Level, footprint, iterations, pieces, volume, whole
from nngen_like.scheduler.tiling.vector_tiling import stage_layout

from .command import Staged
from .transfers import Destination, Transfers
from .vector_commands import Convolve, Slide, VectorCommands

_LEAST_ROWS = 16  # of the buffers of taps and padding


def row_pieces(job: Job, rows: range, height: int, staged: int) -> list[range]:
    """Of results. The first has no rows in the line buffers, so with `staged` rows of input it is shorter."""
    assert job.sliding is not None
    window = job.sliding.window
    inputs = footprint(window.indices(0, 2), (rows, range(1), *whole(window.size)))[0]
    if len(_inside(inputs, window.image[0])) <= staged and len(rows) <= height:
        return [rows]
    first = min(max((staged - min(inputs.start, 0) - window.size[0]) // window.strides[0] + 1, 1), height)
    return [rows[:first], *pieces(rows[first:], height)]


class WindowCommands:
    def __init__(self, widths: Mapping[Job, int], transfers: Transfers, vector: VectorCommands) -> None:
        """`widths` has the channels in a tile of each sliding job."""
        self._transfers, self._vector = transfers, vector
        self._geometry = geometry = transfers.geometry
        self._lanes, self._taps = geometry.vector_lanes, geometry.window_taps
        self._unit = (geometry.engine and geometry.engine.vector.window) or window_for(list(widths), self._taps)
        self._line_length = self._groups = 1
        rows = {
            "taps": [self._words(job, width) for job, width in widths.items() if job.group.depthwise],
            "padding": [ceil_div(n, self._lanes) for job, n in widths.items() if _sliding(job).padding is not None],
        }
        lanes = {"taps": self._lanes * next_power_of_two(self._taps), "padding": self._lanes}
        depths = {name: next_power_of_two(max(_LEAST_ROWS, 2 * max(each))) for name, each in rows.items() if each}
        self._buffers = {name: transfers.buffer(name, lanes[name], lanes[name] * n) for name, n in depths.items()}
        self._rings = {name: transfers.ring(each.capacity // each.lanes, 1) for name, each in self._buffers.items()}

    def emit_tile(self, job: Job, loops: Box, is_first: bool, staged: int, convolve: Convolve | None) -> None:
        """Stream the rows that the line buffers lack. The stage buffer takes `staged` rows at a time."""
        window, box = _sliding(job).window, footprint(job.operands[0].indices, loops)
        rows, first_result = box[1][0 if is_first else window.size[0] - window.strides[0] :], box[1][window.size[0] - 1]
        while len(_inside(rows, window.image[0])) > staged:  # these only fill the line buffers
            count = min(max(rows.start, 0) + staged, first_result) - rows.start
            self._stream(job, None, (box[0], rows[:count], *box[2:]), count, convolve)
            rows = rows[count:]
        self._stream(job, loops, (box[0], rows, *box[2:]), first_result - rows.start, convolve)

    def _stream(self, job: Job, loops: Box | None, box: Box, first_row: int, convolve: Convolve | None) -> None:
        window, lanes, (images, rows, columns, channels) = _sliding(job).window, self._lanes, box
        operands = self._stage_operands(job, channels)
        inside = images, *map(_inside, box[1:3], window.image), channels
        size, pitches = stage_layout(job, inside, self._geometry)
        to = Destination(self._vector.stage, self._vector.allocate(size), pitches)
        if size:
            self._vector.stage_operand(job.operands[0], inside, to, convolve)
        top, left = (min(max(-span.start, 0), len(span)) for span in (rows, columns))
        groups, phases = ceil_div(len(channels), lanes), self._geometry.phases(job)
        levels = [Level(groups, (lanes,)), Level(len(columns), (pitches[2],)), Level(len(rows), (pitches[1],))]
        self._line_length, self._groups = max(self._line_length, groups * len(columns)), max(self._groups, groups)
        is_paced, first = groups * len(columns) < SHORTEST_LINE, first_phase(self._unit.phases, job) or 0
        fields = {
            **{"slides": 1, "paced": int(is_paced)},
            **{"first_row": first_row, "first_column": window.size[1] - 1},
            **{"row_stride": window.strides[0] - 1, "column_stride": window.strides[1] - 1},
            **{"top": top, "bottom": top + len(inside[1]), "left": left, "right": left + len(inside[2])},
            **{
                "window_kind": self._unit.kinds.index(kind_of(job)),
                "first_phase": first,
                "last_phase": first + phases - 1,
            },
        }
        results = volume(loops[:3]) * groups if loops else 0
        cycles = iterations(levels) * (SHORTEST_LINE if is_paced else 1) + results * (phases - 1)
        address, spans = to.address - top * pitches[1] - left * pitches[2], to.spans(inside) if size else []
        slide = Slide(address, levels, spans, Staged(fields | operands.fields, operands.reads), cycles)
        if loops:
            self._vector.emit_slide(job, loops, slide)
        else:
            self._vector.prime(job, slide)

    def _words(self, job: Job, channels: int) -> int:
        """What these channels take of the buffer of taps. A packed filter comes in whole blocks."""
        stored = _sliding(job).filter
        block = stored.placement.blocks[0] if stored and stored.placement.blocks else 1
        return ceil_div(round_up(channels, block), self._lanes) * self._geometry.phases(job)

    def _stage_operands(self, job: Job, channels: range) -> Staged:
        sliding, staged = _sliding(job), Staged({}, [])

        def place(name: str, field: str, rows: int, load: Callable[[Destination], None]) -> None:
            buffer, transfers = self._buffers[name], self._transfers
            row, missing = self._rings[name].place((transfers.job, channels), rows, transfers.guards)
            if missing:
                load(Destination(buffer, row * buffer.lanes, (1,)))
            staged.fields[field] = row % (buffer.capacity // buffer.lanes)
            staged.reads.extend(buffer.spans(row * buffer.lanes, rows * buffer.lanes))

        if stored := sliding.filter:
            load = self._load_blocks if stored.placement.blocks else self._load_singly
            place("taps", "first_word", self._words(job, len(channels)), lambda to: load(job, stored, channels, to))
        if (padding := sliding.padding) is not None:
            groups = ceil_div(len(channels), self._lanes)
            place("padding", "padding_address", groups, lambda to: self._transfers.fill(padding, (channels,), to))
        return staged

    def _load_singly(self, job: Job, stored: Stored, channels: range, to: Destination) -> None:
        """In NNgen's layout, each weight is a row."""
        shape = stored.placement.shape[0], math.prod(job.window), 1
        matrix = replace(stored, placement=replace(stored.placement, shape=shape))
        boxes = (
            (group, taps, range(1))
            for group in pieces(channels, self._lanes)
            for taps in pieces(range(shape[1]), self._taps)
        )
        for word, box in enumerate(boxes):
            own = Destination(to.buffer, to.address + word * to.buffer.lanes, (1, self._lanes, 1))
            self._transfers.load_stored(matrix, box, own, lanes=1)

    def _load_blocks(self, job: Job, stored: Stored, channels: range, to: Destination) -> None:
        assert stored.placement.blocks is not None
        (block, rows), lanes, phases = stored.placement.blocks, self._lanes, self._geometry.phases(job)
        all_rows, word = math.prod(stored.placement.aligned_shape[:2]), to.buffer.lanes
        matrix = replace(stored, placement=replace(stored.placement, shape=(all_rows, block), blocks=None))
        chunk, group, together = min(block, lanes), phases * word, max(lanes // block, 1)
        inner = [Level(block // chunk, (group,)), Level(self._taps, (lanes,)), Level(phases, (word,))]
        for blocks in _whole_groups_first(range(channels.start // block, ceil_div(channels.stop, block)), together):
            count = min(together, len(blocks))
            levels = [*inner, Level(count, (block,)), Level(len(blocks) // count, (group * block // chunk,))]
            own = replace(to, address=to.address + (blocks.start * block - channels.start) // lanes * group)
            self._transfers.load_chunks(matrix, range(blocks.start * rows, blocks.stop * rows), chunk, levels, own)

    def unit(self) -> WindowUnit:
        return replace(self._unit, line_length=self._line_length, groups=self._groups)


def _sliding(job: Job) -> Sliding:
    assert job.sliding is not None
    return job.sliding


def _inside(span: range, size: int) -> range:
    return range(max(span.start, 0), max(min(span.stop, size), span.start, 0))


def _whole_groups_first(blocks: range, together: int) -> Iterator[range]:
    cut = len(blocks) - len(blocks) % together
    return filter(None, (blocks[:cut], blocks[cut:]))
