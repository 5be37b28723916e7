"""Dependencies between commands, found from the memory that each reads and writes.

Commands are recorded in an order that would be right if they ran one by one. Each then waits only for earlier
commands that touch the same addresses, so the units overlap as far as they safely can, and cannot deadlock.
"""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Container, Iterable
from typing import NamedTuple


class Span(NamedTuple):
    memory: str
    start: int
    stop: int


class _Stamps:
    """For each address, the latest command that touched it. Numbers only grow."""

    def __init__(self) -> None:
        self._starts, self._numbers = [0], [0]

    def latest(self, span: Span) -> int:
        first, stop = bisect.bisect_right(self._starts, span.start) - 1, bisect.bisect_left(self._starts, span.stop)
        return max(self._numbers[first:stop])

    def stamp(self, span: Span, number: int) -> None:
        first, stop = bisect.bisect_left(self._starts, span.start), bisect.bisect_right(self._starts, span.stop)
        self._numbers[first:stop] = [number, self._numbers[stop - 1]]
        self._starts[first:stop] = [span.start, span.stop]


class Hazards:
    def __init__(self) -> None:
        self.counts: dict[str, int] = defaultdict(int)
        self._reads: dict[str, dict[str, _Stamps]] = defaultdict(lambda: defaultdict(_Stamps))
        self._writes: dict[str, dict[str, _Stamps]] = defaultdict(lambda: defaultdict(_Stamps))
        self._waits: dict[str, dict[str, int]] = defaultdict(dict)
        self._before_turn: dict[str, int] = {}
        self._least_waits: dict[str, int] = {}

    def begin_turn(self) -> None:
        """A loop's commands wait for all but the last turn, or each ring would change their waits as it wraps."""
        self._least_waits, self._before_turn = self._before_turn, dict(self.counts)

    def record(
        self, event: str, reads: Iterable[Span], writes: Iterable[Span], apart: Container[str] = ()
    ) -> dict[str, int]:
        """Add a command whose end counts as `event`. Gives the count of each other event that it must wait for.

        The commands of the events in `apart` have RAMs of their own, at the same addresses.
        """
        reads, writes = list(reads), list(writes)
        waits = self._waits[event]
        for spans, earlier in (reads + writes, self._writes), (writes, self._reads):
            for span in spans:
                for other, stamps in earlier[span.memory].items():
                    if other != event and other not in apart:
                        waits[other] = max(waits.get(other, 0), stamps.latest(span), self._least_waits.get(other, 0))
        self.counts[event] += 1
        for spans, touched in (reads, self._reads), (writes, self._writes):
            for span in spans:
                touched[span.memory][event].stamp(span, self.counts[event])
        return dict(waits)
