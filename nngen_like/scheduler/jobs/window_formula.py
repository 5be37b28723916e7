"""The taps and the arithmetic of a window unit that serves some jobs."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence

from nngen_like.core.bits import signed_bits
from nngen_like.core.dtypes import DType
from nngen_like.core.formula import Expr, balanced, equal, maximum, port, where
from nngen_like.core.formula.sharing import selected
from nngen_like.hardware.engine import Tap, WindowUnit
from nngen_like.operators.tensor import Shape

from .job import Job

_Phase = tuple[Tap | None, ...]


def window_for(jobs: Sequence[Job], taps: int) -> WindowUnit:
    """Its RAMs are yet to be sized."""
    return window_unit(
        [(job.window, kind_of(job)) for job in jobs],
        taps,
        [job.operands[0].dtype for job in jobs],
        [job.group.depthwise.filter.dtype for job in jobs if job.group.depthwise],
        any(job.sliding and job.sliding.padding is not None for job in jobs),
    )


def window_unit(
    windows: Sequence[tuple[Shape, str]],
    taps: int,
    elements: Sequence[DType],
    weights: Sequence[DType],
    is_padded: bool,
) -> WindowUnit:
    """For windows of these sizes and kinds."""
    distinct = dict.fromkeys(_phases(size, kind, taps) for size, kind in windows)
    inputs, kinds = _ports("tap", taps, elements), tuple(dict.fromkeys(kind for _, kind in windows))
    return WindowUnit(
        (max(size[0] for size, _ in windows), max(size[1] for size, _ in windows)),
        signed_bits(inputs[0].low, inputs[0].high),
        tuple(phase for phases in distinct for phase in phases),
        _formula(inputs, _ports("weight", taps, weights) if weights else [], kinds),
        1,
        1,
        kinds,
        is_padded,
    )


def kind_of(job: Job) -> str:
    return "weighted" if job.group.depthwise else job.combine


def first_phase(phases: tuple[_Phase, ...], job: Job) -> int | None:
    own = _phases(job.window, kind_of(job), len(phases[0]))
    return next((first for first in range(len(phases)) if phases[first : first + len(own)] == own), None)


def _phases(size: Shape, kind: str, taps: int) -> tuple[_Phase, ...]:
    places: list[Tap | None] = [(r, c) for r in range(size[0])[::-1] for c in range(size[1])[::-1]]
    # What a window leaves over of its last phase must not change its result.
    places += [(0, 0) if kind == "max" else None] * (-len(places) % taps)
    return tuple(tuple(places[first : first + taps]) for first in range(0, len(places), taps))


def _ports(name: str, count: int, types: Iterable[DType]) -> list[Expr]:
    ends = [end for each in types for end in (each.low, each.high)]
    return [port(f"{name}_{slot}", min(ends), max(ends)) for slot in range(count)]


def _formula(taps: list[Expr], weights: list[Expr], kinds: tuple[str, ...]) -> Expr:
    """A plain sum beside a weighted one has weights of 1."""
    kind = port("kind", 0, len(kinds) - 1)
    if "sum" in kinds:
        weights = [where(equal(kind, kinds.index("sum")), 1, each) for each in weights]
    largest, total = balanced(maximum, taps), balanced(operator.add, list(map(operator.mul, taps, weights)) or taps)
    return selected(kind, {n: largest if each == "max" else total for n, each in enumerate(kinds)})
