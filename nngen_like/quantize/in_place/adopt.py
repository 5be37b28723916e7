"""Make the user's own objects the integer graph."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from nngen_like.operators import conv2d
from nngen_like.operators.graph import walk
from nngen_like.operators.storage import Storage, placeholder
from nngen_like.operators.storage_order import storage_order
from nngen_like.operators.tensor import LaneOperator, Operator, Tensor
from nngen_like.quantize import Quantized

_USERS_SETTINGS = "serial", "name", "is_typed", "layout", "perm", "output_chainable"
_ranks = itertools.count()


def adopt(outputs: Sequence[Tensor], quantized: Quantized, input_factors: Mapping[Tensor, float]) -> None:
    twins = {**quantized.integer, **{tensor: weight.integer for tensor, weight in quantized.weights.items()}}
    stored = storage_order(walk(outputs))
    for each in stored:
        if each not in twins:
            raise each.refusal(
                "the quantized graph would have no place for it; a weight must be a variable or a constant, at most "
                "reshaped or transposed, and scaled_add's scales must be Python integers (else use normalize)"
            )
    # Nothing is refused from here on.
    for each in stored:
        each.rank = min(each.rank, next(_ranks))  # new operators must not reorder memory
    exact = {1 / factor: factor for factor in input_factors.values()}  # inverting twice can change the last digit
    factors = {tensor: exact.get(grid.scale, 1 / grid.scale) for tensor, grid in quantized.grids.items()}
    users = {twin: t for t, twin in twins.items() if isinstance(t, Storage) or type(twin) is type(t)}
    all_twins = set(twins.values())
    parts = {tensor: _parts(twin, all_twins) for tensor, twin in twins.items()}
    for tensor, twin in twins.items():
        twin.scale_factor = factors[tensor] if tensor in factors else quantized.weights[tensor].factor
        twin.is_quantized = not isinstance(tensor, placeholder)
        twin.requested_alignment = max(twin.requested_alignment, tensor.requested_alignment)
        for setting in _USERS_SETTINGS:
            setattr(twin, setting, getattr(tensor, setting))
        for index, part in enumerate(parts[tensor]):  # after its operands, and before itself
            part.serial = tensor.serial - 1 + (index + 1) / (len(parts[tensor]) + 1)
        for node in (*parts[tensor], twin):
            _repoint(node, users)
        _take_over(tensor, twin, [part for part in parts[tensor] if isinstance(part, LaneOperator)])


def _parts(twin: Tensor, twins: set[Tensor]) -> list[Operator]:
    """The operators that were made for this twin alone, operands first."""
    found: set[Operator] = set()
    stack = list(twin.args)
    while stack:
        tensor = stack.pop()
        if isinstance(tensor, Operator) and tensor not in twins and tensor not in found:
            found.add(tensor)
            stack.extend(tensor.args)
    return sorted(found, key=lambda tensor: tensor.serial)


def _repoint(node: Tensor, users: Mapping[Tensor, Tensor]) -> None:
    """Make it read the user's objects in place of their twins."""

    def users_own(value: Any) -> Any:
        if isinstance(value, Tensor):
            return users.get(value, value)
        return tuple(map(users_own, value)) if type(value) is tuple else value

    vars(node).update({key: users_own(value) for key, value in vars(node).items()})
    if isinstance(node, conv2d) and node.act_func is not None:
        _repoint(node.act_func, users)


def _take_over(tensor: Tensor, twin: Tensor, parts: Sequence[LaneOperator]) -> None:
    tensor.scale_factor, tensor.is_quantized = twin.scale_factor, twin.is_quantized
    if not isinstance(tensor, Operator):
        if isinstance(tensor, Storage) and isinstance(twin, Storage) and twin.value is not None:
            tensor.value = twin.value
    elif type(twin) is type(tensor):
        vars(tensor).update(vars(twin), parts=tuple(parts))
    else:
        assert isinstance(twin, LaneOperator)
        tensor.replacement, tensor.parts = twin, (*parts, twin)
