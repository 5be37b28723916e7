"""Which channels may have a scale and a zero point of their own. A channel is a place on a tensor's last axis.

That follows from the graph and its types alone, so retraining leaves the operators as they are.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

import numpy as np

from nngen_like import operators as ops
from nngen_like.core.grid import MOST_CHANNELS, Grid
from nngen_like.operators.movement import Movement
from nngen_like.operators.tensor import Tensor
from nngen_like.quantize.float_model import has_weights, origins
from nngen_like.quantize.rules.context import FINE_BITS
from nngen_like.quantize.rules.functions import has_fixed_grids
from nngen_like.quantize.rules.table import copied_of, data_of, is_weighted_sum, rule_for
from nngen_like.quantize.scale_group import ScaleGroup

Place = tuple[ScaleGroup, Tensor]
"""A tensor on a group's grid: one of its members, or an operand that is converted to it."""


@dataclass(frozen=True)
class Stream:
    """Scale groups whose channels' scales stand in the same proportions, so that their sums need one multiplier a term.

    Channels that have the same label share a scale: they hold each other's values, or an operator reads them alike.
    """

    groups: Sequence[ScaleGroup]
    labels: Mapping[Place, np.ndarray]
    count: int
    sums: Sequence[Tensor]
    has_own_zero_points: bool
    may_leave_out_zero: bool
    """Whether a channel's range need not reach 0, as that of a feature such as an air pressure does not."""


def find_streams(tensors: Sequence[Tensor], groups: Sequence[ScaleGroup], only: Set[Tensor] | None) -> list[Stream]:
    """Of the groups that have more than one scale. With `only`, these tensors are known to need that, and no others."""
    group_of = {member: group for group in groups for member in group.members}
    alike = set(_needing_one_scale(tensors, groups, group_of))
    alike.update((group_of[x], x) for x in tensors if only is not None and x not in only)
    tied = _tied_sums(tensors, group_of, {group for group, _ in alike})
    for op in tensors:
        # A vector of multipliers takes the vector unit a cycle to read, which a type with bits to spare is not worth.
        if only is None and rule_for(op).rescales(op) and op not in tied:
            alike.update((group_of[x], x) for x in (op, *data_of(op)) if _has_bits_to_spare(group_of[x]))

    kin = _components(groups, ((group_of[op], group_of[x]) for op in tied for x in data_of(op)))
    streams = []
    for component in kin:
        sums = [member for group in component for member in group.members if member in tied]
        labels = _labels(component, sums, group_of, alike)
        if (count := max(int(each.max()) for each in labels.values()) + 1) > 1:
            is_free = len(component) == 1 and _may_have_own_zero_points(component[0])
            streams.append(
                Stream(component, labels, count, sums, is_free, is_free and _may_leave_out_zero(component[0]))
            )
    return streams


def _has_bits_to_spare(group: ScaleGroup) -> bool:
    """A depthwise layer may raise a channel that is a thousandth of the loudest, which leaves no type any."""
    is_depthwise = (has_weights(op) and op.is_depthwise for op in group.readers)
    return group.members[0].dtype.width >= FINE_BITS and not any(is_depthwise)


def _needing_one_scale(
    tensors: Sequence[Tensor], groups: Sequence[ScaleGroup], group_of: Mapping[Tensor, ScaleGroup]
) -> Iterator[Place]:
    for group in groups:
        is_fixed = group.kept or group.numbers or isinstance(group.dictate, Grid) or has_fixed_grids(group.dictate)
        for tensor in group.members:
            is_port = isinstance(tensor, ops.placeholder) or tensor in group.outputs
            if is_fixed or (is_port and tensor.shape[-1] > MOST_CHANNELS):
                yield group, tensor
    for op in tensors:
        allowed, copied = rule_for(op).by_channel(op), copied_of(op)
        for tensor in op, *data_of(op):
            if tensor not in allowed:
                yield group_of[tensor], tensor
                yield group_of[op if tensor in copied else tensor], tensor


def _tied_sums(
    tensors: Sequence[Tensor], group_of: Mapping[Tensor, ScaleGroup], restricted: set[ScaleGroup]
) -> set[Tensor]:
    """A tie to a group that needs one scale would take the others' channels from them."""
    sums = [op for op in tensors if rule_for(op).is_plain_sum(op)]
    sums = [op for op in sums if all(x.shape[-1] == op.shape[-1] for x in data_of(op))]
    pairs = [(group_of[op], group_of[x]) for op in sums for x in data_of(op)]
    components = _components(dict.fromkeys(group_of.values()), pairs)
    free = {group for component in components if restricted.isdisjoint(component) for group in component}
    return {op for op in sums if group_of[op] in free}


def _components(groups: Iterable[ScaleGroup], pairs: Iterable[tuple[ScaleGroup, ScaleGroup]]) -> list[list[ScaleGroup]]:
    component_of = {group: [group] for group in groups}
    for a, b in pairs:
        if component_of[a] is not component_of[b]:
            component_of.update(dict.fromkeys(joined := component_of[a] + component_of[b], joined))
    return [component for group, component in component_of.items() if group is component[0]]


def _labels(
    groups: Sequence[ScaleGroup], sums: Sequence[Tensor], group_of: Mapping[Tensor, ScaleGroup], alike: set[Place]
) -> dict[Place, np.ndarray]:
    numbers: dict[Place, np.ndarray] = {}
    count = 0
    for group in groups:
        converted = (x for op in group.members for x in copied_of(op))
        for tensor in dict.fromkeys([*group.members, *converted]):
            numbers[group, tensor] = count + np.arange(tensor.shape[-1]) * ((group, tensor) not in alike)
            count += tensor.shape[-1]
    links = [(numbers[group_of[op], op], numbers[group_of[x], x]) for op in sums for x in data_of(op)]
    for group in groups:
        for op in group.members:
            operands = [numbers[group, x] for x in copied_of(op)]
            if isinstance(op, Movement):
                links.append(_moved(op, numbers[group, op], operands))
            else:
                links += [(numbers[group, op], each) for each in operands]
    roots = smallest_linked(count, links)
    used = np.unique(np.concatenate([roots[each] for each in numbers.values()]))
    return {place: np.searchsorted(used, roots[each]) for place, each in numbers.items()}


def _moved(op: Movement, own: np.ndarray, operands: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of a channel of the result, and a channel from which it takes a value."""
    spread = [np.broadcast_to(each, x.shape) for each, x in zip(operands, copied_of(op), strict=True)]
    sources = origins(op, spread).reshape(-1, len(own))
    is_new = (sources >= 0) & np.concatenate([np.ones((1, len(own)), bool), sources[1:] != sources[:-1]])
    return np.broadcast_to(own, sources.shape)[is_new], sources[is_new]


def smallest_linked(count: int, links: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """For each number, the smallest that a chain of links joins it to. The shorter side of a link repeats."""
    roots = np.arange(count)
    left, right = np.hstack(
        [np.zeros((2, 0), int), *([np.resize(x, max(map(len, pair))) for x in pair] for pair in links)]
    )
    while (roots[left] != roots[right]).any():
        np.minimum.at(roots, np.maximum(roots[left], roots[right]), np.minimum(roots[left], roots[right]))
        while (roots[roots] != roots).any():
            roots = roots[roots]
    return roots


def _may_have_own_zero_points(group: ScaleGroup) -> bool:
    functions = [getattr(member, "act_func", None) or member for member in group.members]
    holds_a_zero = any(isinstance(f, ops.relu | ops.leaky_relu_base | ops.pad | ops.where) for f in functions)
    # The first layer has the longest borders, and they load slower than one number fills them.
    is_padded_input = any(isinstance(x, ops.placeholder) for x in group.sources) and any(map(is_padded, group.readers))
    return not (group.needs_true_zero or holds_a_zero or is_padded_input)


def _may_leave_out_zero(group: ScaleGroup) -> bool:
    """Only at the ports, and not in images: it takes wide offsets in the sums that read it."""
    is_port = group.outputs or any(isinstance(source, ops.placeholder) for source in group.sources)
    is_written_freely = all(isinstance(x, ops.placeholder) or has_weights(x) for x in group.sources)
    is_read_freely = all(has_weights(op) or is_weighted_sum(op) for op in group.readers)
    has_rows = all(len(member.shape) <= 3 for member in group.members) and set(group.sources) <= set(group.members)
    return bool(is_port) and is_written_freely and is_read_freely and has_rows


def is_padded(op: Tensor) -> bool:
    return has_weights(op) and any(op.window.before + op.window.after)
