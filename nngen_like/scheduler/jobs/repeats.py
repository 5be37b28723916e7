"""Long stretches of jobs that repeat, such as a decoder's layers or a recurrence's steps. Their programs become loops.

A loop adds the same amounts to its addresses in every turn. So tensors that move at different paces from turn to turn
get running addresses of their own, and those that outlast the loop lie side by side.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from nngen_like.operators.cache import cache_pool
from nngen_like.operators.storage import parameter, placeholder
from nngen_like.operators.tensor import Operator, Tensor

from .fusion import Fusion

_LEAST_TURNS, _LONGEST_TURN = 8, 96


class Repeat(NamedTuple):
    jobs: range
    period: int


class Pace(IntEnum):
    PASSING = 0
    WEIGHT = 1
    PARAMETER = 2
    LASTING = 3
    EARLIER = 4


def find_repeats(fusion: Fusion) -> list[Repeat]:
    """No two overlap, and the longest win."""
    known: dict[tuple, int] = {}
    outlines = (tuple((type(op), op.shape, op.dtype) for op in group.members) for group in fusion.groups)
    kinds, found = np.array([known.setdefault(each, len(known)) for each in outlines]), list[Repeat]()
    for period in range(1, min(len(kinds) // _LEAST_TURNS, _LONGEST_TURN) + 1):
        edges = np.flatnonzero(np.diff(kinds[:-period] == kinds[period:], prepend=False, append=False)).reshape(-1, 2)
        found += (
            Repeat(range(a, b + period), period) for a, b in edges.tolist() if b - a >= (_LEAST_TURNS - 1) * period
        )
    repeats: list[Repeat] = []
    for each in sorted(found, key=lambda each: (-len(each.jobs), each.period)):
        if all(each.jobs.stop <= other.jobs.start or other.jobs.stop <= each.jobs.start for other in repeats):
            repeats.append(each)
    return repeats


def lasting(live: Mapping[Tensor, range], repeats: Sequence[Repeat]) -> dict[Tensor, range]:
    """The live ranges of the caches' pools, and of the results that outlast their turns."""
    found: dict[Tensor, range] = {pool: range(len(live)) for pool in live if isinstance(pool, cache_pool)}
    for jobs, period in repeats:
        born = [(t, own) for t, own in live.items() if own.start in jobs and t not in found]
        phases = {own.start % period for _, own in born if len(own) > 2 * period}
        kept = {tensor: own.stop for tensor, own in born if own.start % period in phases}
        found |= dict.fromkeys(kept, range(jobs.start, max([jobs.stop, *kept.values()])))
    return found


def paces(fusion: Fusion, live: Mapping[Tensor, range], repeats: Sequence[Repeat]) -> dict[Tensor, Pace]:
    found: dict[Tensor, Pace] = {}
    for jobs, _ in repeats:
        for tensor in (each for job in jobs for each in fusion.stored_operands(fusion.groups[job])):
            if isinstance(tensor, placeholder) or (tensor in live and live[tensor].start < jobs.start):
                found[tensor] = Pace.EARLIER
            elif not isinstance(tensor, Operator):
                found[tensor] = Pace.PARAMETER if isinstance(tensor, parameter) else Pace.WEIGHT
    return found | dict.fromkeys(lasting(live, repeats), Pace.LASTING)
