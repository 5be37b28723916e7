"""Give the layers of a float graph the types that the user asks for."""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence
from typing import NamedTuple

from ..dtypes import DType, int32, int64
from ..errors import InputError
from ..grid import Grid
from ..operators import conv2d
from ..operators.prequantized import regrid, stepped_variable
from ..operators.storage import Storage, placeholder
from ..operators.tensor import Tensor
from .families import Family, data_tensors, find_families
from .float_model import has_weights

ELLIPSIS = ".."
"""The report shortens a long name with this, and a name that is copied from there must match."""


class TypeChoice(NamedTuple):
    """`layers` is a name, in which * stands for any text. None is the whole model."""

    layers: str | None
    dtype: DType


def assign_types(
    outputs: Sequence[Tensor], activations: Sequence[TypeChoice] = (), weights: Sequence[TypeChoice] = ()
) -> None:
    """In place. A named choice beats one for the whole model, and a later one an earlier.

    What came already quantized keeps the file's types.
    """
    tensors = data_tensors(outputs)
    families = [family for family in find_families(outputs, {}) if family.kept or family.dictate != Grid(1.0)]
    chosen = {family: family.members[0].dtype for family in families}
    from_file = {family: dtype for family in families if (dtype := _files_type(family))}
    family_of = {member: family for family in families for member in family.members}
    results = [t for t in family_of if isinstance(t, placeholder) or not isinstance(t, Storage | regrid)]
    for choice in _general_first(activations):
        if choice.layers is None:  # a step that is wider for a reason of its own stays so
            chosen = {family: max(dtype, choice.dtype, key=lambda t: t.width) for family, dtype in chosen.items()}
            continue
        for tensor in _matches(choice.layers, results, "layer or input"):
            if family_of[tensor] in from_file:
                raise _already_quantized(tensor, "result is")
            chosen[family_of[tensor]] = choice.dtype
    for family, dtype in (chosen | from_file).items():
        for member in family.members:
            member.dtype = dtype

    layers = [op for op in tensors if has_weights(op)]
    for choice in _general_first(weights):
        for op in layers if choice.layers is None else _matches(choice.layers, layers, "layer with weights"):
            assert isinstance(op, conv2d)
            if not isinstance(op.filter, stepped_variable):
                op.filter.dtype = choice.dtype
            elif choice.layers is not None:
                raise _already_quantized(op, "weights are")
    for op in layers:
        if op.bias is not None:
            op.bias.dtype = int32 if op.input.dtype.width + op.filter.dtype.width <= 16 else int64


def _files_type(family: Family) -> DType | None:
    if family.kept:
        return family.members[0].dtype
    types = {op.dtype if isinstance(op, regrid) else None for op in family.readers}
    return types.pop() if len(types) == 1 and not family.is_output else None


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
            "a build prints, and * stands for any text"
        )
    return [tensor for tensor in tensors if tensor.name in found]


def _already_quantized(tensor: Tensor, what: str) -> InputError:
    return tensor.refusal(f"its {what} already quantized in the file; for another type, build the float model")
