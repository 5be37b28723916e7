"""Which tensors a run loads into the scalar registers, and where."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nngen_like.hardware.engine import Lengths
from nngen_like.operators.cache import cached_attention
from nngen_like.operators.ragged import ragged
from nngen_like.operators.storage import Storage
from nngen_like.operators.tensor import Tensor

from .guards import Guard
from .jobs.job import HostJob, Job, Scalars
from .jobs.job_builder import JobBuilder


class Batch(NamedTuple):
    """For each sequence: its tokens in this run, and where there is a cache, all that it then has in there."""

    lengths: list[int]
    known: list[int]
    answers: bool = True  # or the run only fills the cache

    @property
    def counts(self) -> list[int]:
        """The scalars that guards test."""
        return [*self.lengths, sum(self.lengths), *self.known, self.answers]


@dataclass(frozen=True)
class ScalarMap:
    """The lengths come first, then their sum, then a cache's counts. Indices that a run computes share one place."""

    limits: Lengths | None
    first: tuple[Scalars, ...]  # what guards test, in the order that a run loads them: the lengths last
    places: Mapping[Tensor, int]
    size: int
    largest: int

    @property
    def whole_batch(self) -> int:
        return self.limits.sequences if self.limits else 0

    @property
    def for_an_answer(self) -> list[Guard]:
        """Of a decoder's last step, which most of a prompt does not need."""
        return [Guard(self.places[each.tensor] + each.tensor.length - 1, 0) for each in self.first[:-1]]

    @property
    def next_tokens(self) -> Batch:
        """A decoder's usual run: one more token for each sequence, in the middle of the context."""
        lengths, known, _ = self.batch(None, None)
        count = min(len(known), sum(lengths))
        return Batch([int(n < count) for n in range(len(known))], [each // 2 for each in known])

    def batch(self, lengths: Sequence[int] | None, known: Sequence[int] | None, answers: bool = True) -> Batch:
        """By default the fullest, at the end of the context."""
        if not (limits := self.limits):
            return Batch([], [])
        context = [each.most for each in self.first[:-1]] * limits.sequences
        return Batch(list(lengths or limits.fullest), list(known or context), answers)


def scalar_map(jobs: Sequence[Job | HostJob], builder: JobBuilder, source: ragged | None) -> ScalarMap:
    own = [job for job in jobs if isinstance(job, Job)]
    used = list(dict.fromkeys(each for job in own for each in job.scalars))
    first, limits, places, size = list[Scalars](), None, dict[Tensor, int](), 0
    if source:
        limits = Lengths(source.lengths.length, source.longest, source.shape[0])
        first, size = [builder.scalars(source.lengths, source.longest)], limits.sequences + 1
        places[source.lengths] = 0
    if cache := next((job.group.result for job in own if isinstance(job.group.result, cached_attention)), None):
        first.insert(0, builder.scalars(cache.known, cache.sizes.keys))
        places[cache.known], size = size, size + cache.known.length
    stored = {each.tensor: None for each in used if isinstance(each.source.parts[0].tensor, Storage)}
    for tensor in stored:
        places[tensor], size = size, size + tensor.length
    computed = [each.tensor for each in used if each.tensor not in stored]
    places |= dict.fromkeys(computed, size)
    size += max((tensor.length for tensor in computed), default=0)
    largest = max([limits.tokens if limits else 0, *(max(each.most, 1) for each in (*first, *used))])
    return ScalarMap(limits, tuple(first), places, size, largest)
