"""A job: a fused group, as a loop nest over its operands."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nngen_like.core.bits import round_up
from nngen_like.core.dtypes import DType
from nngen_like.core.formula import Expr, fetch, port
from nngen_like.core.placement import Placement
from nngen_like.operators.cache import cache_pool
from nngen_like.operators.convolution import conv2d
from nngen_like.operators.gather import Index, along
from nngen_like.operators.indexed import Indexed
from nngen_like.operators.storage import Storage, placeholder
from nngen_like.operators.tensor import Across, Entry, Shape, Stretches, Tensor
from nngen_like.operators.window import Window
from nngen_like.scheduler.loops import Box, footprint, whole

from .binding import Binding
from .fusion import Group
from .live_ranges import Slot
from .repeats import Pace
from .row_passes import Passes, RowPass
from .shared_formula import ANYTHING, Range, variant_of

WIDEST_CHANNEL_TILE = 512
"""The planner's, for a chain with channel operands. Their buffers hold two tiles."""


@dataclass(frozen=True)
class Scalars:
    """Integers that a run loads into the scalar registers. One that is over `most` ends the run."""

    tensor: Tensor
    source: Source
    most: int


class Indexing(NamedTuple):
    """A place on this axis stands for the one that its scalar names."""

    axis: int
    scalars: Scalars


@dataclass(frozen=True)
class Stored:
    """A tensor's bytes, seen in some shape. Its `window` begins at `corner` of the source that it is part of."""

    tensor: Tensor  # that owns the bytes
    placement: Placement
    region: int
    region_address: int
    corner: Shape
    window: Box
    ragged: bool = False  # its first axis counts tokens, of which only those in use are moved
    slot: Slot | None = None  # its place, if it lies in the scratchpad
    indexing: Indexing | None = None
    pace: Pace = Pace.PASSING

    @property
    def is_weight(self) -> bool:
        """Whether it is the same in every run, and can be read from a copy in the scratchpad."""
        is_stored = isinstance(self.tensor, Storage) and not isinstance(self.tensor, placeholder)
        return is_stored and not self.indexing and not self.placement.codes

    def as_row(self) -> Stored:
        """The row of its window, as a stretch of the whole."""
        place = [span.start for span in self.window]
        start, flat = (
            int(np.ravel_multi_index(place, self.placement.aligned_shape)),
            math.prod(self.placement.aligned_shape),
        )
        return replace(
            self.seen_as((flat,)), corner=self.corner[-1:], window=(range(start, start + len(self.window[-1])),)
        )

    def seen_as(self, shape: Shape) -> Stored:
        """For a tensor with no padding between its rows."""
        placement = replace(self.placement, shape=shape, row_length=shape[-1], blocks=None, codes=None)
        return replace(self, placement=placement, corner=(0,) * len(shape), window=whole(shape))


@dataclass(frozen=True)
class Source:
    """Something to load boxes from: stored tensors side by side, with `fill` all around."""

    shape: Shape
    dtype: DType
    parts: tuple[Stored, ...]
    fill: int | Source = 0  # one value, or one for each place along the last axis
    flat: bool = False  # one axis, which counts the only part's elements in row-major order
    numbers: tuple[tuple[range, int], ...] = ()  # in place of parts: a number for each stretch of the first axis

    @property
    def ragged(self) -> bool:
        return any(part.ragged for part in self.parts)

    @property
    def stored(self) -> tuple[Stored, ...]:
        return self.parts + (self.fill.parts if isinstance(self.fill, Source) else ())

    def as_row(self) -> Source:
        """For one whose other axes have the size 1. Its parts may be cut from tensors that have more rows."""
        return replace(self, shape=self.shape[-1:], parts=tuple(part.as_row() for part in self.parts))

    @property
    def fills_by_channel(self) -> bool:
        return isinstance(self.fill, Source) and self.fill.shape != (1,)


@dataclass(frozen=True)
class Table:
    """A tensor that a chain reads by index, and its place in the table buffer."""

    source: Source
    address: int

    def overlaps(self, other: Table) -> bool:
        return -self.source.shape[0] < self.address - other.address < other.source.shape[0]


@dataclass(frozen=True)
class Operand:
    source: Source | None  # None for the results of the job's convolution
    indices: tuple[Index, ...]
    dtype: DType

    def moves_with(self, loop: int) -> list[tuple[int, int]]:
        """The axes that a loop moves along, and by how much."""
        return [(axis, by) for axis, index in enumerate(self.indices) for other, by in index.terms if other == loop]


@dataclass(frozen=True)
class SideOperand:
    """One value, or one for each place of the last axis. It lies in a buffer of its own, and takes no cycle to read."""

    leaf: Tensor
    source: Source  # of one axis


@dataclass(frozen=True)
class Convolution:
    operator: conv2d
    input: Source
    filter: Stored  # as (all matrices' filters, rows, columns, channels), or if transposed (matrices, terms, filters)
    is_transposed: bool
    channel_operands: Mapping[str, Source]
    on_load: Job | None  # its first operand is `input`, and it has no result of its own

    @cached_property
    def indices(self) -> tuple[Index, ...]:
        """The input's, over the loops (image, row, column, kernel row, kernel column, channel, group)."""
        return along(0), *self.operator.window.indices(1, 3), Index(((5, 1), (6, self.operator.filter_shape[3])))


@dataclass(frozen=True)
class Sliding:
    """What the window unit needs of a job."""

    window: Window
    padding: int | Source | None  # None if it has none
    filter: Stored | None  # of a depthwise layer


@dataclass(frozen=True, eq=False)
class Job:
    """For each point of `space`: combine operand 0 over `window`, apply the formula, and write to `result`."""

    name: str
    group: Group
    space: Shape
    window: Shape
    combine: str
    operands: tuple[Operand, ...]  # those that pass through the stage buffer
    leaves: tuple[Tensor | Stretches, ...]  # what each operand stands for
    result: Stored
    convolution: Convolution | None
    tables: Mapping[Tensor, Table]
    side: Mapping[str, SideOperand] = field(default_factory=dict, kw_only=True)  # by their buffers' names
    sliding: Sliding | None = field(default=None, kw_only=True)
    binding: Binding | None = field(default=None, kw_only=True)  # on an engine that is already built
    activates: bool = field(
        default=False, kw_only=True
    )  # the chain has the convolution's act_func, not the requantiser

    def with_tables_at(self, address: int) -> Job:
        starts = itertools.accumulate(
            (round_up(each.source.shape[0], 2) for each in self.tables.values()), initial=address
        )
        tables = zip(self.tables.items(), starts, strict=False)
        return replace(self, tables={tensor: replace(table, address=start) for (tensor, table), start in tables})

    @cached_property
    def stored(self) -> tuple[Stored, ...]:
        """All that it loads."""
        sources = [each.source for each in self.operands]
        sources += (*(each.source for each in self.side.values()), *(each.source for each in self.tables.values()))
        layer = self.convolution
        sources += (layer.input, *layer.channel_operands.values()) if layer else ()
        sources += (each.source for each in layer.on_load.operands[1:]) if layer and layer.on_load else ()
        sources += [self.sliding.padding] if self.sliding and isinstance(self.sliding.padding, Source) else []
        filters = (each.filter for each in (layer, self.sliding) if each and each.filter)
        return (*(part for source in sources if source for part in source.stored), *filters)

    @property
    def scalars(self) -> list[Scalars]:
        """Those that move its addresses."""
        return list(dict.fromkeys(each.indexing.scalars for each in (*self.stored, self.result) if each.indexing))

    @property
    def indexed_axis(self) -> int | None:
        """That of its loops on which each place has an address of its own, and so a tile."""
        return self.group.gathering.indexed_axis if isinstance(self.group.gathering, Indexed) else None

    @property
    def ragged_axis(self) -> int | None:
        """That of its loops which counts the tokens of a ragged batch."""
        return 0 if self.result.ragged else self.indexed_axis if isinstance(self.group.result, cache_pool) else None

    def staged_box(self, operand: Operand, tile: Shape) -> Box:
        """The most that a tile needs of an operand in the stage buffer.

        The window unit makes its own padding, and its line buffers keep the rows that a tile shares with the next.
        """
        box = footprint(operand.indices, whole(tile))
        if not self.sliding or operand is not self.operands[0]:
            return box
        window = self.sliding.window
        rows = len(box[1]) if tile[1] >= self.space[1] else tile[1] * window.strides[0]
        return whole((1, min(rows, window.image[0]), min(len(box[2]), window.image[1]), tile[3]))

    @property
    def has_channel_operands(self) -> bool:
        return any(name.startswith("channel_") for name in self.side)

    @property
    def widest_tile(self) -> int:
        """Along the last axis. Rows are not cut for their channel operands, whose buffers can be built to suit."""
        if self.binding:
            return self.binding.widest_tile or self.space[-1]
        return WIDEST_CHANNEL_TILE if self.has_channel_operands and not self.passes else self.space[-1]

    @cached_property
    def keeps_neighbours(self) -> bool:
        """Whether neighbouring results come from neighbouring elements."""
        last = len(self.space) - 1
        in_step = (operand.moves_with(last) in ([], [(len(operand.indices) - 1, 1)]) for operand in self.operands)
        return all(in_step) and not self.reduces_rows

    @cached_property
    def reduces_rows(self) -> bool:
        """Whether the window's innermost loop runs along the first operand's last axis."""
        first, innermost = self.operands[0], len(self.space + self.window) - 1
        return (
            bool(self.window) and self.window[-1] > 1 and first.moves_with(innermost) == [(len(first.indices) - 1, 1)]
        )

    @property
    def kind(self) -> str:
        if self.passes:
            return "row"
        return "dot" if self.convolution else "window" if self.window else "map" if self.group.chain else "copy"

    @property
    def layers(self) -> tuple[conv2d, ...]:
        """What it runs on the array."""
        return (self.convolution.operator,) if self.convolution else ()

    @cached_property
    def passes(self) -> tuple[RowPass, ...]:
        """Those that come before the one that gives results."""
        passes = Passes()
        operands = {name: port(name, *ANYTHING) for name in self.operand_ranges}
        self.result_of(operands, lambda _: port("number", *ANYTHING), passes)
        return passes.described()

    @property
    def gathered_range(self) -> Range:
        """Of the first operand, once its window is combined."""
        first, taps = port("x", self.operands[0].dtype.low, self.operands[0].dtype.high), math.prod(self.window)
        if layer := self.group.depthwise:
            first *= port("w", layer.filter.dtype.low, layer.filter.dtype.high)
        if self.combine.startswith("arg"):
            return 0, taps - 1
        return (taps * first.low, taps * first.high) if self.combine == "sum" else (first.low, first.high)

    @property
    def operand_ranges(self) -> dict[str, Range]:
        """Of the formula's ports. A depthwise layer has a stage of its own before them."""
        ranges, layer = [(operand.dtype.low, operand.dtype.high) for operand in self.operands], self.group.depthwise
        ranges[0] = (layer.dtype.low, layer.dtype.high) if layer else self.gathered_range
        side = {name: (each.source.dtype.low, each.source.dtype.high) for name, each in self.side.items()}
        return {f"operand_{slot}": bounds for slot, bounds in enumerate(ranges)} | side

    @cached_property
    def variant(self) -> object:
        """Jobs of one variant share a circuit."""
        return variant_of(self.formula, self.operand_ranges)[0]

    def requantized(self, operands: Mapping[str, Expr], number: Callable[[int], Expr]) -> Expr:
        """The first operand, as the formula takes it."""
        known = {each.leaf: operands[name] for name, each in self.side.items()}
        layer, total = self.group.depthwise, operands["operand_0"]
        return layer.finish(total, lambda x: number(x) if isinstance(x, int) else known[x]) if layer else total

    def formula(self, operands: Mapping[str, Expr], number: Callable[[int], Expr]) -> Expr:
        passes = Passes()
        return passes.merged(self.result_of(operands, number, passes))

    def result_of(self, operands: Mapping[str, Expr], number: Callable[[int], Expr], passes: Passes) -> Expr:
        known = {leaf: operands[f"operand_{slot}"] for slot, leaf in enumerate(self.leaves)}
        known |= {each.leaf: operands[name] for name, each in self.side.items()}

        def term(x: Tensor | Stretches | Entry | Across | int) -> Expr:
            if isinstance(x, Across):
                return passes.term(x)
            if isinstance(x, Entry):
                return fetch(x.index + number(self.tables[x.table].address), x.table.dtype)
            return number(x) if isinstance(x, int) else known[x]

        if self.activates and (layer := self.group.convolution):
            known[layer] = layer.activate(known[layer], term)
        if gathering := self.group.gathering:
            known[gathering] = gathering.finish(known[gathering], term)
        for operator in self.group.chain:
            known[operator] = operator.result(term)
        return known[self.group.result]


@dataclass(frozen=True, eq=False)
class HostJob:
    name: str
    opcode: int
    operands: tuple[Placement, ...]
    result: Placement
    kind = "host"
    convolution = sliding = None
    layers = stored = ()
