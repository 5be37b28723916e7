"""Lowers each fused group to a job."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from operator import add

from nngen_like.core.bits import next_power_of_two, round_up, signed_bits
from nngen_like.core.dtypes import DType, uint1
from nngen_like.operators import slice_
from nngen_like.operators.attention import scaled_dot_product_attention
from nngen_like.operators.cache import cache_pool, cached_attention
from nngen_like.operators.convolution import conv2d
from nngen_like.operators.elementwise import Elementwise
from nngen_like.operators.gather import Gather, Index, along, identity
from nngen_like.operators.host import extern
from nngen_like.operators.indexed import Indexed, take_rows
from nngen_like.operators.movement import concat, reshape
from nngen_like.operators.pooling import Pool
from nngen_like.operators.tensor import Shape, Stretches, Tensor
from nngen_like.scheduler.loops import Box, volume, whole

from .attention_job import AttentionJob
from .fusion import Fusion, Group, as_image
from .job import Convolution, HostJob, Indexing, Job, Operand, Scalars, SideOperand, Sliding, Source, Stored, Table
from .memory_map import MemoryMap
from .repeats import Pace


class JobBuilder:
    def __init__(self, fusion: Fusion, layout: MemoryMap, ragged: Set[Tensor], paces: Mapping[Tensor, Pace]) -> None:
        self._fusion, self._layout, self._ragged, self._paces = fusion, layout, ragged, paces
        self._known_parts: dict[Tensor, tuple[Stored, ...]] = {}
        self._turns: Counter[int] = Counter()  # of the jobs whose tables take so many entries

    def lower(self, group: Group, on_load: bool = False) -> Job | HostJob:
        if isinstance(group.result, extern):
            placements = self._layout.placements
            result, values = placements[group.result], tuple(placements[arg] for arg in group.result.args)
            return HostJob(result.name, group.result.opcode, values, result)
        if isinstance(group.result, scaled_dot_product_attention):
            return self._attention(group, group.result)
        gather, head = self._gather(group), group.head
        result_axes = gather.result or identity(gather.space).indices
        others = (arg for op in group.chain for arg in op.streamed if arg not in group.members)
        sources: dict[Tensor | Stretches, Source] = {leaf: self.source(leaf) for leaf in others}
        sources |= {each: _numbers(each) for each in (group.gathering.stretches if group.gathering else ())}
        if head is None and not sources:  # a chain of numbers alone: the vector unit still needs something to walk
            nothing = Stretches((1,), (0,), 0)
            sources[nothing] = _numbers(nothing)
        leaves = sorted(
            sources, key=lambda leaf: (math.prod(sources[leaf].shape[:-1]) == 1, math.prod(sources[leaf].shape) == 1)
        )
        operands = [Operand(s, _broadcast(s.shape, result_axes), s.dtype) for s in map(sources.__getitem__, leaves)]
        if head is not None:
            leaves.insert(0, head)
            operands.insert(0, self._head_operand(group, gather))
        side = {} if on_load else _side_operands(leaves[1:], operands[1:], gather.space)
        streamed = [slot for slot, leaf in enumerate(leaves) if all(leaf is not each.leaf for each in side.values())]
        for role, tensor in group.depthwise.channel_tensors().items() if group.depthwise else ():
            side[f"{_kind(tensor)}_depthwise_{role}"] = SideOperand(tensor, self.source(tensor))
        stored = self._stored(group.result, (*gather.space[:-1], group.result.shape[-1]))
        return Job(
            " + ".join(self._layout.placements[operator].name for operator in group.members),
            group,
            gather.space,
            gather.window,
            gather.combine,
            tuple(operands[slot] for slot in streamed),
            tuple(leaves[slot] for slot in streamed),
            self._indexed(head, head, head.shape) if isinstance(head, cache_pool) else stored,
            self._convolution(group.convolution, group.on_load) if group.convolution else None,
            self._placed_tables(group),
            side=side,
            sliding=self._sliding(group, gather) if group.slides else None,
        )

    def scalars(self, tensor: Tensor, most: int) -> Scalars:
        return Scalars(tensor, self.source(tensor), most)

    def _indexed(self, operator: Indexed, tensor: Tensor, shape: Shape) -> Stored:
        indexing = Indexing(operator.indexed_axis, self.scalars(operator.indices, operator.places - 1))
        return replace(self._stored(tensor, shape), indexing=indexing, ragged=False)

    def _sliding(self, group: Group, gather: Gather) -> Sliding:
        operator, layer = group.head, group.depthwise
        assert isinstance(operator, conv2d | Pool)
        window = operator.window
        padding = self._fill(gather.fill) if any(window.before + window.after) else None
        return Sliding(window, padding, self._stored(layer.filter, layer.filter_shape) if layer else None)

    def _attention(self, group: Group, operator: scaled_dot_product_attention) -> AttentionJob:
        sources = {arg: self.source(arg) for arg in operator.args}
        types = [operator.score_type, *[uint1] * operator.causal]
        for operand, shape in (operator.mask, operator.mask_shape), (operator.bias, operator.bias_shape):
            if operand is not None:
                sources[operand] = self.source(operand, shape)
                types.append(operand.dtype)
        sources |= self._in_pages(operator) if isinstance(operator, cached_attention) else {}
        operands, result = tuple(Operand(None, (), dtype) for dtype in types), self._stored(operator, operator.shape)
        own = operator, operator.products(), sources
        return AttentionJob(
            result.placement.name, group, operator.shape, (), "first", operands, (), result, None, {}, *own
        )

    def _in_pages(self, operator: cached_attention) -> dict[Tensor, Source]:
        """The pools as (heads, pages, tokens, size), and the mask."""
        assert operator.mask is not None
        pages, mask = operator.k.shape[1] // operator.page, self._stored(operator.mask, operator.mask.shape)
        parts = {operator.mask: replace(mask, pace=Pace.EARLIER)}
        for pool in operator.k, operator.v:
            stored = self._stored(pool, (pool.shape[0], pages, operator.page, pool.shape[2]))
            parts[pool] = replace(stored, indexing=Indexing(1, self.scalars(operator.page_table, pages - 1)))
        return {tensor: Source(part.placement.shape, tensor.dtype, (part,)) for tensor, part in parts.items()}

    def _placed_tables(self, group: Group) -> dict[Tensor, Table]:
        """Jobs take two places in turn, so that tables load while others are in use. Small ones keep low addresses."""
        size = next_power_of_two(sum(round_up(table.length, 2) for table in _tables(group)))
        placed, address = {}, self._turns[size] % 2 * size
        self._turns[size] += 1
        for table in _tables(group):
            placed[table] = Table(self.source(table), address)
            address += round_up(table.length, 2)  # they may load in pairs
        return placed

    def _fill(self, value: Tensor | int) -> Source | int:
        return value if isinstance(value, int) else self.source(value, (value.length,))

    def _gather(self, group: Group) -> Gather:
        if group.gathering:
            return group.gathering.gather()
        if layer := group.depthwise:
            indices = along(0), *layer.window.indices(1, 4), along(3)
            return Gather(layer.shape, indices, layer.window.size, "sum", layer.pad_value)
        if group.convolution:
            gather = identity(group.convolution.image_shape)
            return replace(gather, result=(*map(along, range(len(group.convolution.shape) - 1)), along(3)))
        *rows, length = group.result.shape  # a kernel may reduce each row to one result
        return identity((*rows, max([length, *(operator.row_length for operator in group.chain)])))

    def _head_operand(self, group: Group, gather: Gather) -> Operand:
        if group.convolution:
            return Operand(None, gather.indices, group.convolution.dtype)
        operator = group.head
        assert operator is not None
        if isinstance(operator, concat):
            source = self._joined(operator)
        elif isinstance(operator, take_rows):
            table = self._indexed(operator, operator.table, operator.table.shape)
            source = Source(operator.shape, operator.dtype, (replace(table, window=whole(operator.shape)),))
        elif isinstance(operator, reshape):
            rows = self._stored(operator.source, (math.prod(operator.source.shape[:-1]), operator.source.shape[-1]))
            source = Source((operator.length,), operator.source.dtype, (replace(rows, ragged=False),), flat=True)
        else:
            source = replace(self.source(operator.args[0]), fill=0 if group.slides else self._fill(gather.fill))
        return Operand(source, gather.indices, source.dtype)

    def _convolution(self, operator: conv2d, chain: tuple[Elementwise, ...]) -> Convolution:
        on_load = self.lower(Group(chain[-1], chain=chain), on_load=True) if chain else None
        assert not isinstance(on_load, HostJob)
        image = (on_load and on_load.operands[0].source) or self.source(operator.input, operator.input_shape)
        matrices, (filters, *window) = math.prod(operator.filter_batch), operator.filter_shape
        is_transposed = operator.filter in self._fusion.transposed
        if is_transposed:
            weights = self._stored(operator.filter.args[0], (matrices, window[2], filters))
        elif isinstance(chosen := operator.filter, take_rows) and chosen in self._fusion.chosen:
            weights = self._indexed(chosen, chosen.table, (chosen.places, filters, *window))
        else:
            weights = self._stored(operator.filter, (matrices * filters, *window))
        return Convolution(
            operator,
            replace(image, fill=self._fill(operator.pad_value)),
            replace(weights, ragged=False),
            is_transposed,
            {name: self.source(tensor) for name, tensor in operator.channel_tensors().items()},
            on_load,
        )

    def source(self, tensor: Tensor, shape: Shape | None = None) -> Source:
        shape = shape or tensor.shape
        if tensor not in self._fusion.addressed:
            return Source(shape, tensor.dtype, (self._stored(tensor, shape),))
        parts = self._parts(tensor)
        return Source(shape, tensor.dtype, parts if shape == tensor.shape else tuple(map(_as_image, parts)))

    def _joined(self, operator: concat) -> Source:
        types = {value.dtype for value in operator.values}
        bounds = [end for dtype in types for end in (dtype.low, dtype.high)]
        return Source(operator.shape, types.pop() if len(types) == 1 else _holding(bounds), self._parts(operator))

    def _parts(self, operator: Tensor) -> tuple[Stored, ...]:
        """What a concatenation or a slice is made of."""
        if operator in self._known_parts:
            return self._known_parts[operator]
        parts: list[Stored] = []
        if isinstance(operator, slice_):
            parts += filter(None, (_cut(part, operator.spans) for part in self.source(operator.value).parts))
        elif isinstance(operator, concat):
            corner = [0] * len(operator.shape)
            for value in operator.values:
                parts += (replace(p, corner=tuple(map(add, p.corner, corner))) for p in self.source(value).parts)
                corner[operator.axis] += value.shape[operator.axis]
        return self._known_parts.setdefault(operator, tuple(parts))

    def _stored(self, tensor: Tensor, shape: Shape) -> Stored:
        layout, owner = self._layout, self._fusion.views.get(tensor, tensor)
        region, placement = layout.region_of.get(tensor, 0), replace(layout.placements[tensor], shape=shape)
        region, base = (region, layout.regions[region].address) if layout.has_bases else (0, 0)
        where, pace = (region, base, (0,) * len(shape), whole(shape)), self._paces.get(owner, Pace.PASSING)
        return Stored(owner, placement, *where, tensor in self._ragged, layout.slots.get(owner), None, pace)


def _side_operands(
    leaves: Sequence[Tensor | Stretches], operands: Sequence[Operand], space: Shape
) -> dict[str, SideOperand]:
    """Jobs share these buffers: each has one kind of operand, of one width."""
    side, counts = {}, Counter[str]()
    for leaf, operand in zip(leaves, operands, strict=True):
        if isinstance(leaf, Tensor) and (source := operand.source) and not source.ragged:
            is_reused = math.prod(space[:-1]) > 1 or all(part.is_weight for part in source.parts)
            if leaf.length == 1 or (leaf.length == leaf.shape[-1] == space[-1] and is_reused):
                stem = f"{_kind(leaf)}_{source.dtype.stored_width}bit"
                side[f"{stem}_{counts[stem]}"] = SideOperand(leaf, source.as_row())
                counts[stem] += 1
    return side


def _kind(operand: Tensor) -> str:
    return "channel" if operand.length > 1 else "scalar"


def _cut(part: Stored, spans: Box) -> Stored | None:
    """What a slice takes of it, if anything."""
    starts = [max(span.start - at, 0) for span, at in zip(spans, part.corner, strict=True)]
    stops = [max(span.stop - at, 0) for span, at in zip(spans, part.corner, strict=True)]
    window = tuple(own[start:stop] for own, start, stop in zip(part.window, starts, stops, strict=True))
    corner = tuple(max(at - span.start, 0) for span, at in zip(spans, part.corner, strict=True))
    return replace(part, corner=corner, window=window) if volume(window) else None


def _as_image(part: Stored) -> Stored:
    starts, stops = zip(*((span.start, span.stop) for span in part.window), strict=True)
    window = tuple(map(range, as_image(starts, 0), as_image(stops)))
    placement = replace(part.placement, shape=as_image(part.placement.shape))
    return replace(part, placement=placement, corner=as_image(part.corner, 0), window=window)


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
