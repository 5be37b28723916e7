"""Give the layers of a float graph the types that the user asks for."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from nngen_like.core.dtypes import DType, int4, int8, int16, int32
from nngen_like.core.errors import InputError
from nngen_like.core.grid import Grid
from nngen_like.operators import conv2d, lerp, scaled_multiply, take_rows, variable
from nngen_like.operators.graph import walk
from nngen_like.operators.prequantized import blocked_variable, regrid, stepped_variable
from nngen_like.operators.recurrent import recurrent
from nngen_like.operators.storage import Storage, placeholder
from nngen_like.operators.tensor import Tensor

from .float_model import fixed_value, has_weights
from .rules.context import INNER_TYPE, bias_type_for
from .rules.table import is_table
from .scale_group import ScaleGroup
from .scales.grouping import data_tensors, find_groups

BLOCK_WEIGHT_TYPE = int8
"""Of a code times its block's scale."""

ELLIPSIS = ".."
"""The report shortens a long name with this, and a name that is copied from there must match."""


class TypeChoice(NamedTuple):
    """`layers` is a name, in which * stands for any text. None is the whole model."""

    layers: str | None
    dtype: DType


class Open(NamedTuple):
    """What the user and the file have left for the quantizer to choose."""

    groups: list[ScaleGroup]
    layers: list[conv2d]


def assign_types(
    outputs: Sequence[Tensor],
    activations: Sequence[TypeChoice] = (),
    weights: Sequence[TypeChoice] = (),
    block: int | None = None,
) -> Open:
    """In place. A named choice beats one for the whole model, and a later one an earlier.

    With `block`, the int4 weights of a matmul get a scale for each block of so many.

    What came already quantized keeps the file's values, and a choice that would change them is refused.
    """
    groups = _assign_activation_types(outputs, activations)
    layers = [op for op in data_tensors(outputs) if has_weights(op)]
    chosen: dict[conv2d, DType] = {}
    for choice in _general_first(weights):
        named = layers if choice.layers is None else _matches(choice.layers, layers, "layer with weights")
        chosen |= {op: choice.dtype for op in named if isinstance(op, conv2d)}
    for op, dtype in chosen.items():
        if isinstance(op.filter, stepped_variable) and not _holds_its_integers(dtype, op.filter):
            raise _already_quantized(op, f"weights do not fit {dtype}, and are")
        op.filter.dtype = op.filter.dtype if isinstance(op.filter, blocked_variable) else dtype
    for choice in (each for each in _general_first(weights) if each.layers is None):
        for tensor in _other_weights(outputs, groups):
            tensor.dtype = choice.dtype
    for op in (op for op in layers if block and op.is_matmul and op.filter.dtype == int4):
        if type(op.filter) is variable:
            op.filter.dtype, op.filter.block = BLOCK_WEIGHT_TYPE, block
    fit_biases(layers)
    return Open(
        [group for group in groups if not _holds_experts(group)],
        [op for op in layers if op not in chosen and not isinstance(op.filter, stepped_variable)],
    )


def take_types(choices: Open, integer_outputs: Sequence[Tensor]) -> Open:
    """Settle all choices as an integer graph of the same model has them. Its tensors bear the float ones' names."""
    named = {tensor.name: tensor.dtype for tensor in walk(integer_outputs) if tensor.name}
    for group in choices.groups:
        group.set_type(next((named[x.name] for x in group.members if x.name in named), group.members[0].dtype))
    for op in choices.layers:
        op.filter.dtype = named.get(f"{op.name}.weight", op.filter.dtype)
    fit_biases(op for group in choices.groups for op in group.readers if isinstance(op, conv2d))
    fit_biases(choices.layers)
    return Open([], [])


_DEPTHWISE_BIAS = DType(24)  # its sums are short, and with this they still fit one DSP's factor


def fit_biases(layers: Iterable[conv2d]) -> None:
    for op in layers:
        if op.bias is not None and has_weights(op):
            dtype = bias_type_for(op.input.dtype.width + op.filter.dtype.width)
            op.bias.dtype = _DEPTHWISE_BIAS if op.is_depthwise and dtype == int32 else dtype


def is_low_bit(outputs: Sequence[Tensor]) -> bool:
    """Whether the graph was trained on its own roundings."""
    return any(isinstance(op, regrid) and op.keeps_ties for op in walk(outputs))


def _assign_activation_types(outputs: Sequence[Tensor], choices: Sequence[TypeChoice]) -> list[ScaleGroup]:
    """Gives the groups that stay open."""
    groups = [group for group in find_groups(outputs, {}) if group.kept or group.dictate != Grid(1.0)]
    from_file = {group: dtype for group in groups if (dtype := _files_type(group))}
    is_exact = is_low_bit(outputs)
    own = {group: _least_type(group, is_exact) for group in groups}
    group_of = {member: group for group in groups for member in group.members}
    results = [t for t in group_of if isinstance(t, placeholder) or not isinstance(t, Storage | regrid)]
    named: dict[ScaleGroup, DType] = {}
    for choice in _general_first(choices):
        if choice.layers is None:  # a step that is wider for a reason of its own stays so
            open_now = (f for f in groups if not _holds_experts(f))
            named = {f: choice.dtype for f in open_now if f in from_file or own[f].width <= choice.dtype.width}
        else:
            named |= {group_of[tensor]: choice.dtype for tensor in _matches(choice.layers, results, "layer or input")}
    for group, dtype in from_file.items():
        if named.get(group, dtype) != dtype:
            tensor = next((each for each in group.members if each.name), group.members[0])
            raise _already_quantized(tensor, f"result is {dtype}, not {named[group]}, as it is")
    for group, dtype in (own | named | from_file).items():
        group.set_type(dtype)
    return [group for group in groups if group not in named and group not in from_file]


def _other_weights(outputs: Sequence[Tensor], groups: Sequence[ScaleGroup]) -> list[Tensor]:
    """Those that are no layer's filter: experts, and the weights of a recurrence's state."""
    recurrences = (op for op in data_tensors(outputs) if isinstance(op, recurrent))
    experts = (member for group in groups if _holds_experts(group) for member in group.members)
    return [*experts, *(each for op in recurrences for each in (op.weights, op.candidate) if each)]


def _holds_experts(group: ScaleGroup) -> bool:
    """They lie on a grid, as data does, but they are weights."""
    filters = (op.filter for op in group.readers if isinstance(op, conv2d))
    is_stored = all(isinstance(source, variable) for source in group.sources)
    return is_stored and any(isinstance(each, take_rows) and each in group.members for each in filters)


def _least_type(group: ScaleGroup, is_exact: bool) -> DType:
    """What only passes from a layer to its activation or gate stays within a job, where more bits cost no memory."""
    dtype, readers = group.members[0].dtype, group.readers
    if is_exact and group.dictate is None and not any(isinstance(op, conv2d) for op in readers):
        return max(dtype, int16, key=lambda each: each.width)  # the file rounds nowhere else
    if group.outputs or group.dictate is not None or any(isinstance(source, Storage) for source in group.sources):
        return dtype
    if any(isinstance(op, recurrent) for op in (*readers, *group.sources)):  # errors would add up over its steps
        return max(dtype, int16, key=lambda each: each.width)
    if all(map(is_table, readers)):
        return max(dtype, INNER_TYPE, key=lambda each: each.width)
    is_gate = all(map(is_table, group.sources)) and all(isinstance(op, scaled_multiply) for op in readers)
    return max(dtype, int16, key=lambda each: each.width) if is_gate else dtype


def _holds_its_integers(dtype: DType, weights: stepped_variable) -> bool:
    if weights.block:
        return dtype in (int4, weights.dtype)
    rows = fixed_value(weights).reshape(len(weights.steps), -1)
    integers = np.rint(rows / np.where(weights.steps > 0, weights.steps, 1)[:, None])
    return bool(dtype.low <= integers.min() and integers.max() <= dtype.high)


def _files_type(group: ScaleGroup) -> DType | None:
    if group.kept:
        return group.members[0].dtype
    types = {op.dtype if isinstance(op, regrid) else None for op in group.readers}
    is_blended = any(isinstance(op, lerp) for op in group.members) and group.dictate is None
    dtype = types.pop() if len(types) == 1 and not (group.outputs or is_blended) else None
    is_input = any(isinstance(source, placeholder) for source in group.sources)
    return int8 if dtype and is_input and dtype.width < int8.width else dtype  # a host stores whole bytes


def _general_first(choices: Sequence[TypeChoice]) -> list[TypeChoice]:
    general = [choice for choice in choices if choice.layers is None]
    return general[-1:] + [choice for choice in choices if choice.layers is not None]


def _matches(pattern: str, tensors: Sequence[Tensor], kind: str) -> list[Tensor]:
    names = list(dict.fromkeys(tensor.name for tensor in tensors if tensor.name is not None))
    expression = re.compile(".*".join(map(re.escape, pattern.replace(ELLIPSIS, "*").split("*"))), re.DOTALL)
    found = {pattern} if pattern in names else set(filter(expression.fullmatch, names))
    if not found:
        near = [name for name in names if pattern in name][:3] or difflib.get_close_matches(pattern, names, 3, 0.3)
        advice = f"did you mean {' or '.join(map(repr, near))}? " if near else ""
        raise InputError(
            f"no {kind} is named {pattern!r}; {advice}The names are in the signal-to-noise table that "
            "'build --layers' prints, and * stands for any text"
        )
    return [tensor for tensor in tensors if tensor.name in found]


def _already_quantized(tensor: Tensor, what: str) -> InputError:
    return tensor.refusal(
        f"its {what} already quantized in the file; name only the layers that are not, or build the float model"
    )
