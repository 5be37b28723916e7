"""The commands of the vector unit, through which every result passes on its way to memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ..bits import ceil_div, next_power_of_two, signed_bits
from .hazards import Span
from .jobs import Job
from .loops import Box, Level, coalesce, iterations, nest_fields, walk_of, whole
from .plan import Format, VectorUnit
from .rings import Ring
from .shared_formula import SharedFormula
from .transfers import Destination, Transfers
from .vector_tiling import stage_layout


class VectorCommands:
    def __init__(self, jobs: Mapping[int, Job], transfers: Transfers) -> None:
        self._jobs, self._transfers, self._geometry = jobs.values(), transfers, transfers.geometry
        self._stage = transfers.buffer("stage", self._geometry.stage_lanes, self._geometry.stage_capacity)
        self._ring = Ring(self._stage.capacity, self._stage.lanes)
        self._combines = tuple(dict.fromkeys(["first", *(job.combine for job in self._jobs)]))
        self._formats: dict[Format, int] = {}
        self._across: dict[str, None] = {}
        self._table_spans: list[Span] = []
        self._count = 0
        formula = SharedFormula("chain")
        for index, job in jobs.items():
            formula.add(index, job.formula, job.operand_ranges)
        self._chain = formula.circuit()
        self._settings: Mapping[int, Mapping[str, int]] = formula.settings(self._chain)

    def load_tables(self, job: Job) -> None:
        """Before the job's first tile."""
        self._table_spans = []
        for table in job.tables.values():
            end = max(each.address + each.source.shape[0] for job in self._jobs for each in job.tables.values())
            to = Destination(self._transfers.buffer("table", 1, next_power_of_two(end)), table.address, (1,))
            self._transfers.load(table.source, whole(table.source.shape), to)
            self._table_spans += to.spans(whole(table.source.shape))

    def emit_tile(self, job: Job, loops: Box, convolve: Callable[[Box, Destination], None] | None = None) -> None:
        """Stage a tile's operands, combine them and write the result. `convolve` stages a convolution's results."""
        layouts = [stage_layout(job, operand, loops, self._geometry) for operand in job.operands]
        total = sum(size for _, size, _ in layouts)
        address = start = self._ring.allocate(total)
        fields, strides = {}, []
        for slot, (operand, (box, size, pitches)) in enumerate(zip(job.operands, layouts, strict=True)):
            destination = Destination(self._stage, address, pitches)
            if operand.source is not None:
                self._transfers.load(operand.source, box, destination)
            else:
                assert convolve is not None
                convolve(box, destination)
            offset, own_strides = walk_of(operand.indices, loops, box, pitches)
            fields[f"address_{slot}"] = (address + offset) % self._stage.capacity
            strides.append(own_strides)
            address += size

        last, lanes = len(job.space) - 1, self._geometry.lanes_of(job)
        by_loop = [Level(len(span), tuple(own[loop] for own in strides)) for loop, span in enumerate(loops)]
        row = Level(ceil_div(len(loops[last]), lanes), tuple(lanes * stride for stride in by_loop[last].strides))
        levels = [row, *coalesce(reversed(by_loop[:last]))]
        window = coalesce(Level(level.iterations, level.strides[:1]) for level in reversed(by_loop[last + 1 :]))
        addresses, across = list(fields.values()), self._geometry.lanes_across(job)
        if across > 1 and window and window[0].strides == (1,):
            self._across[job.combine] = None
            fields |= {"across": 1, "across_tail": (window[0].iterations - 1) % across}
            window[0] = Level(ceil_div(window[0].iterations, across), (across,))
        moving = (stride for level in (*levels, *window) if level.iterations > 1 for stride in level.strides)
        self._stage.read_at(*addresses, *moving)

        fields |= nest_fields(levels) | nest_fields(window, "window_") | self._job_fields(job) | self._edges(job, loops)
        fields |= self._transfers.waits("gathered", reads=self._stage.spans(start, total) + self._table_spans)
        scalars = fields["last_operand"] - fields["last_streamed"]
        self._transfers.record(
            "vector", fields, iterations(levels) * (iterations(window) + fields["last_streamed"]) + scalars
        )
        self._count += 1
        if not fields["suspend"] and not fields["open"]:
            skipped = loops[last].start % self._geometry.word(job.result.placement.dtype)
            words = range(loops[last].start - skipped, loops[last].stop)
            self._transfers.write(job.result, (*loops[:last], words), self._count, self._table_spans)

    def _job_fields(self, job: Job) -> dict[str, int]:
        last, lanes = len(job.space) - 1, self._geometry.lanes_of(job)
        splat = sum(1 << slot for slot, operand in enumerate(job.operands) if not operand.moves_with(last))
        return {
            "step": self._transfers.job + 1,
            "splat": splat if lanes > 1 and job.space[-1] > 1 else 0,
            "last_operand": len(job.operands) - 1,
            "last_streamed": sum(not operand.is_scalar for operand in job.operands[1:]),
            "combine": self._combines.index(job.combine),
            "format": self._formats.setdefault(Format(job.result.placement.dtype, lanes), len(self._formats)),
            **self._settings[self._transfers.job],
        }

    def _edges(self, job: Job, loops: Box) -> dict[str, int]:
        """How the tile meets its neighbours."""
        row, window = loops[len(job.space) - 1], loops[len(job.space) :]
        return {
            "resume": int(any(span.start for span in window)),
            "suspend": int(any(span.stop < size for span, size in zip(window, job.window, strict=True))),
            "tail": (len(row) - 1) % self._geometry.lanes_of(job),
            "open": int(row.stop < job.space[-1] and row.stop % self._geometry.word(job.result.placement.dtype) != 0),
        }

    def unit(self) -> VectorUnit:
        gathered = max((signed_bits(*job.operand_ranges["operand_0"]) for job in self._jobs), default=1)
        return VectorUnit(
            self._geometry.vector_lanes,
            max((len(job.operands) for job in self._jobs), default=1),
            self._combines,
            tuple(self._across),
            max(gathered, self._stage.finished().element_bits),
            self._chain,
            tuple(self._formats),
        )
