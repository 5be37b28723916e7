"""What a rule knows while it turns one float operator into an integer one."""

from __future__ import annotations

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Any

from nngen_like.core.dtypes import DType, int8, int16, int32, int64
from nngen_like.core.grid import Grid
from nngen_like.operators.tensor import Tensor
from nngen_like.quantize.calibration.moments import WindowMoments
from nngen_like.quantize.calibration.statistics import Statistics
from nngen_like.quantize.scale_group import ScaleGroup

from .stores import Stores

# These types size the hardware's multipliers and shifters, so they are no wider than accuracy needs.
MULTIPLIER_TYPE, SHIFT_TYPE = int16, int8

FINE_BITS = 12
"""From this width on, rounding costs far less than a value beyond the range does."""

FACTOR_BITS = 16
"""The most that an operand of a product keeps, so that the product and its multiplier stay within 64 bits."""

INNER_TYPE = DType(18)
"""Of values between the steps of one job. It is as wide as a DSP's narrower operand and a block RAM's word."""

_WIDEST_FILLED = 24


def used_part(dtype: DType) -> DType:
    """NNgen's default type has 32 bits. One so wide keeps most of them as headroom."""
    return DType(dtype.width if dtype.width <= _WIDEST_FILLED else FACTOR_BITS, dtype.signed)


def bias_type_for(product_bits: int) -> DType:
    """At least 16 bits more than a product has."""
    return int32 if product_bits <= 16 else DType(48) if product_bits <= 32 else int64


def has_spare_bits(dtype: DType) -> bool:
    return dtype.width > _WIDEST_FILLED


@dataclass(frozen=True)
class Context:
    """All is keyed by float tensor."""

    statistics: Mapping[Tensor, Statistics]
    moments: Mapping[Tensor, WindowMoments]
    grids: Mapping[Tensor, Grid]
    """Whether a scale or a zero point is an array never depends on the weights."""
    converted: Mapping[tuple[ScaleGroup, Tensor], Grid]
    """The grid to which a group converts an operand that is not one of its members."""
    tied: Set[Tensor]
    """The sums whose terms' scales stand in one ratio to the result's, in every channel."""
    far_zeros: Set[Tensor]
    """Those whose zero point may lie outside their type."""
    group: Mapping[Tensor, ScaleGroup]
    """Tensors of one group share a type, and a grid for their common channels, whatever the weights are."""
    symmetric: Set[Tensor]
    """Those whose zero point is 0, whatever the weights are."""
    dictated: Set[Tensor]
    """Those whose grid was not fitted to their range, and which may use any part of their type."""
    masks: Set[Tensor]
    """And lengths."""
    stores: Stores
    integer: dict[Tensor, Tensor] = field(default_factory=dict)
    unrolled: dict[Tensor, Any] = field(default_factory=dict)
    """The steps of each recurrent layer, by its weights."""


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
