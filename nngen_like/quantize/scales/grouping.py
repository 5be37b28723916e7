"""Finds a graph's scale groups.

Scale groups, and whether their grids are symmetric, follow from the graph alone and never from a weight, so that
retraining leaves the operators as they are.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from nngen_like.core.grid import Grid
from nngen_like.operators import conv2d, leaky_relu_base, lerp, placeholder, relu, relu6
from nngen_like.operators.graph import consumers, walk
from nngen_like.operators.prequantized import regrid
from nngen_like.operators.tables import Tabulated
from nngen_like.operators.tensor import Tensor
from nngen_like.quantize.calibration.masks import masks_and_lengths
from nngen_like.quantize.float_model import fixed_value
from nngen_like.quantize.rules.context import FACTOR_BITS
from nngen_like.quantize.rules.table import data_of, rule_for
from nngen_like.quantize.scale_group import ScaleGroup


def data_tensors(outputs: Sequence[Tensor]) -> list[Tensor]:
    """The tensors that need a grid, operands first."""
    tensors, needed = walk(outputs), set(outputs)
    for tensor in reversed(tensors):
        if tensor in needed:
            needed.update(data_of(tensor))
    return [tensor for tensor in tensors if tensor in needed]


def find_groups(outputs: Sequence[Tensor], given: Mapping[Tensor, Grid]) -> list[ScaleGroup]:
    tensors, readers = data_tensors(outputs), consumers(walk(outputs))
    group_of: dict[Tensor, ScaleGroup] = {}
    masks = masks_and_lengths(outputs)
    given = {**given, **dict.fromkeys(masks, Grid(1.0))}
    for tensor in tensors:
        _check_type(tensor, tensor in masks)
        group = _join(tensor, group_of, given)
        group_of.update(dict.fromkeys(group.members, group))

    def is_rectified(source: Tensor) -> bool:
        function = source.act_func if isinstance(source, conv2d) and source.act_func else source
        only_relu_reads = source not in outputs and all(isinstance(reader, relu) for reader in readers[source])
        saturates = function is source and rule_for(source).copied is None
        return isinstance(function, relu) or (saturates and only_relu_reads)

    true_zeros = {zero for tensor in tensors for zero in rule_for(tensor).true_zeros(tensor)}
    groups = list(dict.fromkeys(group_of.values()))
    for tensor in tensors:
        copied = (rule_for(tensor).copied or (lambda _: ()))(tensor)
        if rule_for(tensor).makes_values:
            group_of[tensor].readers.append(tensor)
        for operand in data_of(tensor):
            if group_of[operand] is not group_of[tensor] or sum(x is operand for x in copied) < tensor.args.count(
                operand
            ):
                group_of[operand].readers.append(tensor)
    for group in groups:
        group.outputs = [member for member in group.members if member in outputs]
        if group.kept:
            continue
        group.rectified = set(filter(is_rectified, group.sources))
        # A ReLU is free, as saturation, only where nothing in the group is negative. Else it compares with 0.
        has_relu = bool(group.rectified) or any(isinstance(member, relu) for member in group.members)
        may_be_negative = bool(group.numbers) or not group.rectified.issuperset(group.sources)
        group.needs_true_zero = (
            (has_relu and may_be_negative)
            or not true_zeros.isdisjoint(group.members)
            or isinstance(group.dictate, Grid)
            or group.members[0].dtype.width > FACTOR_BITS
        )
        _keep_readers_grid(group)
    return groups


def _keep_readers_grid(group: ScaleGroup) -> None:
    """Where an already quantized model puts all of a group's values on one grid, compute them on it."""
    wanted = {(op.before, op.dtype) if isinstance(op, regrid) else None for op in group.readers}
    if len(wanted) != 1 or (only := wanted.pop()) is None or group.outputs or group.dictate is not None:
        return
    grid, dtype = only
    functions = [getattr(op, "act_func", op) for op in group.members if isinstance(op, conv2d) or rule_for(op).copied]
    has_relu = any(isinstance(function, relu) for function in functions)
    # Saturation may come before a choice among values, but not before arithmetic on them.
    saturates_too_soon = any(isinstance(op, lerp) or rule_for(op).makes_values for op in group.members)
    saturates_too_soon |= group.needs_true_zero and any(isinstance(f, leaky_relu_base) for f in functions)
    is_input = not has_relu and all(isinstance(source, placeholder) for source in group.sources)
    is_free_relu = not group.needs_true_zero and grid.zero_point == dtype.low
    is_held = dtype == group.members[0].dtype or (is_input and dtype.width < group.members[0].dtype.width)
    if not is_held or saturates_too_soon or (has_relu and not is_free_relu and grid.zero_point):
        return
    group.kept, group.needs_true_zero = grid, has_relu and not is_free_relu


def _join(tensor: Tensor, group_of: Mapping[Tensor, ScaleGroup], given: Mapping[Tensor, Grid]) -> ScaleGroup:
    """The tensor's group, which absorbs those of the operands that can share its grid."""
    rule = rule_for(tensor)
    copied = rule.copied(tensor) if rule.copied else ()
    if isinstance(tensor, regrid):
        return ScaleGroup([tensor], [tensor], dictate=tensor.after, kept=tensor.after)
    if isinstance(tensor, placeholder) and tensor.grid:
        return ScaleGroup([tensor], [tensor], dictate=tensor.grid, kept=tensor.grid)
    if not copied or (tensor in given and any(x.dtype != tensor.dtype for x in copied)):  # the latter casts a mask
        dictate = Grid(1.0) if rule.is_whole else tensor if _restricts_grid(tensor) else given.get(tensor)
        return ScaleGroup([tensor], [tensor], dictate=dictate)
    operands = [x for x in copied if isinstance(x, Tensor) and x in data_of(tensor)]
    numbers = [fixed_value(x).item() for x in copied if x not in operands and x != 0]
    agree = not (numbers or rule.makes_values) and len({(group_of[x].dictate, x.dtype) for x in operands}) == 1
    kin = [x for x in operands if x.dtype == tensor.dtype and (agree or group_of[x].dictate is None)]
    if isinstance(tensor, relu | leaky_relu_base):  # these need to choose their zero point
        kin = [x for x in kin if not group_of[x].kept]
    converted = [x for x in operands if x not in kin]
    group = ScaleGroup(sources=[tensor] if converted and isinstance(tensor, relu) else converted, numbers=numbers)
    for relative in dict.fromkeys(group_of[x] for x in kin):
        group.members += relative.members
        group.sources += relative.sources
        group.numbers += relative.numbers
        group.dictate, group.kept = relative.dictate, relative.kept
    group.members.append(tensor)
    group.sources += [tensor] * rule.makes_values
    return group


def _restricts_grid(tensor: Tensor) -> bool:
    return isinstance(tensor, conv2d) and isinstance(tensor.act_func, relu6 | Tabulated)


def _check_type(tensor: Tensor, is_mask: bool) -> None:
    if tensor.dtype.point or not (is_mask or rule_for(tensor).is_whole or 2 <= tensor.dtype.width <= 32):
        raise tensor.refusal(f"the quantizer takes integer types of 2 to 32 bits, not {tensor.dtype}")
