"""The quantizer's steps, in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

import numpy as np

from ..grid import Grid
from ..operators.tensor import Tensor
from .calibrate import calibrate
from .context import Context
from .families import data_tensors, find_families
from .grids import dictated_grid, fitted_grid
from .rules import rule_for
from .stores import Counterpart, Stores


@dataclass(frozen=True)
class Quantized:
    """For each input, output and activation of the float graph: its twin in the integer graph, and its grid."""

    integer: Mapping[Tensor, Tensor]
    grids: Mapping[Tensor, Grid]
    rectified: Set[Tensor]
    """Those whose grid need not hold their negative values, which nothing reads."""
    weights: Mapping[Tensor, Counterpart]
    """Empty without `keep_layout`."""

    def integer_feeds(self, feeds: Mapping[Tensor, np.ndarray]) -> dict[Tensor, np.ndarray]:
        return {self.integer[t]: self.grids[t].to_integers(value, t.dtype) for t, value in feeds.items()}


def quantize_graph(
    outputs: Sequence[Tensor],
    samples: Mapping[Tensor, np.ndarray],
    zero_points: bool = True,
    *,
    input_scales: Mapping[Tensor, float] | None = None,
    headroom: float = 1.0,
    keep_layout: bool = False,
) -> Quantized:
    """Build an integer graph of the types that the float graph declares, and leave the float graph as it is.

    `samples` has real values for each placeholder, joined along the first axis. An input in `input_scales` gets that
    step and no zero point. Activations hold `headroom` times what the samples reach. With `keep_layout`, each weight
    has a counterpart of its own shape, and all else that is stored is a `parameter`.
    """
    tensors = data_tensors(outputs)
    families = find_families(outputs, {tensor: Grid(scale) for tensor, scale in (input_scales or {}).items()})
    statistics = calibrate(outputs, tensors, samples, headroom)
    grids: dict[Tensor, Grid] = {}
    symmetric: set[Tensor] = set()
    dictated: set[Tensor] = set()
    for family in families:
        is_symmetric, grid = family.needs_true_zero or not zero_points, dictated_grid(family, statistics)
        grids.update(dict.fromkeys(family.members, grid or fitted_grid(family, statistics, is_symmetric)))
        symmetric.update(family.members if is_symmetric else ())
        dictated.update(family.members if grid else ())
    family_of = {member: family for family in families for member in family.members}
    context = Context(statistics, grids, family_of, symmetric, dictated, Stores(keep_layout, grids.keys()))
    for tensor in tensors:
        context.integer[tensor] = rule_for(tensor).rewrite(tensor, context)
    rectified = {tensor for family in families for tensor in family.rectified}
    return Quantized(context.integer, grids, rectified, context.stores.counterparts)
