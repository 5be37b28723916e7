"""Chooses which results stay in the scratchpad, whole or in rolling buffers, so that few bytes go through memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

from nngen_like.core.bits import next_power_of_two, round_up
from nngen_like.hardware.engine import MOST_BANKS
from nngen_like.operators.cache import cache_pool
from nngen_like.operators.tensor import Tensor

from .cascades import Cascade, cascade_of, reaches, works_by_rows
from .fusion import Fusion
from .job import HostJob, Job
from .live_ranges import Slot, Space, widened
from .memory_map import MemoryMap

_LONGEST_CASCADE = 8
# A stripe of a job costs as much as moving this many bus words, and this share of the weights that it loads again.
_STRIPE_WORDS, _RELOADED_SHARE = 32, 0.25
_USABLE_SHARES = 1, 0.8  # of the scratchpad that cascades count on; gaps between tensors may take the rest


@dataclass(frozen=True)
class Residence:
    cascades: tuple[Cascade, ...]  # all jobs, in order
    live: Mapping[Tensor, range]
    slots: Mapping[Tensor, Slot]


class _Block(NamedTuple):
    tensor: Tensor | None  # None keeps room for a cascade's weights
    jobs: range
    size: int
    saved: float  # bytes of traffic
    rolls: bool = False


_ORDERS: tuple[Callable[[_Block], tuple], ...] = (
    lambda block: (-block.size,),
    lambda block: (-block.saved / block.size / len(block.jobs), -block.size),
    lambda block: (not block.rolls, len(block.jobs) > 2, -block.size),
)


def movable(fusion: Fusion, outputs: Sequence[Tensor], jobs: Sequence[Job | HostJob]) -> set[Tensor]:
    """The results that the host never sees, and that no later run needs."""
    calls = [group for group, job in zip(fusion.groups, jobs, strict=True) if isinstance(job, HostJob)]
    seen = [*outputs, *(tensor for group in calls for tensor in (group.result, *group.result.args))]
    results: set[Tensor] = {group.result for group in fusion.groups if not isinstance(group.result, cache_pool)}
    if any(isinstance(group.result, cache_pool) for group in fusion.groups):
        # A run ends with its last write to memory, and a decoder may skip its last job.
        seen.append(fusion.groups[-2].result)
    return results - {fusion.views.get(tensor, tensor) for tensor in seen}


class Planner:
    def __init__(
        self,
        jobs: Sequence[Job | HostJob],
        fusion: Fusion,
        layout: MemoryMap,
        live: Mapping[Tensor, range],
        free: Set[Tensor],
        word: int,
    ) -> None:
        """`free` are the results that may stay on chip, and `word` is the bytes in a bus word."""
        self._jobs, self._live, self._results = jobs, live, [group.result for group in fusion.groups]
        self._sizes: dict[Tensor, int] = {
            tensor: layout.placements[tensor].size for tensor in self._results if tensor in free
        }
        self._uses = [Counter({group.result, *fusion.stored_operands(group)}) for group in fusion.groups]
        self._all_uses = Counter(tensor for each in self._uses for tensor in each)
        weights = ({part.tensor: part.placement.size for part in job.stored if part.is_weight} for job in jobs)
        self._weights = [sum(round_up(size, word) for size in each.values()) for each in weights]
        self._stripe_bytes, self._least_ring = _STRIPE_WORDS * word, MOST_BANKS * word
        self._alive: list[list[Tensor]] = [[] for _ in jobs]
        for tensor in self._sizes:
            for job in live[tensor]:
                self._alive[job].append(tensor)

    def within(self, capacity: int) -> Residence:
        traffic, best = self._placed(self._alone(), capacity)
        if traffic:
            others = (self._placed(self._cascades(int(capacity * share)), capacity) for share in _USABLE_SHARES)
            _, best = min((traffic, best), *others, key=lambda each: each[0])
        return best

    def _alone(self) -> list[Cascade]:
        return [Cascade(range(job, job + 1)) for job in range(len(self._jobs))]

    def _placed(self, cascades: Sequence[Cascade], capacity: int) -> tuple[float, Residence]:
        """The best of a few orders, with the traffic that it leaves."""
        blocks, outcomes = list(self._blocks(cascades)), []
        for order in _ORDERS:
            space, slots, traffic = Space(capacity), {}, sum(map(self._overhead, cascades))
            for block in sorted(blocks, key=order):
                if (address := space.take(block.size, block.jobs)) is None:
                    traffic += block.saved
                elif block.tensor is not None:
                    slots[block.tensor] = Slot(address, block.size, block.rolls)
            outcomes.append((traffic, slots))
            if not traffic:
                break
        traffic, slots = min(outcomes, key=lambda each: each[0])
        of_job = [cascade.jobs for cascade in cascades for _ in cascade.jobs]
        live = {tensor: widened(jobs, of_job) for tensor, jobs in self._live.items()}
        return traffic, Residence(tuple(cascades), live, slots)

    def _blocks(self, cascades: Sequence[Cascade]) -> Iterator[_Block]:
        of_job = [cascade.jobs for cascade in cascades for _ in cascade.jobs]
        rings = {tensor: size for cascade in cascades for tensor, size in self._rings(cascade).items()}
        for tensor, size in self._sizes.items():
            jobs = widened(self._live[tensor], of_job)
            yield _Block(tensor, jobs, rings.get(tensor, size), size * self._all_uses[tensor], tensor in rings)
        for cascade in cascades:
            if cascade.rounds and (weights := sum(self._weights[job] for job in cascade.jobs)):
                yield _Block(None, cascade.jobs, weights, weights * len(cascade.rounds))

    def _rings(self, cascade: Cascade) -> dict[Tensor, int]:
        """The rolling buffers that are smaller than their tensors."""
        inner = (t for t in cascade.live_rows if t in self._sizes and self._live[t].stop <= cascade.jobs.stop)
        rows = {tensor: cascade.live_rows[tensor] * self._sizes[tensor] // tensor.shape[1] for tensor in inner}
        sizes = {tensor: max(next_power_of_two(size), self._least_ring) for tensor, size in rows.items()}
        return {tensor: size for tensor, size in sizes.items() if size < self._sizes[tensor]}

    def _overhead(self, cascade: Cascade) -> float:
        return sum(
            self._stripe_bytes + _RELOADED_SHARE * self._weights[job] for each in cascade.rounds for job, _ in each
        )

    def _spilled(self, cascade: Cascade, capacity: int) -> float:
        """Roughly the traffic during a cascade, if it had the scratchpad to itself."""
        rings, uses = self._rings(cascade), sum((self._uses[job] for job in cascade.jobs), Counter[Tensor]())
        room = capacity - sum(self._weights[job] for job in cascade.jobs) * bool(cascade.rounds)
        alive, traffic = dict.fromkeys(tensor for job in cascade.jobs for tensor in self._alive[job]), 0.0
        for tensor in sorted(alive, key=lambda t: (t not in rings, -uses[t], -self._sizes[t])):
            if (size := rings.get(tensor, self._sizes[tensor])) <= room:
                room -= size
            else:
                traffic += self._sizes[tensor] * (uses[tensor] or 0.25)
        return traffic

    def _cascades(self, capacity: int) -> list[Cascade]:
        """The cheapest way to cut the list of jobs."""
        needs = {n: reaches(job) for n, job in enumerate(self._jobs) if isinstance(job, Job) and works_by_rows(job)}
        alone = self._alone()
        spills = [self._spilled(each, capacity) for each in alone]
        best: list[tuple[float, Cascade]] = [(0, Cascade(range(0)))]  # for the first so many jobs, and its last cascade
        for last, lone in enumerate(alone):
            options = [(best[last][0] + spills[last], lone)]
            for first in range(last - 1, max(last - _LONGEST_CASCADE, -1), -1):
                if first not in needs or last not in needs:
                    break
                if not any(spills[first : last + 1]):
                    continue
                height = self._results[last].shape[1]
                while height > 1:
                    height = (height + 1) // 2
                    cascade = cascade_of(range(first, last + 1), self._results, needs, height)
                    fixed, spilled = best[first][0] + self._overhead(cascade), self._spilled(cascade, capacity)
                    options.append((fixed + spilled, cascade))
                    if not spilled or fixed > min(cost for cost, _ in options):
                        break
            best.append(min(options, key=lambda option: option[0]))
        cascades = [best[-1][1]]
        while cascades[-1].jobs.start:
            cascades.append(best[cascades[-1].jobs.start][1])
        return cascades[::-1]
