"""Lowers each fused group to a loop nest over its operands."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from ..dtypes import DType
from ..formula import Expr
from ..operators.convolution import conv2d
from ..operators.gather import Gather, Index, along, identity
from ..operators.movement import concat, reshape
from ..operators.tensor import Shape, Tensor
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
        """The input's, over the loops (image, row, column, kernel row, kernel column, channel)."""
        window = self.operator.window
        rows, columns = (Index(((1 + i, window.strides[i]), (3 + i, 1)), -window.before[i]) for i in (0, 1))
        return along(0), rows, columns, along(5)


@dataclass(frozen=True)
class Job:
    """For each point of `space`: combine operand 0 over `window`, apply the formula, and write to `result`."""

    name: str
    group: Group
    space: Shape
    window: Shape
    combine: str
    operands: tuple[Operand, ...]  # scalars come last
    leaves: tuple[Tensor, ...]  # the tensor that each operand stands for
    result: Stored
    convolution: Convolution | None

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

        def term(x: Tensor | int) -> Expr:
            return known[x] if isinstance(x, Tensor) else number(x)

        if gathering := self.group.gathering:
            known[gathering] = gathering.finish(known[gathering], term)
        for operator in self.group.chain:
            known[operator] = operator.result(term)
        return known[self.group.result]


class JobBuilder:
    def __init__(self, fusion: Fusion, layout: Layout) -> None:
        self._fusion, self._layout = fusion, layout

    def lower(self, group: Group) -> Job:
        gather, head = self._gather(group), group.head
        result_axes = gather.result or identity(gather.space).indices
        others = [arg for op in group.chain for arg in op.args if arg not in group.members]
        leaves = sorted(dict.fromkeys(others), key=lambda tensor: tensor.length == 1)
        operands = [Operand(self._source(leaf), _broadcast(leaf.shape, result_axes), leaf.dtype) for leaf in leaves]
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
        )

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
            source = replace(self._source(operator.source), fill=gather.fill)
        return Operand(source, gather.indices, source.dtype)

    def _convolution(self, operator: conv2d) -> Convolution:
        fill = operator.pad_value if isinstance(operator.pad_value, int) else self._source(operator.pad_value, (1,))
        return Convolution(
            operator,
            replace(self._source(operator.input, operator.input_shape), fill=fill),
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
        return Source(operator.shape, operator.source.dtype, tuple(parts))

    def _stored(self, tensor: Tensor, shape: Shape) -> Stored:
        region = self._layout.region_of[tensor]
        placement = replace(self._layout.placements[tensor], shape=shape)
        return Stored(placement, region, self._layout.regions[region].address, (0,) * len(shape))


def _broadcast(shape: Shape, result_axes: tuple[Index, ...]) -> tuple[Index, ...]:
    axes = result_axes[len(result_axes) - len(shape) :]
    return tuple(index if size > 1 else Index() for size, index in zip(shape, axes, strict=True))
