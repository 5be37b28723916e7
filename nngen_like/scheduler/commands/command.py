"""One unit's piece of work."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from nngen_like.core.bits import ceil_div
from nngen_like.scheduler.guards import Guards

from .hazards import Span


class Staged(NamedTuple):
    """A part of a command: its fields, and what it reads."""

    fields: dict[str, int]
    reads: list[Span]


class Sample(NamedTuple):
    """One of the two stretches of a long loop that stand for the others, in a schedule that is not listed whole."""

    loop: int
    is_second: bool
    weight: float  # the stretches that it stands for, with itself


class Command(NamedTuple):
    """`cycles` is its work when nothing holds it up. A read or write is `runs` bursts of `beats` bus words."""

    unit: str
    job: int
    cascade: int  # its first job
    fields: Mapping[str, int]
    cycles: int
    runs: int
    beats: int
    lines: float  # the bytes of memory's bandwidth that each burst takes
    sample: Sample | None
    guards: Guards  # outermost first
    tokens: range | None  # those of its outermost loop, where that is ragged
    by_length: Callable[[int], int] | None  # its cycles, where its innermost loop is ragged
    counted: int  # the scalar that is the length of those loops
    instructions: int = 0  # that an engine fetches from memory for it

    @property
    def weight(self) -> float:
        return self.sample.weight if self.sample else 1

    def at(self, counts: Sequence[int]) -> Command:
        """With the work that is left where the first scalars are these."""
        if not self.guards:
            return self
        if any(counts[guard.tested] <= guard.needs for guard in self.guards):
            return self._replace(cycles=0, runs=0)
        length, tokens = counts[self.counted], self.tokens or range(1)
        used, cycles = (
            min(length - tokens.start, len(tokens)),
            self.by_length(length) if self.by_length else self.cycles,
        )
        return self._replace(cycles=ceil_div(cycles * used, len(tokens)), runs=self.runs * used // len(tokens))
