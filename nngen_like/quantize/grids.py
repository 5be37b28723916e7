"""Choose each family's scale and zero point."""

from __future__ import annotations

from collections.abc import Mapping

from ..grid import Grid
from ..operators import conv2d, leaky_relu_base
from ..operators.tensor import Tensor
from .calibrate import Statistics
from .context import used_part
from .families import Family
from .float_model import leak
from .functions import activation_grids


def dictated_grid(family: Family, statistics: Mapping[Tensor, Statistics]) -> Grid | None:
    if isinstance(family.dictate, conv2d):
        grids = activation_grids(family.dictate, statistics[family.dictate])
        return grids and grids[1]
    return family.dictate if isinstance(family.dictate, Grid) else None


def fitted_grid(family: Family, statistics: Mapping[Tensor, Statistics], symmetric: bool) -> Grid:
    """The finest grid that holds zero and all that calibration saw."""
    last, dtype = family.members[-1], used_part(family.members[-1].dtype)
    lows = (0.0 if source in family.rectified else _lowest(source, statistics[source]) for source in family.sources)
    low = min([0.0, *family.numbers, *lows])
    high = max([0.0, *family.numbers, *(statistics[source].high for source in family.sources)])
    if low == high:
        high = 1.0
    if not symmetric:
        scale = (high - low) / (dtype.high - dtype.low)
        return Grid(scale, dtype.low - round(low / scale))
    if low < 0 and not dtype.signed:
        raise last.refusal(f"it has negative values, which {last.dtype} cannot hold; give it a signed dtype")
    return Grid(max(high / dtype.high, low / dtype.low if dtype.signed else 0))


def _lowest(source: Tensor, seen: Statistics) -> float:
    if isinstance(source, conv2d) and isinstance(source.act_func, leaky_relu_base) and source.act_func.slope > 0:
        return seen.low / leak(source.act_func)  # it saturates before it leaks
    return seen.low
