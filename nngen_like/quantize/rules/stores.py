"""The integer graph's stored tensors. Whatever the quantizer chooses lies in memory, not in the Verilog."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nngen_like.core.arrays import without_repeats
from nngen_like.core.dtypes import DType
from nngen_like.operators import reshape, transpose
from nngen_like.operators.storage import Storage, parameter, placeholder, variable
from nngen_like.operators.tensor import Tensor

_LARGE = "weight"  # the role of what may be too large to keep in 64 bits


@dataclass(frozen=True)
class Counterpart:
    """integer = real * factor. The factor is a number, or an array that broadcasts against the tensor."""

    integer: Tensor
    factor: float | np.ndarray


@dataclass(frozen=True)
class Stores:
    """With `keeps_layout`, each weight of the float graph gets a counterpart of its own shape and type.

    That goes to its first reader. A later one needs other steps, and gets a copy.
    """

    keeps_layout: bool
    data: Set[Tensor]  # these lie on grids, so they are no layer's to rescale
    counterparts: dict[Tensor, Counterpart] = field(default_factory=dict)

    def keeps(self, original: Any) -> bool:
        """Whether what is stored for this operand will have its shape."""
        if not self.keeps_layout or not isinstance(original, Tensor):
            return False
        root = _rearrangements(original)[0]
        is_weight = isinstance(root, Storage) and not isinstance(root, placeholder)
        return is_weight and root not in self.data and root not in self.counterparts

    def chosen(
        self, owner: Tensor, role: str, dtype: DType, value: Any, original: Any = None, factor: Any = 1.0
    ) -> Tensor:
        """Whole numbers that belong to the operator `owner`, in the place of its operand `original`."""
        if self.keeps(original):
            return self._counterpart(owner, role, original, value, factor)
        is_weight = role in ("weight", "bias") and not self.keeps_layout
        return _filled(variable if is_weight else parameter, owner, role, dtype, value)

    def _counterpart(self, owner: Tensor, role: str, original: Tensor, value: Any, factor: Any) -> Tensor:
        root, *moves = _rearrangements(original)
        if root.dtype.point:
            raise root.refusal(f"the quantizer takes integer types, not {root.dtype}")
        places = [np.arange(root.length).reshape(root.shape)]
        for move in moves:
            places.append(move.move(places[-1]))
        values, factors = np.empty(root.length), np.empty(root.length)
        values[places[-1]], factors[places[-1]] = value, factor
        integer: Tensor = _filled(variable, owner, role, root.dtype, values.reshape(root.shape))
        for tensor, place in zip([root, *moves], places, strict=True):
            if tensor is not root:
                arguments = {k: integer if isinstance(v, Tensor) else v for k, v in tensor.arguments().items()}
                integer = type(tensor)(**arguments)
            self.counterparts[tensor] = Counterpart(integer, _compact(factors[place]))
        return integer


def _rearrangements(tensor: Tensor) -> list[Any]:
    """The tensor that this one only rearranges, then each step from there."""
    if isinstance(tensor, reshape | transpose) and tensor.dtype == tensor.source.dtype:
        return [*_rearrangements(tensor.source), tensor]
    return [tensor]


def _filled(kind: type[variable], owner: Tensor, role: str, dtype: DType, value: Any) -> variable:
    if not dtype.low <= np.min(value) <= np.max(value) < dtype.high + 1:
        raise owner.refusal(
            f"its {role} would span {np.min(value):.0f}..{np.max(value):.0f}, which {dtype} does not hold; "
            "give it a wider, signed dtype"
        )
    tensor = kind(dtype, np.shape(value), None if owner.name is None else f"{owner.name}.{role}")
    tensor.set_value(np.asarray(value).astype(dtype.compact if role == _LARGE else np.int64))
    return tensor


def _compact(factors: np.ndarray) -> float | np.ndarray:
    """Without the repeats along any axis."""
    factors = without_repeats(factors)
    return factors.item() if factors.size == 1 else factors
