"""The commands that move boxes between the buffers and memory, or the scratchpad."""

from __future__ import annotations

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nngen_like.core.bits import ceil_div, next_power_of_two
from nngen_like.core.block_codes import CODE_BITS, BlockCodes
from nngen_like.core.dtypes import DType
from nngen_like.core.tight_rows import TightRows
from nngen_like.hardware.accelerator import MOST_PORTS
from nngen_like.hardware.digits import WeightDigit
from nngen_like.hardware.engine import WIDEST_RAM, Format
from nngen_like.hardware.units.load import Origin
from nngen_like.hardware.units.unit import on_port
from nngen_like.operators.tensor import Shape, Tensor
from nngen_like.scheduler.engines.lacks import lacking
from nngen_like.scheduler.guards import Guard, Guards, implies
from nngen_like.scheduler.jobs.job import HostJob, Scalars, Source, Stored
from nngen_like.scheduler.jobs.live_ranges import Slot
from nngen_like.scheduler.loops import Box, Level, coalesce, iterations, nest_fields, volume, whole
from nngen_like.scheduler.scalars import ScalarMap
from nngen_like.scheduler.tiling.geometry import Geometry, WindowWalk

from .accesses import Access, access_of, slot_spans
from .hazards import Span
from .recorder import Recorder
from .rings import BufferUse

_STREAMS = 7
_WEIGHT_PORT = Span("weight port", 0, 1)  # the load unit and those of the further masters take turns on it
_FURTHER_LOADS = frozenset(on_port("loaded", port) for port in range(1, MOST_PORTS))


@dataclass(frozen=True)
class Destination:
    """Where a box lies in a buffer."""

    buffer: BufferUse
    address: int
    pitches: Shape
    # Where the elements go through a chain on their way:
    settings: Mapping[str, int] | None = None
    channel: int = 0  # the box's first
    operands: tuple[BufferUse, ...] = ()
    is_narrow: bool = False  # only a byte of each element will be read

    def lanes(self, first: int = 0) -> int:
        """The most that one write may use, for rows that begin at this place of a chunk."""
        built, lanes = self.buffer.built, self.buffer.lanes
        if built and built.wide_lanes and not self.is_narrow:
            return built.wide_lanes
        shares_rams = built and math.gcd(self.address - first, *self.pitches[:-1]) % built.together
        return lanes // 2 if shares_rams else lanes

    def of(self, part: Box, box: Box) -> Destination:
        """Where a part of the box lies."""
        offset = sum(span.index(own[0]) * pitch for own, span, pitch in zip(part, box, self.pitches, strict=True))
        return replace(self, address=self.address + offset, channel=self.channel + part[-1].start - box[-1].start)

    def spans(self, box: Box) -> list[Span]:
        size = 1 + sum((len(span) - 1) * pitch for span, pitch in zip(box, self.pitches, strict=True))
        return self.buffer.spans(self.address, size)


@dataclass(frozen=True)
class WeightWords:
    """Where a set of filters goes in the weight buffer: all of each weight, or one digit."""

    buffer: BufferUse
    address: int
    digit: WeightDigit | None


class Transfers(Recorder):
    def __init__(self, geometry: Geometry, scalars: ScalarMap) -> None:
        super().__init__(scalars.whole_batch)
        self.geometry, self.scalars = geometry, scalars
        self._scalars_held: dict[int, tuple[Scalars, int]] = {}  # by place, each with the number of its load
        self._scalars_awaited = 0
        built = geometry.engine.buffers if geometry.engine else ()
        self.buffers = {each.name: BufferUse(each.name, each.lanes, each.capacity, each) for each in built}
        self._held: tuple[Source | None, Guards] = None, ()
        self._copies: dict[Tensor, tuple[Slot, int]] = {}  # of weights, each with the number of the load that made it
        self._streams: dict[str, dict[Tensor, int]] = defaultdict(dict)

    def buffer(self, name: str, lanes: int, capacity: int) -> BufferUse:
        if name not in self.buffers:
            if self.geometry.engine:
                raise lacking(f"a buffer for {name.replace('_', ' ')}")
            self.buffers[name] = BufferUse(name, lanes, capacity)
        return self.buffers[name]

    def begin(self, cascade: int) -> None:
        self.job = self.cascade = cascade
        self._copies.clear()
        self._streams.clear()

    def copy_on_chip(self, stored: Stored, slot: Slot) -> None:
        """Until the next cascade, the tensor is read from there."""
        beat, elements = self.geometry.bus_bits // 8, math.prod(stored.placement.aligned_shape)
        buffer = self.buffer("scratchpad", 1, next_power_of_two(max(self.geometry.scratchpad // beat, 2)))
        fields = self._place(buffer, slot.address // beat) | nest_fields([Level(slot.size // beat, (1,))])
        fields |= {"lanes": 0, "tail": 0, "last_part": 0}
        spans = slot_spans(slot, range(slot.size))
        self._read(stored.seen_as((elements,)), whole((elements,)), fields, 0, slot.size // beat, spans)
        self._copies[stored.tensor] = slot, self.count("loaded")

    def load_scalars(self, scalars: Scalars) -> None:
        """Unless they are there. Of a ragged tensor, only the rows in use."""
        place, (stored,) = self.scalars.places[scalars.tensor], scalars.source.parts
        if self._scalars_held.get(place, (None,))[0] != scalars:
            buffer, box = (
                self.buffer("scalars", 1, next_power_of_two(max(self.scalars.size, 2))),
                whole(scalars.source.shape),
            )
            with self.only_if(*[Guard(self.whole_batch, 0)] * stored.ragged):
                self.load_stored(stored, box, Destination(buffer, place, (1,) * len(box)), {"most": scalars.most})
            self._scalars_held[place] = scalars, self.count("loaded")

    def is_in_memory(self, stored: Stored) -> bool:
        return not stored.slot and stored.tensor not in self._copies

    def load(self, source: Source, box: Box, to: Destination) -> None:
        if source.flat:
            self._load_flat(source.parts[0], box[0], to)
            return
        for border in _borders(box, source.shape):
            self.fill(source.fill, border, replace(to.of(border, box), settings=None))
        for span, value in source.numbers:
            if volume(part := (_within(box[0], span), *box[1:])):
                self.fill(value, part, to.of(part, box))
        self._load_parts(source, box, to)

    def _load_parts(self, source: Source, box: Box, to: Destination) -> None:
        """The source repeats along any leading axes of the box that it lacks."""
        repeats, spans = box[: -len(source.shape)], box[-len(source.shape) :]
        for stored in source.parts:
            extent = [range(at, at + len(own)) for at, own in zip(stored.corner, stored.window, strict=True)]
            part = tuple(map(_within, spans, extent))
            if volume(part):
                shifts = (own.start - at for own, at in zip(stored.window, stored.corner, strict=True))
                own = tuple(range(s.start + by, s.stop + by, s.step) for s, by in zip(part, shifts, strict=True))
                is_packed = stored.placement.row_length % self.geometry.word(stored.placement.dtype)
                (self._load_packed if is_packed else self.load_stored)(
                    stored, repeats + own, to.of(repeats + part, box)
                )

    def _load_packed(self, image: Stored, box: Box, to: Destination) -> None:
        """Its pixels have no padding, so a row of them is one run. Rows that begin within a word load one by one."""
        shape, (*_, columns, channels) = image.placement.shape, box
        joined = len(channels) == shape[3] == to.pitches[2] and columns.step == 1
        if joined and shape[2] * shape[3] % self.geometry.word(image.placement.dtype) == 0:
            rows, run = (
                image.seen_as((*shape[:2], shape[2] * shape[3])),
                range(columns.start * shape[3], columns.stop * shape[3]),
            )
            self.load_stored(rows, (*box[:2], run), replace(to, pitches=(*to.pitches[:2], 1)))
            return
        flat, length = image.seen_as((math.prod(shape),)), len(channels) * (len(columns) if joined else 1)
        for corner in itertools.product(*box[:2], columns[: 1 if joined else None], channels[:1]):
            start, place = int(np.ravel_multi_index(corner, shape)), to.of(tuple(range(n, n + 1) for n in corner), box)
            self.load_stored(flat, (range(start, start + length),), replace(place, pitches=(1,)))

    def _load_flat(self, rows: Stored, span: range, to: Destination) -> None:
        """The end of one row, some whole rows, and the start of another."""
        length, position = rows.placement.shape[1], span.start
        while position < span.stop:
            row, column = divmod(position, length)
            count = max((span.stop - position) // length if column == 0 else 0, 1)
            box = range(row, row + count), range(column, min(length, column + span.stop - position))
            self.load_stored(rows, box, replace(to, address=to.address + position - span.start, pitches=(length, 1)))
            position += volume(box)

    def fill(self, value: int | Source, box: Box, to: Destination) -> None:
        """Set a box to a number, to the one element of a tensor, or to a tensor that lies along its last axis."""
        if isinstance(value, Source) and value.shape != (1,):
            self._load_parts(value, box, to)
            return
        if isinstance(value, Source):
            if value != self._held[0] or not implies(self.guards, self._held[1]):
                self.load(value, whole((1,)), Destination(self.buffer("held", 1, 1), 0, (1,)))
                self._held = value, self.guards
            to.buffer.holds(value.dtype.low, value.dtype.high)
            origin = {"origin": Origin.HELD.value}
        else:
            to.buffer.holds(value, value)
            origin = {"origin": Origin.LITERAL.value, "literal": value}
        to.buffer.is_filled = True
        levels = coalesce(Level(len(span), (pitch,)) for span, pitch in zip(box[::-1], to.pitches[::-1], strict=True))
        row = levels.pop(0).iterations if levels and levels[0].strides == (1,) else 1
        is_aligned = math.gcd(to.address, *(level.strides[0] for level in levels)) % WIDEST_RAM == 0
        # With half of the lanes, banks can still share RAMs.
        lanes = to.buffer.lanes if is_aligned or self.geometry.array_pixels == 1 else max(to.buffer.lanes // 2, 1)
        fields, cycles = self._rows(to, row, 0, min(lanes, to.lanes()), levels, period=1)
        self.record("load", fields | origin | self.waits("loaded", writes=to.spans(box)), cycles)

    def load_stored(
        self, stored: Stored, box: Box, to: Destination, more: Mapping[str, int] = {}, lanes: int | None = None
    ) -> None:
        """A box that lies within one tensor, by default in chunks as large as can be."""
        dtype, lanes = stored.placement.dtype, lanes or min(self._word(stored), to.lanes(box[-1].start))
        if len(box[-1]) == stored.placement.shape[-1] == 1 and to.settings is None and not to.buffer.built:
            lanes = 1  # it repeats across all lanes, and needs no rotator
        lanes = to.buffer.lanes_for(dtype, lanes, offset=to.address - box[-1].start)
        if len(box[-1]) % lanes and _rows_adjoin(stored, box, to):  # then a chunk need not end with its row
            *outer_axes, count, length = stored.placement.shape
            stored, to = stored.seen_as((*outer_axes, count * length)), replace(to, pitches=(*to.pitches[:-2], 1))
            box = (*box[:-2], range(box[-2].start * length, box[-2].stop * length))
        first_part, head = divmod(box[-1].start % self.geometry.word(dtype), lanes)
        outer = zip(box[-2::-1], to.pitches[-2::-1], strict=True)
        levels = coalesce((Level(len(span), (pitch,)) for span, pitch in outer), stored.ragged)
        fields, cycles = self._rows(
            to, len(box[-1]), head, lanes, levels, 0 if to.settings is None else to.buffer.lanes
        )
        fields |= self._unpacking(stored, to.buffer, Format(dtype, lanes)) | {"first_part": first_part, **more}
        if to.settings is not None:
            along = [Level(ceil_div(head + len(box[-1]), lanes), (lanes,)), *(Level(n, (0,)) for n, _ in levels)]
            fields |= {**to.settings, "chained": 1, "channel": to.channel - head} | nest_fields(along, first_stream=1)
            for buffer in to.operands:
                buffer.read_at(to.channel - head, lanes)
        self._read(stored, box, fields, len(levels), cycles, to.spans(box))

    def load_weights(
        self, stored: Stored, box: Box, sizes: Shape, groups: int, walk: WindowWalk, to: WeightWords, port: int = 0
    ) -> None:
        """One filter to each of the array's outputs. The packer starts a new word after each pass of loop 1.

        After each pass of loop 3 it moves on to the next group's inputs. A further `port` begins at its share's first.
        """
        dtype, (filters, rows, columns, channels), block, scale_words = stored.placement.dtype, sizes, 0, 0
        codes = stored.placement.codes
        spare_eighths = codes.spare_eighths if isinstance(codes, TightRows) else 0
        if isinstance(codes, BlockCodes):
            block, scale_words = codes.block, ceil_div(channels, codes.group)
        if codes:
            stored, box = _as_codes(stored, box, DType(CODE_BITS) if block else dtype)
        most = min(self._word(stored), self.geometry.weight_lanes, block or math.inf)
        lanes = to.buffer.lanes_for(dtype, int(most), to.digit)
        width = self.geometry.array_inputs
        runs = 1 if walk.joined else walk.runs
        levels = [
            Level(n, (0,)) for n in (ceil_div(channels, lanes), rows * columns // runs, runs, filters // groups, groups)
        ]
        tail = (channels - 1) % lanes + 1
        spill = (rows * columns * channels // runs - tail) % width + tail > width
        fields = {"address_0": to.address % to.buffer.capacity} if port else self._place(to.buffer, to.address)
        fields |= {"tail": tail - 1, "spill": int(spill)}
        fields |= {"indent": channels} if groups > 1 else {}
        fields |= (
            nest_fields(levels)
            | self._unpacking(stored, to.buffer, Format(dtype, lanes, to.digit, block, spare_eighths > 0))
            | {"lanes": lanes - 1}
            | ({"block_chunks": block // lanes} if block else {})
            | ({"spare_eighths": spare_eighths} if spare_eighths else {})
        )
        cycles = iterations(levels) + (spill * runs + scale_words) * filters
        self._read(stored, box, fields, 3, cycles, [*to.buffer.spans(to.address, walk.steps), _WEIGHT_PORT], port)

    def load_chunks(self, stored: Stored, rows: range, lanes: int, levels: Sequence[Level], to: Destination) -> None:
        """Rows of a matrix, of which `levels` place each chunk of `lanes` elements. The first level counts a row's."""
        to.buffer.written_at(
            to.address, *(level.strides[0] for level in levels if level.iterations > 1), lanes=lanes, period=lanes
        )
        fields = self._place(to.buffer, to.address) | nest_fields(levels) | {"lanes": lanes - 1, "tail": lanes - 1}
        fields |= self._unpacking(stored, to.buffer, Format(stored.placement.dtype, lanes))
        spans = to.buffer.spans(to.address, lanes + sum((count - 1) * stride for count, (stride,) in levels))
        self._read(stored, (rows, range(stored.placement.shape[1])), fields, 0, iterations(levels), spans)

    def load_transposed(self, stored: Stored, box: Box, steps: int, to: WeightWords) -> None:
        """One column to each of the array's outputs."""
        dtype, lanes, columns = stored.placement.dtype, self.geometry.transposed_lanes, box[-1]
        levels = [Level(ceil_div(len(columns), lanes), (0,)), Level(volume(box[:-1]), (0,))]
        fields = self._place(to.buffer, to.address) | nest_fields(levels)
        fields |= self._unpacking(stored, to.buffer, Format(dtype, lanes, to.digit))
        fields |= {"transposed": 1, "first_part": columns.start % self.geometry.word(dtype) // lanes}
        fields |= {"lanes": lanes - 1, "tail": (len(columns) - 1) % lanes}
        self._read(stored, box, fields, 1, iterations(levels), [*to.buffer.spans(to.address, steps), _WEIGHT_PORT])

    def _place(self, buffer: BufferUse, address: int) -> dict[str, int]:
        """Rings advance at their own rates. With a running address for each, steps repeat and roll into loops."""
        index = list(self.buffers).index(buffer.name)
        return {"buffer": index, f"address_{0 if buffer.built else index}": address % buffer.capacity}

    def _word(self, stored: Stored) -> int:
        """The elements that the loader gets at once."""
        return (self.geometry if self.is_in_memory(stored) else self.geometry.on_chip).word(stored.placement.dtype)

    def _unpacking(self, stored: Stored, buffer: BufferUse, format: Format) -> dict[str, int]:
        return {
            "format": buffer.format(format),
            "last_part": self._word(stored) // format.lanes - 1,
            "wide": int(format.stored_width > self.geometry.bus_bits),
        }

    def _rows(
        self, to: Destination, length: int, head: int, lanes: int, outer: Sequence[Level], period: int = 0
    ) -> tuple[dict, int]:
        """The fields that write rows of `length` elements, and the cycles that they take."""
        levels = [Level(ceil_div(head + length, lanes), (lanes,)), *outer]
        address = (to.address - head) % to.buffer.capacity
        to.buffer.is_written_whole &= not head
        strides = (level.strides[0] for level in levels if level.iterations > 1)
        to.buffer.written_at(address, *strides, lanes=min(lanes, head + length), period=period or lanes)
        fields = self._place(to.buffer, address) | {"lanes": lanes - 1}
        return fields | {"head": head, "tail": (head + length - 1) % lanes} | nest_fields(levels), iterations(levels)

    def _read(
        self,
        stored: Stored,
        box: Box,
        load: dict[str, int],
        token_level: int,
        cycles: int,
        writes: list[Span],
        port: int = 0,
    ) -> None:
        """The read does the waiting, so that data never stands on the bus for want of room."""
        slot, copied_by = self._copies.get(stored.tensor, (stored.slot, 0))
        unit = "scratchpad_read" if slot else on_port("read", port)
        fields, access = self._access(unit, stored, slot, box, self.geometry.banks)
        fields |= self.waits(
            on_port("loaded", port),
            access.spans + _scalar_spans(stored, fields),
            writes,
            _FURTHER_LOADS if port else (),
        )
        if stored.indexing and not port:  # hazards leave out the load unit's own order, which a read is ahead of
            _, loaded_by = self._scalars_held[self.scalars.places[stored.indexing.scalars.tensor]]
            copied_by = self._scalars_awaited = max(self._scalars_awaited, loaded_by)
        self.record(unit, fields | ({"wait_loaded": copied_by} if copied_by else {}), 0, access.tokens, access)
        load |= self.clip(token_level, access.tokens) | ({"on_chip": 1} if slot else {})
        self.record(on_port("load", port), load, cycles, access.tokens)

    def write(self, stored: Stored, box: Box, vector_commands: int, lanes: int) -> None:
        """One to memory waits for its data to be under way: an address announced early could block a memory's reads."""
        unit, event = ("scratchpad_write", "kept") if stored.slot else ("write", "written")
        together = min(self.geometry.beats(lanes, stored.placement.dtype), self.geometry.banks)
        fields, access = self._access(unit, stored, stored.slot, box, together)
        fields |= self.waits(event, _scalar_spans(stored, fields), access.spans) | (
            {} if stored.slot else {"wait_started": vector_commands}
        )
        self.record(unit, fields, 0, access.tokens, access)

    def call_host(self, job: HostJob) -> None:
        *reads, result = (Span("memory", p.address, p.address + p.size) for p in (*job.operands, job.result))
        self.record("host", {"opcode": job.opcode, "step": self.job + 1} | self.waits("resumed", reads, [result]), 0)

    def _access(
        self, unit: str, stored: Stored, slot: Slot | None, box: Box, banks: int
    ) -> tuple[dict[str, int], Access]:
        axis, offset = None, {}
        if stored.indexing:
            axis, scalars = stored.indexing
            offset, box = (
                {"offset": self.scalars.places[scalars.tensor] + box[axis].start},
                (*box[:axis], range(1), *box[axis + 1 :]),
            )
        elif stored.ragged and self.sequence != self.whole_batch:
            axis, offset = 0, {"offset": self.sequence}
        access, stream = (
            access_of(stored, slot, box, self.geometry, axis, banks if slot else 1),
            self._stream(unit, stored),
        )
        address = {"stream": stream, f"address_{stream}": access.address, **offset}
        return access.fields | address | self.clip(access.levels - 1, access.tokens), access

    def _stream(self, unit: str, stored: Stored) -> int:
        """With a running address for each activation, the tiles and stripes of a large design roll into loops."""
        if stored.pace:
            return _STREAMS + stored.pace
        if not self.geometry.scratchpad or self.geometry.engine or stored.is_weight or stored.ragged:
            return 0
        streams = self._streams[unit]
        return streams.setdefault(stored.tensor, len(streams) % _STREAMS + ("read" in unit))


def _scalar_spans(stored: Stored, fields: Mapping[str, int]) -> list[Span]:
    return [Span("scalars", fields["offset"], fields["offset"] + 1)] if stored.indexing else []


def _as_codes(stored: Stored, box: Box, dtype: DType) -> tuple[Stored, Box]:
    """The bus words of some filters, scales included, as elements of this type."""
    placement, codes = stored.placement, stored.placement.codes
    assert codes is not None
    start, stop, row = (
        codes.words(n) * codes.bus_bits // dtype.stored_width
        for n in (box[-1].start, box[-1].stop, placement.shape[-1])
    )
    seen = stored.seen_as((*placement.shape[:-1], row))
    return replace(seen, placement=replace(seen.placement, dtype=dtype)), (*box[:-1], range(start, stop))


def _rows_adjoin(stored: Stored, box: Box, to: Destination) -> bool:
    """Whether the box has whole rows, which follow each other with no gap, both where they lie and where they go."""
    placement = stored.placement
    if len(placement.shape) < 2 or stored.ragged or stored.indexing or to.settings is not None:
        return False
    return box[-2].step == 1 and len(box[-1]) == placement.row_length == to.pitches[-2]


def _within(span: range, extent: range) -> range:
    return span[bisect.bisect_left(span, extent.start) : bisect.bisect_left(span, extent.stop)]


def _borders(box: Box, shape: Shape) -> Iterator[Box]:
    """Boxes that cover what lies outside the shape."""
    inside = list(box)
    for axis, (span, size) in enumerate(zip(box, shape, strict=True)):
        for outside in span[: bisect.bisect_left(span, 0)], span[bisect.bisect_left(span, size) :]:
            border = (*inside[:axis], outside, *inside[axis + 1 :])
            if volume(border):
                yield border
        inside[axis] = _within(span, range(size))
