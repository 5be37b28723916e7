"""How a job uses the vector unit of an engine that is already built."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Microcode:
    """The processor's steps, and what they expect in its data memory. The job's tables lie at its start."""

    steps: tuple[int, ...]
    entries: Mapping[int, Mapping[str, int]]  # for each pass, the descriptor fields that name its steps
    numbers_address: int
    numbers: tuple[int, ...]
    side: Mapping[str, int]  # the address of each of the job's side operands


@dataclass(frozen=True)
class Binding:
    lanes: int  # for its results
    widest_tile: int | None  # along the last axis, if it has operands with a value for each channel
    settings: Mapping[str, int] = field(default_factory=dict)
    side: Mapping[str, str | int] = field(default_factory=dict)  # for each buffer: the job's side operand, or a number
    microcode: Microcode | None = None
    pass_lanes: int = 0
    is_narrow: bool = False  # its operands are bytes, on an engine whose later lanes hold no more
