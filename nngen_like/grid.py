"""What a quantized tensor's integers stand for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .dtypes import DType


@dataclass(frozen=True)
class Grid:
    """real = scale * (integer - zero_point)"""

    scale: float
    zero_point: int = 0

    def to_integers(self, reals: np.ndarray, dtype: DType) -> np.ndarray:
        """The nearest integers that the type holds."""
        steps = np.rint(np.asarray(reals, np.float64) / self.scale) + self.zero_point
        return np.clip(steps, dtype.low, dtype.high).astype(np.int64)

    def to_reals(self, integers: np.ndarray) -> np.ndarray:
        return (integers - self.zero_point) * self.scale


@dataclass(frozen=True)
class OnGrids:
    """A function of real numbers, as a function of the integers that stand for them."""

    function: Callable[..., np.ndarray]
    operands: tuple[Grid, ...]
    result: Grid
    dtype: DType

    def __call__(self, *integers: np.ndarray) -> np.ndarray:
        return self.result.to_integers(self.function(*map(Grid.to_reals, self.operands, integers)), self.dtype)
