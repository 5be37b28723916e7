"""The commands of the vector unit, through which every result passes on its way to memory."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from nngen_like.core.bits import ceil_div, next_power_of_two, signed_bits
from nngen_like.core.formula import nodes
from nngen_like.hardware.engine import Format, RowValues, VectorUnit, WindowUnit
from nngen_like.hardware.units.vector import processor_cycles
from nngen_like.scheduler.jobs.job import Job, Operand, Table
from nngen_like.scheduler.jobs.row_passes import ROW_CAPACITY, split_shared
from nngen_like.scheduler.jobs.shared_formula import port_names
from nngen_like.scheduler.loops import Box, Level, coalesce, footprint, iterations, nest_fields, volume, walk_of, whole
from nngen_like.scheduler.tiling.vector_tiling import stage_layout

from .chains import Chains, merge_chains
from .command import Staged
from .hazards import Span
from .processor_commands import ProcessorCommands
from .rings import BufferUse, Ring
from .side_operands import SideOperands
from .transfers import Destination, Transfers

_LONG_TABLE = 1024  # entries; more load in pairs, and fill a block RAM of that width

Convolve = Callable[[Box, Destination], None]
"""Computes a box of a convolution's results into the stage buffer."""


class Slide(NamedTuple):
    """A stream through the window unit, from the stage buffer."""

    address: int  # of its first place, even if that is padding
    levels: Sequence[Level]
    spans: list[Span]
    staged: Staged  # the window unit's own
    cycles: int


@dataclass(frozen=True)
class Walk:
    """Operands in the stage buffer. Levels have a stride for each, and come innermost first."""

    addresses: Sequence[int]
    row: Level
    outer: Sequence[Level]
    reads: list[Span]
    tokens: range | None = None  # those of the outermost level, where it is ragged
    to_length: bool = False  # a row ends at the sequence's length
    window: Sequence[Level] = ()
    channels: range = range(0)  # what the row covers of the last axis
    slide: Slide | None = None


class VectorCommands:
    def __init__(self, jobs: Mapping[int, Job], widths: Mapping[Job, int], transfers: Transfers) -> None:
        """`widths` has the length of each job's tiles along the last axis."""
        self._jobs, self._transfers, self._geometry = jobs.values(), transfers, transfers.geometry
        self.stage = transfers.buffer("stage", self._geometry.stage_lanes, self._geometry.stage_capacity)
        self.allocate = Ring(self.stage.capacity, self.stage.lanes).allocate
        self.allocate_rows = Ring(ROW_CAPACITY, 1).allocate
        self._combines = tuple(dict.fromkeys(["first", *(job.combine for job in self._jobs)]))
        self._row_combines = tuple(dict.fromkeys(each.how for job in self._jobs for each in job.passes))
        self._operands = max((len(job.operands) for job in self._jobs), default=1)
        self._formats: dict[Format, int] = {}
        self._across: dict[str, None] = {}
        self._table_spans: list[Span] = []
        self._table_end = max(
            (t.address + t.source.shape[0] for job in self._jobs for t in job.tables.values()), default=0
        )
        self._tables_held: list[Table] = []
        self._count, self._hands_over = 0, False
        self._built = built = self._geometry.engine.vector if self._geometry.engine else None
        self._chains, self._settings = Chains({}, {}) if built else merge_chains(jobs, self._geometry)
        self._side = SideOperands(widths, port_names(*self._chains), transfers)
        self._settles = bool(self._row_combines or self._side.buffers or self._table_end) or any(
            job.sliding for job in self._jobs
        )
        if built:
            self._combines, self._row_combines = built.combines, built.rows.combines if built.rows else ()
            self._operands, self._settles = built.operands, built.settles
            bindings = ((index, job.binding) for index, job in jobs.items() if job.binding)
            self._settings = {index: {**each.settings, "narrow": int(each.is_narrow)} for index, each in bindings}
        self._processor = ProcessorCommands(transfers) if built and built.processor else None

    def load_tables(self, job: Job) -> None:
        """Before the job's first tile, and before each of its stripes."""
        self._table_spans = []
        for table in () if self._geometry.steps_of(job) else job.tables.values():
            buffer = self._transfers.buffer(
                "table", 1 + (self._table_end > _LONG_TABLE), next_power_of_two(self._table_end)
            )
            to, box = Destination(buffer, table.address, (1,)), whole(table.source.shape)
            if table not in self._tables_held:
                self._transfers.load(table.source, box, to)
                self._tables_held = [table, *(each for each in self._tables_held if not each.overlaps(table))]
            self._table_spans += to.spans(box)

    def emit_tile(self, job: Job, loops: Box, convolve: Convolve | None = None) -> None:
        """Stage a tile's operands, combine them and write the result."""
        self.finish(job, self._staged(job, loops, convolve), loops)

    def emit_rows(self, job: Job, tiles: Sequence[Box], parts: Sequence[range]) -> None:
        """Tiles take turns, so that one's pass runs while the other's values settle.

        A row that does not fit the stage buffer comes in several parts, and is loaded again for each pass.
        """
        kept = [self._staged(job, (*rows, parts[0])) if len(parts) == 1 else None for rows in tiles]
        turns = list(zip(tiles, kept, [self.allocate_rows(volume(rows)) for rows in tiles], strict=True))
        for number, (rows, walk, values), part in itertools.product(range(1, len(job.passes) + 1), turns, parts):
            self.reduce(job, walk or self._staged(job, (*rows, part)), number, values, part != parts[-1])
        results = range(job.result.placement.shape[-1])  # of a row: one for each element, or only one
        for (rows, walk, values), part in itertools.product(turns, parts[: len(results)]):
            walk, part = walk or self._staged(job, (*rows, part)), results[part.start : part.stop]
            self.finish(job, replace(walk, row=Level(len(part), walk.row.strides)), (*rows, part), values)

    def emit_slide(self, job: Job, loops: Box, slide: Slide) -> None:
        """A tile whose first operand goes through the window unit."""
        self.finish(job, self._staged(job, loops, slide=slide), loops)

    def prime(self, job: Job, slide: Slide) -> None:
        """Rows that only fill the line buffers."""
        walk = Walk([slide.address], Level(1, (0,)), [], slide.spans, window=slide.levels, slide=slide)
        self._record(job, walk, self._geometry.vector_lanes, {"last_operand": 0, "suspend": 1}, None)

    def stage_operand(self, operand: Operand, box: Box, to: Destination, convolve: Convolve | None) -> None:
        if operand.source is not None:
            is_narrow = bool(self._settings[self._transfers.job].get("narrow"))
            self._transfers.load(operand.source, box, replace(to, is_narrow=True) if is_narrow else to)
        else:
            assert convolve is not None
            convolve(box, to)

    def _staged(self, job: Job, loops: Box, convolve: Convolve | None = None, slide: Slide | None = None) -> Walk:
        operands = job.operands[bool(slide) :]
        boxes = [footprint(operand.indices, loops) for operand in operands]
        layouts = [stage_layout(job, box, self._geometry) for box in boxes]
        total = sum(size for size, _ in layouts)
        address = start = self.allocate(total)
        addresses, strides = ([slide.address], [[0] * len(loops)]) if slide else ([], [])
        for operand, box, (size, pitches) in zip(operands, boxes, layouts, strict=True):
            self.stage_operand(operand, box, Destination(self.stage, address, pitches), convolve)
            offset, own_strides = walk_of(operand.indices, loops, box, pitches)
            addresses.append(address + offset)
            strides.append(own_strides)
            address += size
        last, tokens = len(job.space) - 1, loops[0] if job.result.ragged else None
        by_loop = [Level(len(span), tuple(own[loop] for own in strides)) for loop, span in enumerate(loops)]
        window = coalesce(Level(level.iterations, level.strides[:1]) for level in reversed(by_loop[last + 1 :]))
        return Walk(
            addresses,
            by_loop[last],
            coalesce(reversed(by_loop[:last]), keep_last=tokens is not None),
            (self.stage.spans(start, total) if total else []) + (slide.spans if slide else []),
            tokens,
            window=slide.levels if slide else window,
            channels=loops[last],
            slide=slide,
        )

    def reduce(
        self,
        job: Job,
        walk: Walk,
        number: int,
        row_values: int,
        goes_on: bool = False,
        handover: Destination | None = None,
        resumes: bool = False,
    ) -> None:
        """A pass that leaves a value for each row, or `resumes` from the one that the last such pass left.

        It may also hand what it reduces over to the input buffer.
        """
        how, last_operand = job.passes[number - 1]
        fields = {"pass_number": number, "row_combine": self._row_combines.index(how), "open": int(goes_on)}
        fields["last_operand"] = min(last_operand, len(walk.addresses) - 1)
        fields |= {"row_resume": 1} if resumes else {}
        lanes = self._geometry.pass_lanes(job)
        if lanes < self._geometry.vector_lanes and not self._processor:
            fields["idle_lanes"] = (1 << self._geometry.vector_lanes) - (1 << lanes)
        self._record(job, walk, lanes, fields, row_values, handover)

    def finish(self, job: Job, walk: Walk, loops: Box, row_values: int | None = None) -> None:
        """The pass that gives results, and their write."""
        lanes, dtype, last = self._geometry.lanes_of(job), job.result.placement.dtype, len(job.space) - 1
        row, window, word = loops[last], loops[last + 1 :], self._geometry.word(dtype)
        fields = {
            "format": self._format(Format(dtype, lanes)),
            "last_operand": len(walk.addresses) - 1,
            "on_chip": int(job.result.slot is not None),
            "resume": int(any(span.start for span in window)),
            "suspend": int(any(span.stop < size for span, size in zip(window, job.window, strict=True))),
            "open": int(row.stop < job.result.placement.shape[-1] and row.stop % word != 0),
        }
        self._record(job, walk, lanes, fields, row_values)
        if not fields["suspend"] and not fields["open"]:
            words = range(row.start - row.start % word, row.stop)
            self._transfers.write(job.result, (*loops[:last], words), self._count, lanes)

    def _format(self, format: Format) -> int:
        if self._built:
            shapes = [(each.dtype.stored_width, each.lanes) for each in self._built.formats]
            return shapes.index((format.dtype.stored_width, format.lanes))
        return self._formats.setdefault(format, len(self._formats))

    def _record(
        self,
        job: Job,
        walk: Walk,
        lanes: int,
        own: Mapping[str, int],
        row_values: int | None,
        handover: Destination | None = None,
    ) -> None:
        length, transfers = walk.row.iterations, self._transfers
        levels = [Level(ceil_div(length, lanes), tuple(lanes * stride for stride in walk.row.strides)), *walk.outer]
        fields = {f"address_{slot}": address % self.stage.capacity for slot, address in enumerate(walk.addresses)}
        window, across = list(walk.window), self._geometry.lanes_across(job)
        if across > 1 and window and window[0].strides == (1,):
            self._across[job.combine] = None
            fields |= {"across": 1, "across_tail": (window[0].iterations - 1) % across}
            window[0] = Level(ceil_div(window[0].iterations, across), (across,))
        moving = (stride for level in (*levels, *window) if level.iterations > 1 for stride in level.strides)
        self.stage.read_at(*walk.addresses, *moving, lanes=max(min(lanes, length), across) if not walk.slide else None)

        splat = sum(1 << slot for slot, stride in enumerate(walk.row.strides) if not stride)
        splat &= ~1 if walk.slide else -1
        fields |= nest_fields(levels) | nest_fields(window, "window_") | dict(own) | self._settings[transfers.job]
        fields |= {
            "step": transfers.job + 1,
            "splat": splat if lanes > 1 and job.space[-1] > 1 else 0,
            "combine": self._combines.index(job.combine),
            "tail": (length - 1) % lanes,
        }
        fields |= transfers.clip(len(levels) - 1, walk.tokens) | (transfers.to_length if walk.to_length else {})
        number, reads, writes = own.get("pass_number", 0), list(walk.reads), []
        steps = 0 if own.get("suspend") else self._geometry.steps_of(job, number)
        if self._processor and steps:
            side = self._processor.stage(job, walk.channels, number, lanes)
        else:
            side = self._side.stage(job, walk.channels, lanes)
        own_side = walk.slide.staged if walk.slide else Staged({}, [])
        fields |= side.fields | own_side.fields
        if row_values is not None:
            rows = iterations(walk.outer)
            fields |= self._stream(self._operands, row_values % ROW_CAPACITY, 0, 1, levels)
            for earlier in range(1, number or len(job.passes) + 1):
                reads += _row_spans(earlier, row_values, rows)
            writes += _row_spans(number, row_values, rows) if number else []
        if handover is not None:
            self._hands_over, address, pitch = True, handover.address % handover.buffer.capacity, handover.pitches[0]
            fields |= self._stream(self._operands + 1, address, lanes, pitch, levels) | {"hands_over": 1}
            handover.buffer.written_at(address, lanes, pitch, lanes=lanes)
            handover.buffer.takes(handover.buffer.lanes)
            writes += handover.spans(whole((iterations(walk.outer), length)))
        # The chain ends a pipeline's length after the stage buffer is read, so each has an event of its own.
        late = (
            transfers.waits("settled", side.reads + own_side.reads + self._table_spans, writes) if self._settles else {}
        )
        early = transfers.waits("gathered", reads=reads)
        fields |= {name: max(late.get(name, 0), early.get(name, 0)) for name in late | early}

        def cycles(elements: int) -> int:
            results = iterations(walk.outer) * ceil_div(min(elements, length), lanes)
            reading = results * own["last_operand"] + (
                walk.slide.cycles if walk.slide else results * iterations(window)
            )
            if not (steps and self._geometry.engine):
                return reading
            once = (side.fields["first_step"] - side.fields["row_step"]) * iterations(walk.outer)
            return reading + processor_cycles(self._geometry.engine, results, once) + results * steps

        transfers.record("vector", fields, cycles(length), walk.tokens, by_length=cycles if walk.to_length else None)
        self._count += 1

    @staticmethod
    def _stream(stream: int, address: int, along: int, pitch: int, levels: Sequence[Level]) -> dict[str, int]:
        """One more address that the loops move: by `along` for each vector, and by `pitch` for each row."""
        own = [Level(levels[0].iterations, (along,))]
        for level in levels[1:]:
            own.append(Level(level.iterations, (pitch * iterations(own[1:]),)))
        return nest_fields(own, first_stream=stream) | {f"address_{stream}": address}

    def unit(self, window: WindowUnit | None) -> VectorUnit:
        gathered = max((signed_bits(*job.gathered_range) for job in self._jobs), default=1)
        chains, rows = tuple(self._chains), None
        if self._row_combines:
            chains, shared = split_shared(*chains)
            stored = [node for node in nodes(*shared) if node.kind == "port" and node.detail.startswith("row_")]
            bits = max((signed_bits(node.low, node.high) for node in stored), default=1)
            rows = RowValues(ROW_CAPACITY, bits, self._row_combines, shared, self._hands_over)
        return VectorUnit(
            self._geometry.vector_lanes,
            self._operands,
            self._combines,
            tuple(self._across),
            max(gathered, self.stage.finished().element_bits),
            chains,
            tuple(self._chains.values()),
            tuple(self._formats),
            rows,
            tuple(self._side.buffers),
            self._table_end > 0,
            window,
        )


def _row_spans(number: int, address: int, rows: int) -> list[Span]:
    return BufferUse(f"row_{number}", 1, ROW_CAPACITY).spans(address, rows)
