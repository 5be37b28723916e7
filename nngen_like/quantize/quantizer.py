"""The quantizer's steps, in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import cast

import numpy as np
from tqdm import tqdm

from nngen_like.core.grid import Grid
from nngen_like.operators import placeholder
from nngen_like.operators.prequantized import stepped_variable
from nngen_like.operators.tensor import Tensor

from .calibration.calibrate import Calibration, varying, watch
from .calibration.masks import masks_and_lengths
from .float_model import has_weights
from .rules.context import Context
from .rules.stores import Counterpart, Stores
from .rules.table import rule_for
from .scales.bounds import certain_ranges
from .scales.channels import Place, find_streams
from .scales.grids import GridChooser
from .scales.grouping import data_tensors, find_groups
from .scales.ranges import Range, may_clip
from .scales.residuals import find_partners


@dataclass(frozen=True)
class Quantized:
    """For each input, output and activation of the float graph: its twin in the integer graph, and its grid."""

    integer: Mapping[Tensor, Tensor]
    grids: Mapping[Tensor, Grid]
    useful: Mapping[Tensor, Range]
    """Beyond this range, a tensor's value makes no difference to its readers."""
    kept: Set[Tensor]
    """Those whose grid came with the model."""
    weights: Mapping[Tensor, Counterpart]
    """Empty without `keep_layout`."""

    def to_integers(self, tensor: Tensor, reals: np.ndarray) -> np.ndarray:
        return self.grids[tensor].to_integers(reals, self.integer[tensor].dtype)

    def to_reals(self, tensor: Tensor, integers: np.ndarray) -> np.ndarray:
        return self.grids[tensor].to_reals(integers)

    def integer_feeds(self, feeds: Mapping[Tensor, np.ndarray]) -> dict[Tensor, np.ndarray]:
        return {self.integer[tensor]: self.to_integers(tensor, value) for tensor, value in feeds.items()}


def needs_calibration(outputs: Sequence[Tensor]) -> bool:
    """False where the graph brings all its scales and integer weights, so that samples change nothing."""
    tensors = data_tensors(outputs)
    fed = varying(tensors, {tensor for tensor in tensors if isinstance(tensor, placeholder)})
    groups = find_groups(outputs, {})
    fed -= certain_ranges(tensors, groups).keys()
    unscaled = (group for group in groups if not group.kept and group.dictate != Grid(1.0))
    return any(not fed.isdisjoint(group.sources) for group in unscaled) or any(
        has_weights(op) and not isinstance(op.filter, stepped_variable) for op in tensors
    )


def calibrate(
    outputs: Sequence[Tensor], samples: Mapping[Tensor, np.ndarray], by_channel: Set[Tensor] | None = None
) -> Calibration:
    """`samples` has real values for each placeholder, joined along the first axis."""
    tensors, groups = data_tensors(outputs), find_groups(outputs, {})
    counted = {source for group in groups if may_clip(group) and not group.kept for source in group.sources}
    return watch(
        outputs, tensors, samples, set(tensors if by_channel is None else by_channel), counted, find_partners(groups)
    )


def quantize_graph(
    outputs: Sequence[Tensor],
    samples: Mapping[Tensor, np.ndarray] | Calibration,
    zero_points: bool = True,
    *,
    input_scales: Mapping[Tensor, float] | None = None,
    headroom: float = 1.0,
    keep_layout: bool = False,
    by_channel: Set[Tensor] | None = None,
) -> Quantized:
    """Build an integer graph of the types that the float graph declares, and leave the float graph as it is.

    An input in `input_scales` gets that step and no zero point. Activations hold `headroom` times what the samples
    reach. With `keep_layout`, each weight has a counterpart of its own shape, all else that is stored is a
    `parameter`, and each activation has one scale. `by_channel` limits which others may have more.
    """
    by_channel = frozenset() if keep_layout else by_channel
    calibration = samples if isinstance(samples, Calibration) else calibrate(outputs, samples, by_channel)
    tensors, seen = data_tensors(outputs), dict(calibration.statistics)
    groups = find_groups(outputs, {tensor: Grid(scale) for tensor, scale in (input_scales or {}).items()})
    group_of = {member: group for group in groups for member in group.members}
    for tensor, (low, high) in certain_ranges(tensors, groups).items():
        seen[tensor] = seen[tensor].spanning(low, high)

    chooser = GridChooser(calibration, seen, headroom, zero_points)
    streams = [] if by_channel == set() else find_streams(tensors, groups, by_channel)
    by_place: dict[Place, Grid] = {}
    for stream in streams:
        by_place |= chooser.of_stream(stream)
    for group in groups:
        if (group, group.members[0]) not in by_place:
            by_place |= chooser.of_group(group)
    grids = {tensor: by_place[group_of[tensor], tensor] for tensor in tensors}

    useful: dict[Tensor, Range] = {}
    for group in groups:
        low, high = chooser.useful(group)
        if (first := group.members[0]) in calibration.partners:
            low = cast(float, grids[first].to_reals(np.array(first.dtype.low)))  # or one for each channel
        useful |= {each: (np.maximum(low, 0) if each in group.rectified else low, high) for each in group.members}

    context = Context(
        statistics={tensor: chooser.roomy(tensor, group_of[tensor]) for tensor in tensors},
        moments=calibration.moments,
        grids=grids,
        converted=by_place,
        tied={op for stream in streams for op in stream.sums},
        far_zeros={tensor for stream in streams if stream.may_leave_out_zero for _, tensor in stream.labels},
        group=group_of,
        symmetric={tensor for tensor in tensors if chooser.is_symmetric(group_of[tensor])},
        dictated={tensor for tensor in tensors if chooser.dictated(group_of[tensor]) and not group_of[tensor].kept},
        masks=masks_and_lengths(outputs),
        stores=Stores(keep_layout, grids.keys()),
    )
    for tensor in tqdm(tensors, "rounding weights", unit="layer", delay=2, leave=False, disable=None):
        context.integer[tensor] = rule_for(tensor).rewrite(tensor, context)
    kept = {tensor for tensor in tensors if group_of[tensor].kept}
    return Quantized(context.integer, grids, useful, kept, context.stores.counterparts)
