"""Lists commands in an order that would be right if they ran one by one, and finds what each waits for."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

from nngen_like.scheduler.guards import Guard, Guards, implies

from .accesses import Access
from .command import Command, Sample
from .hazards import Hazards, Span
from .rings import Ring

T = TypeVar("T")
_COARSER = 4


class Recorder:
    def __init__(self, whole_batch: int) -> None:
        self.whole_batch = self.sequence = whole_batch
        self.guards: Guards = ()
        self.job = self.cascade = 0
        self.commands: list[Command] = []
        self._hazards = Hazards()
        self.begin_turn = self._hazards.begin_turn
        self._rings: list[Ring] = []
        self._sample: Sample | None = None

    def ring(self, capacity: int, alignment: int) -> Ring:
        self._rings.append(Ring(capacity, alignment))
        return self._rings[-1]

    @contextmanager
    def only_if(self, *guards: Guard) -> Iterator[None]:
        outside = self.guards
        self.guards += tuple(guard for guard in dict.fromkeys(guards) if not implies(outside, (guard,)))
        yield
        self.guards = outside

    def only_beyond(self, scalar: int, needs: int, step: int, most: int) -> AbstractContextManager[None]:
        """Guards that are `step` apart stand behind a few coarse ones, so that a small scalar skips them at once."""
        coarse = itertools.takewhile(lambda n: n <= needs, (step * _COARSER**power for power in itertools.count(1)))
        return self.only_if(*(Guard(scalar, n) for n in (*(n for n in coarse if most - n > _COARSER * step), needs)))

    @contextmanager
    def of_sequence(self, sequence: int) -> Iterator[None]:
        """Within it, the first axis of a ragged tensor counts from that sequence's start, and ends at its length."""
        self.sequence = sequence
        yield
        self.sequence = self.whole_batch

    def steady_state(self, turns: Sequence[T], lead: int, stretch: int, trail: int) -> Iterator[T]:
        """Only the turns that lead in and out of a loop, and two stretches that stand for all between."""
        yield from turns[:lead]
        loop, weight = len(self.commands), (len(turns) - lead - trail) / (2 * stretch)
        before = [ring.handed_out for ring in self._rings]
        for is_second in False, True:
            self._sample = Sample(loop, is_second, weight)
            yield from turns[lead + stretch * is_second :][:stretch]
        self._sample = None
        for ring, earlier in zip(self._rings, before, strict=True):
            ring.handed_out += round((ring.handed_out - earlier) * (weight - 1))
        yield from turns[-trail:]

    def clip(self, level: int, tokens: range | None) -> dict[str, int]:
        """The fields that end a loop over these tokens at the sequence's length. A guard sees to the first."""
        if tokens is None or len(tokens) == 1:
            return {}
        assert implies(self.guards, (Guard(self.sequence, tokens.start),))
        return {"clipped": level + 1, "first_token": tokens.start, "counted": self.sequence}

    @property
    def to_length(self) -> dict[str, int]:
        """The fields that end a row at the sequence's length."""
        return {"to_length": 1, "counted": self.sequence}

    def record(
        self,
        unit: str,
        fields: Mapping[str, int],
        cycles: int,
        tokens: range | None = None,
        access: Access | None = None,
        by_length: Callable[[int], int] | None = None,
    ) -> None:
        runs, beats, lines = (access.runs, access.beats, access.lines) if access else (0, 0, 0)
        when = self._sample, self.guards, tokens, by_length, self.sequence
        self.commands.append(Command(unit, self.job, self.cascade, fields, cycles, runs, beats, lines, *when))

    def count(self, event: str) -> int:
        return self._hazards.counts[event]

    def waits(
        self, event: str, reads: Iterable[Span] = (), writes: Iterable[Span] = (), apart: Container[str] = ()
    ) -> dict[str, int]:
        """The wait fields of the next command, which ends in `event`."""
        return {f"wait_{other}": n for other, n in self._hazards.record(event, reads, writes, apart).items() if n}
