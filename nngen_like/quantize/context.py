"""What a rule knows while it turns one float operator into an integer one."""

from __future__ import annotations

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ..dtypes import DType, int8, int16
from ..grid import Grid
from ..operators.tensor import Tensor
from .calibrate import Statistics
from .moments import WindowMoments
from .stores import Stores

if TYPE_CHECKING:
    from .families import Family

# These types size the hardware's multipliers and shifters, so they are no wider than accuracy needs.
MULTIPLIER_TYPE, SHIFT_TYPE = int16, int8

USED_BITS = 16
"""A wider type keeps its other bits as headroom, so that products and their multipliers stay within 64 bits."""


def used_part(dtype: DType) -> DType:
    return DType(min(dtype.width, USED_BITS), dtype.signed)


@dataclass(frozen=True)
class Context:
    """All is keyed by float tensor."""

    statistics: Mapping[Tensor, Statistics]
    moments: Mapping[Tensor, WindowMoments]
    grids: Mapping[Tensor, Grid]
    gains: Mapping[Tensor, np.ndarray]
    """For each channel of an equalised tensor. Its statistics and its grid include them."""
    family: Mapping[Tensor, Family]
    """Tensors of one family share a type and a grid, whatever the weights are."""
    symmetric: Set[Tensor]
    """Those whose zero point is 0, whatever the weights are."""
    dictated: Set[Tensor]
    """Those whose grid was not fitted to their range, and which may use any part of their type."""
    masks: Set[Tensor]
    """And lengths."""
    stores: Stores
    integer: dict[Tensor, Tensor] = field(default_factory=dict)


def rebuilt(op: Tensor, **changes: Any) -> Tensor:
    return type(op)(**op.arguments() | changes)


def largest_shift(owner: Tensor, ratio: float, dtype: DType, limit: int) -> int:
    """The largest shift up to `limit` for which ratio * 2**shift fits the multiplier's type."""
    if ratio > dtype.high:
        raise owner.refusal(
            f"on the calibration samples its result is so far below one step of its input that a multiplier of {dtype} "
            "cannot rescale it; calibrate on samples like those that the model will see, or widen its scale's dtype"
        )
    return math.floor(math.log2(dtype.high / max(ratio, 2.0**-limit * dtype.high)))
