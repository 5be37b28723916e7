"""Choose each family's scale and zero point."""

from __future__ import annotations

from collections.abc import Mapping

from ..grid import Grid
from ..operators import conv2d
from ..operators.rows import Normalization
from ..operators.tensor import Tensor
from .calibrate import Statistics
from .context import used_part
from .families import Family
from .functions import activation_grids
from .norms import finest_input_step
from .ranges import Range, least_error_range, may_clip, seen_range


def dictated_grid(family: Family, statistics: Mapping[Tensor, Statistics]) -> Grid | None:
    if isinstance(family.dictate, conv2d):
        grids = activation_grids(family.dictate, statistics[family.dictate])
        return grids and grids[1]
    return family.dictate if isinstance(family.dictate, Grid) else None


def fitted_grid(family: Family, statistics: Mapping[Tensor, Statistics], symmetric: bool, useful: Range) -> Grid:
    """The finest grid that holds zero, and what is worth holding of all that calibration saw."""
    last, dtype = family.members[-1], used_part(family.members[-1].dtype)
    low, high = seen_range(family, statistics, symmetric)
    if low < 0 and symmetric and not dtype.signed:
        raise last.refusal(f"it has negative values, which {last.dtype} cannot hold; give it a signed dtype")
    if may_clip(family):
        low, high = least_error_range(family, statistics, symmetric)
    low, high = min(max(low, useful[0]), 0), max(min(high, useful[1]), 0)
    if low == high:
        high = 1.0
    finest = max((finest_input_step(op) for op in family.readers if isinstance(op, Normalization)), default=0.0)
    if symmetric:
        return Grid(float(max(high / dtype.high, low / dtype.low if dtype.signed else 0, finest)))
    scale = max(float(high - low) / (dtype.high - dtype.low), finest)
    return Grid(scale, dtype.low - round(low / scale))
