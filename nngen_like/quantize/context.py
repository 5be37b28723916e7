"""What a rule knows while it turns one float operator into an integer one."""

from __future__ import annotations

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..dtypes import DType, int8, int16
from ..grid import Grid
from ..operators.storage import parameter, variable
from ..operators.tensor import Tensor
from .calibrate import Statistics

# These types size the hardware's multipliers and shifters, so they are no wider than accuracy needs.
MULTIPLIER_TYPE, SHIFT_TYPE = int16, int8


@dataclass(frozen=True)
class Context:
    """All is keyed by float tensor. `symmetric` holds those whose zero point is 0 whatever the weights are."""

    statistics: Mapping[Tensor, Statistics]
    grids: Mapping[Tensor, Grid]
    symmetric: Set[Tensor]
    integer: dict[Tensor, Tensor] = field(default_factory=dict)


def stored(kind: type[variable], owner: Tensor, role: str, dtype: DType, value: Any) -> variable:
    """A new tensor of whole numbers that belongs to the operator `owner`."""
    tensor = kind(dtype, np.shape(value), None if owner.name is None else f"{owner.name}.{role}")
    tensor.set_value(np.asarray(value).astype(np.int64))
    return tensor


def chosen(owner: Tensor, role: str, dtype: DType, value: Any) -> variable:
    """A number of the quantizer's choosing. It lies in memory, so that new weights never change the Verilog."""
    return stored(parameter, owner, role, dtype, value)


def largest_shift(owner: Tensor, ratio: float, dtype: DType, limit: int) -> int:
    """The largest shift up to `limit` for which ratio * 2**shift fits the multiplier's type."""
    if ratio > dtype.high:
        raise owner.refusal(
            "on the calibration samples its result is far smaller than one step of its input; "
            "calibrate on samples like those that the model will see"
        )
    return math.floor(math.log2(dtype.high / max(ratio, 2.0**-limit * dtype.high)))
