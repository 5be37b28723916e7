"""The quantizer's steps, in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..grid import Grid
from ..operators.tensor import Tensor
from .calibrate import calibrate
from .context import Context
from .grids import data_tensors, find_families
from .rules import rule_for


@dataclass(frozen=True)
class Quantized:
    """For each input, output and activation of the float graph: its twin in the integer graph, and its grid."""

    integer: Mapping[Tensor, Tensor]
    grids: Mapping[Tensor, Grid]

    def integer_feeds(self, feeds: Mapping[Tensor, np.ndarray]) -> dict[Tensor, np.ndarray]:
        return {self.integer[t]: self.grids[t].to_integers(value, t.dtype) for t, value in feeds.items()}


def quantize_graph(
    outputs: Sequence[Tensor], samples: Mapping[Tensor, np.ndarray], zero_points: bool = True
) -> Quantized:
    """Build an integer graph of the types that the float graph declares, and leave the float graph as it is.

    `samples` has real values for each placeholder, joined along the first axis.
    """
    tensors, families = data_tensors(outputs), find_families(outputs)
    statistics = calibrate(outputs, tensors, samples)
    grids: dict[Tensor, Grid] = {}
    symmetric: set[Tensor] = set()
    for family in families:
        is_symmetric = family.needs_true_zero or not zero_points
        grids.update(dict.fromkeys(family.members, family.grid(statistics, is_symmetric)))
        symmetric.update(family.members if is_symmetric else ())
    context = Context(statistics, grids, symmetric)
    for tensor in tensors:
        context.integer[tensor] = rule_for(tensor).rewrite(tensor, context)
    return Quantized(context.integer, grids)
