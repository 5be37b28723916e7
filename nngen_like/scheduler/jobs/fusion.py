"""Groups operators so that each group makes one pass over memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace

from nngen_like.operators import slice_
from nngen_like.operators.attention import scaled_dot_product_attention
from nngen_like.operators.convolution import conv2d
from nngen_like.operators.elementwise import Elementwise
from nngen_like.operators.filled import full_imm
from nngen_like.operators.gather import Gathering
from nngen_like.operators.graph import consumers
from nngen_like.operators.indexed import take_rows
from nngen_like.operators.matrix import matmul
from nngen_like.operators.movement import concat, reshape, transpose
from nngen_like.operators.pooling import Pool
from nngen_like.operators.ragged import ragged
from nngen_like.operators.tensor import Operator, Tensor

_DEEPEST_ADDRESSING = 64
_MOST_LOAD_OPERANDS, _LONGEST_LOAD_CHAIN = 4, 4
_MOST_REPEATS = 15
_LARGEST_FUSED_POOL = 16  # a tile must hold at least one whole window of the convolution's results


@dataclass(frozen=True)
class Group:
    """on_load -> convolution -> gathering or depthwise -> chain. Any may be absent, as all are for attention.

    Only `result` is stored.
    """

    result: Operator
    convolution: conv2d | None = None
    gathering: Gathering | None = None
    chain: tuple[Elementwise, ...] = ()
    on_load: tuple[Elementwise, ...] = ()  # a chain that the loader applies to the convolution's input
    depthwise: conv2d | None = None
    slides: bool = False  # whether the gathering or the depthwise layer runs on the window unit

    @property
    def head(self) -> Operator | None:
        """What feeds the chain on chip."""
        return self.gathering or self.depthwise or self.convolution

    @property
    def members(self) -> list[Operator]:
        members = *self.on_load, self.convolution, self.gathering, self.depthwise, *self.chain
        return [op for op in members if op is not None] or [self.result]


@dataclass(frozen=True)
class Fusion:
    groups: tuple[Group, ...]
    views: dict[Tensor, Tensor]  # results that are another tensor's bytes, and that tensor
    addressed: frozenset[Tensor]  # concatenations and slices that their readers assemble while loading
    transposed: frozenset[Tensor]  # batches of matrices that their readers transpose while loading
    chosen: frozenset[Tensor]  # those whose readers load each matrix from where its index says

    def stored_operands(self, group: Group) -> list[Tensor]:
        """The tensors whose memory a group reads."""
        members = group.members
        outside = (arg for op in members for arg in op.args if arg not in members or _indexes(op, arg))
        return [owner for arg in outside for owner in self._owners(arg)]

    def _owners(self, tensor: Tensor) -> list[Tensor]:
        found, stack = {tensor: None}, [tensor]
        while stack:
            if self._rides_on_loads(top := stack.pop()):
                stack += [arg for arg in top.args if arg not in found]
                found |= dict.fromkeys(top.args)
        return [self.views.get(each, each) for each in found if not self._rides_on_loads(each)]

    def _rides_on_loads(self, tensor: Tensor) -> bool:
        return tensor in self.addressed or tensor in self.transposed or tensor in self.chosen


def fuse(
    tensors: Sequence[Tensor],
    outputs: Sequence[Tensor],
    row_length: Callable[[Tensor], int],
    unfused: Set[Tensor],
    tiled: Set[Tensor],
    sliding: Set[Tensor],
    chains_loads: bool,
) -> Fusion:
    """The results of the `unfused` operators are stored. Those that are `tiled` by the user ride on no load."""
    readers = consumers(tensors)
    views = _views(tensors, outputs, row_length)
    stored = {*outputs, *unfused}
    addressed = _addressed([tensor for tensor in tensors if tensor not in stored and tensor not in tiled], readers)
    transposed = frozenset(t for t in tensors if t not in stored and _loads_transpose(t, readers[t], addressed))
    takes = (t for t in tensors if isinstance(t, take_rows) and t not in stored and len(t.shape) == 3)
    chosen: frozenset[Tensor] = frozenset(t for t in takes if _are_only_filters(t, readers[t]))
    inlined = (t for t in tensors if _is_number(t) and t not in stored and all(_streams(r, t) for r in readers[t]))
    taken: set[Tensor] = {*views, *addressed, *transposed, *chosen, *inlined}

    def private(tensor: Tensor, members: Sequence[Tensor]) -> bool:
        free = tensor.output_chainable and tensor not in taken and tensor not in stored
        return free and all(reader in members and not _indexes(reader, tensor) for reader in readers[tensor])

    groups = []
    for tensor in reversed(tensors):
        if isinstance(tensor, Operator) and tensor not in taken:
            groups.append(_group(tensor, private, sliding))
            taken.update(member for member in groups[-1].members if not _is_number(member))
    if chains_loads and not any(isinstance(tensor, scaled_dot_product_attention | ragged) for tensor in tensors):
        groups = _with_load_chains(groups, readers, {*stored, *tiled})
    return Fusion(tuple(reversed(groups)), views, addressed, transposed, chosen)


def _with_load_chains(
    groups: Sequence[Group], readers: Mapping[Tensor, Sequence[Tensor]], kept: Set[Tensor]
) -> list[Group]:
    """A chain that no job before it takes in, such as a dense block's BatchNorm and ReLU, joins the layer behind it.

    Attention writes the input buffer too, at a moment that a longer load could not keep clear of.
    """
    chains: dict[Tensor, Group] = {}
    on_array = {group.convolution for group in groups}
    for group in groups:
        layers = readers[group.result] if kept.isdisjoint(group.chain) else []
        if len(layers) == 1 and isinstance(layers[0], conv2d) and layers[0] in on_array and _suits_the_loader(group):
            is_only_input = layers[0].input is group.result and layers[0].args.count(group.result) == 1
            if is_only_input and layers[0].input_shape == group.result.shape:
                chains[layers[0]] = group
    riding = {group.result for group in chains.values()}
    others = (group for group in groups if group.result not in riding)
    return [
        replace(each, on_load=chains[each.convolution].chain) if each.convolution in chains else each for each in others
    ]


def _suits_the_loader(group: Group) -> bool:
    """It has one image of its own type, and a few operands with a value for each channel."""
    if group.head or not group.chain or any(op.tables or op.row_length for op in group.chain):
        return False
    leaves = {arg for op in group.chain for arg in op.streamed if arg not in group.chain}
    images = [(leaf.shape, leaf.dtype) for leaf in leaves if leaf.length > leaf.shape[-1]]
    is_short = len(leaves) <= 1 + _MOST_LOAD_OPERANDS and len(group.chain) <= _LONGEST_LOAD_CHAIN
    return is_short and group.result.output_chainable and images == [(group.result.shape, group.result.dtype)]


def _is_number(tensor: Tensor) -> bool:
    """An immediate joins every chain that reads it."""
    return isinstance(tensor, full_imm) and tensor.output_chainable


def _indexes(reader: Tensor, tensor: Tensor) -> bool:
    return isinstance(reader, Elementwise) and tensor in reader.tables


def _streams(reader: Tensor, tensor: Tensor) -> bool:
    return isinstance(reader, Elementwise) and tensor not in reader.tables


def _views(
    tensors: Sequence[Tensor], outputs: Sequence[Tensor], row_length: Callable[[Tensor], int]
) -> dict[Tensor, Tensor]:
    """An output can be a view only of a temporary, which then moves into the output's memory."""
    views: dict[Tensor, Tensor] = {}
    pinned = {tensor for tensor in tensors if tensor in outputs or not isinstance(tensor, Operator)}
    for tensor in tensors:
        if (
            not isinstance(tensor, reshape)
            or replace(tensor.dtype, signed=tensor.source.dtype.signed) != tensor.source.dtype
        ):
            continue
        mine, theirs = ((t.shape[-1], row_length(t)) for t in (tensor, tensor.source))
        owner = views.get(tensor.source, tensor.source)
        same_bytes = mine == theirs or (mine[0] == mine[1] and theirs[0] == theirs[1])
        if same_bytes and not (tensor in outputs and owner in pinned):
            views[tensor] = owner
            if tensor in outputs:
                pinned.add(owner)
    return views


def _addressed(tensors: Sequence[Tensor], readers: Mapping[Tensor, Sequence[Tensor]]) -> frozenset[Tensor]:
    """Long chains of them, as in a dense block, nest. Those that would nest too deep get a job."""
    depths: dict[Tensor, int] = {}
    for tensor in tensors:
        joins = isinstance(tensor, concat) and not tensor.stretches
        cuts = isinstance(tensor, slice_) and all(span.step == 1 for span in tensor.spans)
        if (joins or cuts) and tensor.dtype == tensor.args[0].dtype:
            depth = 1 + max(depths.get(arg, 0) for arg in tensor.args)
            if depth <= _DEEPEST_ADDRESSING and all(_loads_boxes(reader, tensor) for reader in readers[tensor]):
                depths[tensor] = depth
    return frozenset(depths)


def _loads_boxes(reader: Tensor, tensor: Tensor) -> bool:
    is_only_first = reader.args[0] is tensor and reader.args.count(tensor) == 1
    if isinstance(reader, conv2d):
        return is_only_first and reader.input_shape == as_image(tensor.shape)
    if isinstance(reader, Gathering):
        return isinstance(reader, concat) or (is_only_first and not isinstance(reader, reshape | take_rows))
    return _streams(reader, tensor)


def as_image(values: tuple[int, ...], filler: int = 1) -> tuple[int, ...]:
    """A shape, or a place in it, as a matmul's rows are seen: with four axes."""
    return (*values[:-1], *[filler] * (4 - len(values)), values[-1])


def _loads_transpose(tensor: Tensor, readers: Sequence[Tensor], addressed: Set[Tensor]) -> bool:
    """A lone matrix is read for every band, so it pays to transpose it once."""
    rank = len(tensor.shape)
    swaps = isinstance(tensor, transpose) and rank > 2 and tensor.axes == (*range(rank - 2), rank - 1, rank - 2)
    is_plain = swaps and tensor.args[0] not in addressed and tensor.dtype == tensor.args[0].dtype
    return is_plain and _are_only_filters(tensor, readers)


def _are_only_filters(tensor: Tensor, readers: Sequence[Tensor]) -> bool:
    return all(isinstance(op, matmul) and op.filter is tensor and op.args.count(tensor) == 1 for op in readers)


def _group(result: Operator, private: Callable[[Tensor, Sequence[Tensor]], bool], sliding: Set[Tensor]) -> Group:
    chain = _chain(result, private)
    head: Tensor | None = result
    if any(operator.row_length for operator in chain):
        head = None
    elif chain:
        leaves = (arg for op in chain for arg in op.streamed if _can_feed_chain(arg, result) and private(arg, chain))
        head = max(leaves, key=lambda leaf: leaf.serial, default=None)
    if not isinstance(head, Gathering) and head not in sliding:
        return Group(result, head if isinstance(head, conv2d) else None, None, chain)
    assert head is not None
    source, feeding = head.args[0], None
    if isinstance(source, conv2d) and source not in sliding and private(source, [head]) and _is_one_image(source):
        feeding = source if head.args.count(source) == 1 and (head in sliding or _tiles_the_image(head)) else None
    gathering, depthwise = (head if isinstance(head, Gathering) else None), (head if isinstance(head, conv2d) else None)
    return Group(result, feeding, gathering, chain, depthwise=depthwise, slides=head in sliding)


def _chain(result: Operator, private: Callable[[Tensor, Sequence[Tensor]], bool]) -> tuple[Elementwise, ...]:
    if not isinstance(result, Elementwise):
        return ()

    def reaches(operator: Elementwise) -> list[Tensor]:
        """What comes before a row operator would be read and computed again in each of its passes."""
        return [arg for arg in operator.streamed if _is_number(arg) or not operator.row_length]

    def fits(operator: Elementwise) -> bool:
        if operator.length * _MOST_REPEATS < result.length:  # it would be computed again for each pixel
            return False
        return not operator.row_length or (operator.shape == result.shape and not any(op.row_length for op in chain))

    chain, candidates = [result], set(reaches(result))
    while candidates:  # latest first, so that a diamond's sides join before its top is judged
        latest = max(candidates, key=lambda tensor: tensor.serial)
        candidates.remove(latest)
        if isinstance(latest, Elementwise) and (_is_number(latest) or (private(latest, chain) and fits(latest))):
            chain.append(latest)
            candidates.update(reaches(latest))
    return tuple(reversed(chain))


def _can_feed_chain(tensor: Tensor, result: Tensor) -> bool:
    if isinstance(tensor, conv2d):
        pixels, padded = tensor.shape[:-1], (*tensor.shape[:-1], 1, 1, 1)  # each of its axes must be one of the image's
        return tensor.shape == result.shape and len(pixels) <= 3 and padded[:3] == tensor.image_shape[:3]
    return isinstance(tensor, Gathering) and tensor.shape == result.shape


def _is_one_image(convolution: conv2d) -> bool:
    return convolution.shape == convolution.image_shape and max(convolution.filter_batch) == 1


def _tiles_the_image(pool: Tensor) -> bool:
    if not isinstance(pool, Pool):
        return False
    window = pool.window
    disjoint = window.size == window.span == window.strides and window.before == window.after == (0, 0)
    return disjoint and math.prod(window.size) <= _LARGEST_FUSED_POOL
