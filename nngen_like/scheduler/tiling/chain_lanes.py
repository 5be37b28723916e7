"""A chain that does little of the work, or that waits for the array anyway, need not be built in every lane."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from nngen_like.core.bits import ceil_div
from nngen_like.scheduler.jobs.attention_job import AttentionJob
from nngen_like.scheduler.jobs.job import Job
from nngen_like.scheduler.jobs.shared_formula import SharedFormula, lane_cost

from .geometry import Geometry
from .rough_model import array_cycles

# With no scratchpad, a vector unit of up to so many lanes has all chains in all of them, unless they dominate.
_WIDEST_WHOLE = 16
_LUTS_FOR_A_MULTIPLIER, _OTHER_LUTS, _LUTS_FOR_A_LANE = 25, 8000, 1000
# A per cent of the area is worth this much of a per cent of the cycles, and more as the chains crowd out the array.
_PRICE_OF_AREA, _HIGHEST_PRICE = 0.1, 0.3
_FEWEST_LANES = 4


def with_lane_limits(jobs: Sequence[Job], geometry: Geometry) -> Geometry:
    """A job stands in `jobs` once for each that is like it."""
    counts, variants = Counter(jobs), defaultdict(list)
    on_array = {job: sum(array_cycles(layer, geometry) for layer in job.layers) for job in counts}
    for job in counts:
        variants[job.variant].append(job)

    def cycles(own: Sequence[Job], lanes: int) -> int:
        return sum(counts[job] * max(on_array[job], _steps(job, min(lanes, geometry.chain_lanes(job)))) for job in own)

    area = _LUTS_FOR_A_MULTIPLIER * geometry.multipliers + _OTHER_LUTS + _LUTS_FOR_A_LANE * geometry.vector_lanes
    costs_of_lane = _lane_costs(variants)
    chains = sum(costs_of_lane.values()) * geometry.vector_lanes
    if geometry.vector_lanes <= _WIDEST_WHOLE and not geometry.scratchpad and chains < area:
        return geometry
    cycles_for_a_lut = (
        min(_PRICE_OF_AREA + chains / (area + chains), _HIGHEST_PRICE)
        * cycles(list(counts), geometry.vector_lanes)
        / area
    )
    limits = []
    for variant, own in variants.items():
        if not any(_keeps_all_lanes(job, geometry) for job in own):
            price, most = cycles_for_a_lut * costs_of_lane[variant], geometry.vector_lanes
            options = [most >> n for n in range(most.bit_length()) if most >> n >= min(_FEWEST_LANES, most // 4)]
            costs = {lanes: cycles(own, lanes) + price * lanes for lanes in options}
            limits.append((variant, min(costs, key=costs.__getitem__)))
    return replace(geometry, lane_limits=tuple(each for each in limits if each[1] < geometry.vector_lanes))


def _keeps_all_lanes(job: Job, geometry: Geometry) -> bool:
    """The window unit gives whole vectors, and the sequencer cuts a ragged row of scores in whole vectors.

    A design with a scratchpad is one for a board, and is to be fast: its array would wait for the passes over rows.
    """
    is_ragged = isinstance(job, AttentionJob) and job.operator.ragged is not None and not job.scalars
    return job.sliding is not None or is_ragged or bool(job.passes and geometry.scratchpad)


def _lane_costs(variants: Mapping[object, Sequence[Job]]) -> dict[object, float]:
    """What each adds to a lane that has those with more results, since variants share what they begin with."""
    order = sorted(variants, key=lambda variant: -sum(math.prod(job.space) for job in variants[variant]))
    formula = SharedFormula("chain")
    for job in (job for variant in order for job in variants[variant]):
        formula.add(job, job.formula, job.operand_ranges)
    circuits = formula.variants()
    totals = [0, *(lane_cost(*circuits[: count + 1]) for count in range(len(circuits)))]
    return {variant: max(after - before, 0) for variant, (before, after) in zip(order, pairwise(totals), strict=True)}


def _steps(job: Job, lanes: int) -> int:
    if isinstance(job, AttentionJob):
        sizes = job.operator.sizes
        return math.prod(job.space[:-1]) * (2 * ceil_div(sizes.keys, lanes) + ceil_div(sizes.value_size, lanes))
    reads = (1 if job.sliding else math.prod(job.window)) + len(job.operands) - 1 + len(job.passes)
    return math.prod(job.space[:-1]) * ceil_div(job.space[-1], lanes) * reads
