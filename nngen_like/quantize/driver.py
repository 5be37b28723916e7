"""The quantizer's steps, in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from ..grid import Grid
from ..operators import placeholder
from ..operators.prequantized import stepped_variable
from ..operators.tensor import Tensor
from .bounds import certain_ranges
from .calibrate import calibrate, varying
from .context import Context
from .equalise import channel_gains, find_streams
from .families import data_tensors, find_families
from .float_model import has_weights
from .grids import dictated_grid, fitted_grid
from .masks import masks_and_lengths
from .ranges import Range, may_clip, useful_range
from .residuals import find_partners
from .rules import rule_for
from .stores import Counterpart, Stores


@dataclass(frozen=True)
class Quantized:
    """For each input, output and activation of the float graph: its twin in the integer graph, and its grid."""

    integer: Mapping[Tensor, Tensor]
    grids: Mapping[Tensor, Grid]
    gains: Mapping[Tensor, np.ndarray]
    """Where a grid holds each channel times a gain. Never so for an input or an output."""
    useful: Mapping[Tensor, Range]
    """Beyond this range, a tensor's value makes no difference to its readers."""
    kept: Set[Tensor]
    """Those whose grid came with the model."""
    weights: Mapping[Tensor, Counterpart]
    """Empty without `keep_layout`."""

    def to_integers(self, tensor: Tensor, reals: np.ndarray) -> np.ndarray:
        return self.grids[tensor].to_integers(reals * self.gains.get(tensor, 1), tensor.dtype)

    def to_reals(self, tensor: Tensor, integers: np.ndarray) -> np.ndarray:
        return self.grids[tensor].to_reals(integers) / self.gains.get(tensor, 1)

    def integer_feeds(self, feeds: Mapping[Tensor, np.ndarray]) -> dict[Tensor, np.ndarray]:
        return {self.integer[tensor]: self.to_integers(tensor, value) for tensor, value in feeds.items()}


def needs_calibration(outputs: Sequence[Tensor]) -> bool:
    """False where the graph brings all its scales and integer weights, so that samples change nothing."""
    tensors = data_tensors(outputs)
    fed = varying(tensors, {tensor for tensor in tensors if isinstance(tensor, placeholder)})
    families = find_families(outputs, {})
    fed -= certain_ranges(tensors, families).keys()
    unscaled = (family for family in families if not family.kept and family.dictate != Grid(1.0))
    return any(not fed.isdisjoint(family.sources) for family in unscaled) or any(
        has_weights(op) and not isinstance(op.filter, stepped_variable) for op in tensors
    )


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
    has a counterpart of its own shape, all else that is stored is a `parameter`, and no channel has a gain.
    """
    tensors = data_tensors(outputs)
    families = find_families(outputs, {tensor: Grid(scale) for tensor, scale in (input_scales or {}).items()})
    family_of = {member: family for family in families for member in family.members}
    rectified = {tensor for family in families for tensor in family.rectified}
    streams = [] if keep_layout else find_streams(tensors, outputs)
    by_channel = {tensor for stream in streams for tensor in stream}
    counted = {source for family in families if may_clip(family) and not family.kept for source in family.sources}
    partners = find_partners(families)
    statistics, moments = calibrate(outputs, tensors, samples, headroom, by_channel, counted, partners)

    for tensor, (low, high) in certain_ranges(tensors, families).items():
        statistics[tensor] = replace(statistics[tensor], lows=np.array([low]), highs=np.array([high]))

    gains: dict[Tensor, np.ndarray] = {}
    for stream in streams:
        sources = (tensor for tensor in stream if tensor in family_of[tensor].sources)
        gains.update(dict.fromkeys(stream, channel_gains(sources, rectified, statistics)))
    statistics |= {tensor: statistics[tensor].times(gain) for tensor, gain in gains.items()}

    grids: dict[Tensor, Grid] = {}
    useful: dict[Tensor, Range] = {}
    symmetric: set[Tensor] = set()
    dictated: set[Tensor] = set()
    for family in families:
        is_symmetric, grid = family.needs_true_zero or not zero_points, dictated_grid(family, statistics)
        low, high = useful_range(family, statistics)
        chosen = family.kept or grid or fitted_grid(family, statistics, is_symmetric, (low, high))
        grids.update(dict.fromkeys(family.members, chosen))
        if (first := family.members[0]) in partners:
            low = chosen.scale * (first.dtype.low - chosen.zero_point)
        useful.update({member: (max(low, 0) if member in rectified else low, high) for member in family.members})
        symmetric.update(family.members if is_symmetric else ())
        dictated.update(family.members if grid and not family.kept else ())

    stores = Stores(keep_layout, grids.keys())
    context = Context(
        statistics, moments, grids, gains, family_of, symmetric, dictated, masks_and_lengths(outputs), stores
    )
    for tensor in tqdm(tensors, "rounding weights", unit="layer", delay=2, leave=False, disable=None):
        context.integer[tensor] = rule_for(tensor).rewrite(tensor, context)
    kept = {tensor for tensor in tensors if family_of[tensor].kept}
    return Quantized(context.integer, grids, gains, useful, kept, stores.counterparts)
