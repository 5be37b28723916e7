"""Gives blocks of bytes their addresses, so that those which are in use together do not overlap."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from nngen_like.operators.tensor import Tensor

from .fusion import Fusion

_LONG_LIFE = 32  # jobs


class Slot(NamedTuple):
    """A tensor's place in the scratchpad. A rolling buffer holds only its latest `size` bytes, a power of two."""

    address: int
    size: int
    rolls: bool = False


def live_ranges(fusion: Fusion) -> dict[Tensor, range]:
    """For each job's result, the jobs from that one to its last reader."""
    last = {tensor: index for index, group in enumerate(fusion.groups) for tensor in fusion.stored_operands(group)}
    return {group.result: range(index, last.get(group.result, index) + 1) for index, group in enumerate(fusion.groups)}


def widened(live: range, cascades: Sequence[range]) -> range:
    """A cascade's jobs take turns, so what one of them uses is in use during all. `cascades` has each job's."""
    return range(cascades[live.start].start, cascades[live[-1]].stop)


class Space:
    def __init__(self, capacity: float = math.inf) -> None:
        self._capacity = capacity
        self._taken: dict[int, list[tuple[int, int]]] = defaultdict(list)  # by job
        self._lasting: dict[range, list[tuple[int, int]]] = defaultdict(list)  # a recurrence may keep thousands
        self.size = 0

    def take(self, size: int, jobs: range) -> int | None:
        """The lowest address that is free during these jobs, if there is one."""
        among = jobs if len(jobs) <= len(self._taken) else [job for job in self._taken if job in jobs]
        lists = [self._taken[job] for job in among if job in self._taken]
        lists += (spans for own, spans in self._lasting.items() if own.start < jobs.stop and jobs.start < own.stop)
        address = 0
        for start, stop in sorted({span for each in lists for span in each}):
            if address + size <= start:
                break
            address = max(address, stop)
        if address + size > self._capacity:
            return None
        self.hold(Slot(address, size), jobs)
        return address

    def hold(self, slot: Slot, jobs: range) -> None:
        start, stop = slot.address, slot.address + slot.size
        for spans in [self._lasting[jobs]] if len(jobs) > _LONG_LIFE else map(self._taken.__getitem__, jobs):
            spans.append((spans.pop()[0] if spans and spans[-1][1] == start else start, stop))
        self.size = max(self.size, stop)
