"""Lowers each fused group to a loop nest over its operands."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ..bits import next_power_of_two, signed_bits
from ..dtypes import DType
from ..formula import Expr, fetch
from ..operators.convolution import conv2d
from ..operators.gather import Gather, Index, along, identity
from ..operators.host import extern
from ..operators.movement import concat, reshape
from ..operators.tensor import Entry, Shape, Stretches, Tensor
from ..placement import Placement
from .fusion import Fusion, Group
from .layout import Layout
from .shared_formula import Range


@dataclass(frozen=True)
class Stored:
    """A tensor in memory, seen in some shape. It begins at `corner` of the source that it is part of."""

    placement: Placement
    region: int
    region_address: int
    corner: Shape


@dataclass(frozen=True)
class Source:
    """Something to load boxes from: stored tensors side by side, with `fill` all around."""

    shape: Shape
    dtype: DType
    parts: tuple[Stored, ...]
    fill: int | Source = 0
    flat: bool = False  # one axis, which counts the only part's elements in row-major order
    numbers: tuple[tuple[range, int], ...] = ()  # in place of parts: a number for each stretch of the first axis


@dataclass(frozen=True)
class Table:
    """A tensor that a chain reads by index, and its place in the table buffer."""

    source: Source
    address: int


@dataclass(frozen=True)
class Operand:
    source: Source | None  # None for the results of the job's convolution
    indices: tuple[Index, ...]
    dtype: DType

    @property
    def is_scalar(self) -> bool:
        return not any(index.terms for index in self.indices)

    def moves_with(self, loop: int) -> list[tuple[int, int]]:
        """The axes that a loop moves along, and by how much."""
        return [(axis, by) for axis, index in enumerate(self.indices) for other, by in index.terms if other == loop]


@dataclass(frozen=True)
class Convolution:
    operator: conv2d
    input: Source
    filter: Stored
    channel_operands: Mapping[str, Source]

    @cached_property
    def indices(self) -> tuple[Index, ...]:
        """The input's, over the loops (image, row, column, kernel row, kernel column, channel, group)."""
        return along(0), *self.operator.window.indices(1, 3), Index(((5, 1), (6, self.operator.filter_shape[3])))


@dataclass(frozen=True)
class Job:
    """For each point of `space`: combine operand 0 over `window`, apply the formula, and write to `result`."""

    name: str
    group: Group
    space: Shape
    window: Shape
    combine: str
    operands: tuple[Operand, ...]  # scalars come last
    leaves: tuple[Tensor | Stretches, ...]  # what each operand stands for
    result: Stored
    convolution: Convolution | None
    tables: Mapping[Tensor, Table]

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
        return "dot" if self.convolution else "window" if self.window else "map" if self.group.chain else "copy"

    @property
    def operand_ranges(self) -> dict[str, Range]:
        ranges = [(operand.dtype.low, operand.dtype.high) for operand in self.operands]
        taps = math.prod(self.window)
        if self.combine == "sum":
            ranges[0] = taps * ranges[0][0], taps * ranges[0][1]
        elif self.combine.startswith("arg"):
            ranges[0] = 0, taps - 1
        return {f"operand_{slot}": bounds for slot, bounds in enumerate(ranges)}

    def formula(self, operands: Mapping[str, Expr], number: Callable[[int], Expr]) -> Expr:
        known = {leaf: operands[f"operand_{slot}"] for slot, leaf in enumerate(self.leaves)}

        def term(x: Tensor | Stretches | Entry | int) -> Expr:
            if isinstance(x, Entry):
                return fetch(x.index + number(self.tables[x.table].address), x.table.dtype)
            return number(x) if isinstance(x, int) else known[x]

        if gathering := self.group.gathering:
            known[gathering] = gathering.finish(known[gathering], term)
        for operator in self.group.chain:
            known[operator] = operator.result(term)
        return known[self.group.result]


@dataclass(frozen=True)
class HostJob:
    name: str
    opcode: int
    operands: tuple[Placement, ...]
    result: Placement
    kind = "host"
    convolution = None


class JobBuilder:
    def __init__(self, fusion: Fusion, layout: Layout) -> None:
        self._fusion, self._layout = fusion, layout
        # Jobs take the halves of the table buffer in turn, so that tables load while others are in use.
        sizes = [sum(table.length for table in _tables(group)) for group in fusion.groups]
        self._table_half, self._table_start = next_power_of_two(max(sizes)), 0

    def lower(self, group: Group) -> Job | HostJob:
        if isinstance(group.result, extern):
            placements = self._layout.placements
            result, values = placements[group.result], tuple(placements[arg] for arg in group.result.args)
            return HostJob(result.name, group.result.opcode, values, result)
        gather, head = self._gather(group), group.head
        result_axes = gather.result or identity(gather.space).indices
        others = (arg for op in group.chain for arg in op.streamed if arg not in group.members)
        sources: dict[Tensor | Stretches, Source] = {leaf: self._source(leaf) for leaf in others}
        sources |= {each: _numbers(each) for each in (group.gathering.stretches if group.gathering else ())}
        if head is None and not sources:  # a chain of numbers alone: the vector unit still needs something to walk
            nothing = Stretches((1,), (0,), 0)
            sources[nothing] = _numbers(nothing)
        leaves = sorted(sources, key=lambda leaf: math.prod(sources[leaf].shape) == 1)
        operands = [Operand(s, _broadcast(s.shape, result_axes), s.dtype) for s in map(sources.__getitem__, leaves)]
        if head is not None:
            leaves.insert(0, head)
            operands.insert(0, self._head_operand(group, gather))
        return Job(
            " + ".join(self._layout.placements[operator].name for operator in group.members),
            group,
            gather.space,
            gather.window,
            gather.combine,
            tuple(operands),
            tuple(leaves),
            self._stored(group.result, gather.space),
            self._convolution(group.convolution) if group.convolution else None,
            self._placed_tables(group),
        )

    def _placed_tables(self, group: Group) -> dict[Tensor, Table]:
        placed, address = {}, self._table_start
        for table in _tables(group):
            placed[table] = Table(self._source(table), address)
            address += table.length
        if placed:
            self._table_start ^= self._table_half
        return placed

    def _fill(self, value: Tensor | int) -> Source | int:
        return value if isinstance(value, int) else self._source(value, (1,))

    def _gather(self, group: Group) -> Gather:
        if group.gathering:
            return group.gathering.gather()
        if group.convolution:
            gather = identity(group.convolution.image_shape)
            return replace(gather, result=(along(0), along(3))) if len(group.convolution.shape) == 2 else gather
        return identity(group.result.shape)

    def _head_operand(self, group: Group, gather: Gather) -> Operand:
        if group.convolution:
            return Operand(None, gather.indices, group.convolution.dtype)
        operator = group.gathering
        assert operator is not None
        if isinstance(operator, concat):
            source = self._joined(operator)
        elif isinstance(operator, reshape):
            rows = self._stored(operator.source, (math.prod(operator.source.shape[:-1]), operator.source.shape[-1]))
            source = Source((operator.length,), operator.source.dtype, (rows,), flat=True)
        else:
            source = replace(self._source(operator.source), fill=self._fill(gather.fill))
        return Operand(source, gather.indices, source.dtype)

    def _convolution(self, operator: conv2d) -> Convolution:
        return Convolution(
            operator,
            replace(self._source(operator.input, operator.input_shape), fill=self._fill(operator.pad_value)),
            self._stored(operator.filter, operator.filter_shape),
            {name: self._source(tensor) for name, tensor in operator.channel_tensors().items()},
        )

    def _source(self, tensor: Tensor, shape: Shape | None = None) -> Source:
        if isinstance(tensor, concat) and tensor in self._fusion.joined:
            return self._joined(tensor)
        shape = shape or tensor.shape
        return Source(shape, tensor.dtype, (self._stored(tensor, shape),))

    def _joined(self, operator: concat) -> Source:
        parts, corner = [], [0] * len(operator.shape)
        for value in operator.values:
            parts.append(replace(self._stored(value, value.shape), corner=tuple(corner)))
            corner[operator.axis] += value.shape[operator.axis]
        types = {value.dtype for value in operator.values}
        bounds = [end for dtype in types for end in (dtype.low, dtype.high)]
        return Source(operator.shape, types.pop() if len(types) == 1 else _holding(bounds), tuple(parts))

    def _stored(self, tensor: Tensor, shape: Shape) -> Stored:
        region = self._layout.region_of[tensor]
        placement = replace(self._layout.placements[tensor], shape=shape)
        return Stored(placement, region, self._layout.regions[region].address, (0,) * len(shape))


def _tables(group: Group) -> list[Tensor]:
    return list(dict.fromkeys(table for op in group.chain for table in op.tables))


def _holding(values: Sequence[int]) -> DType:
    return DType(signed_bits(min(values), max(values)))


def _numbers(stretches: Stretches) -> Source:
    spans = itertools.starmap(range, itertools.pairwise([0, *itertools.accumulate(stretches.sizes)]))
    shape = (sum(stretches.sizes), *(1,) * stretches.later_axes)
    return Source(shape, _holding(stretches.numbers), (), numbers=tuple(zip(spans, stretches.numbers, strict=True)))


def _broadcast(shape: Shape, result_axes: tuple[Index, ...]) -> tuple[Index, ...]:
    axes = result_axes[len(result_axes) - len(shape) :]
    return tuple(index if size > 1 else Index() for size, index in zip(shape, axes, strict=True))
