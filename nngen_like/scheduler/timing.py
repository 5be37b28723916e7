"""Predicts cycles by playing the commands against their dependencies."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..operators.tensor import Shape
from .loops import Box, volume

MEMORY_LATENCY = 30
OPEN_BURSTS = 8
COMMAND_CYCLES = 10
"""About what a sequencer takes to prepare a command; a shorter one does not hide it."""

_BETWEEN_COMMANDS = 2
_START_AND_FINISH = 45
# The event that each unit's commands end in, and how long after their last step the other units learn of it.
_ENDS = {
    "load": ("loaded", 7),
    "dot": ("multiplied", 28),
    "vector": ("gathered", 6),
    "write": ("written", 14),
    "host": ("resumed", 10),
}


@dataclass(frozen=True)
class Command:
    unit: str
    job: int
    fields: Mapping[str, int]
    cycles: int


def bus_cycles(runs: int, cycles_each: int) -> int:
    """Short bursts are limited by how many may be open at once."""
    return max(runs * cycles_each, (runs - 1) // OPEN_BURSTS * (MEMORY_LATENCY + cycles_each + 1))


def transfer_cycles(box: Box, shape: Shape, row_cycles: int) -> int:
    """For a box of a tensor. Rows run together across the axes that the box covers in full."""
    rows = together = volume(box[:-1])
    for axis in reversed(range(len(box))):
        if len(box[axis]) < shape[axis] or box[axis].step > 1:
            together = volume(box[axis + (box[axis].step > 1) : -1])
            break
    return bus_cycles(rows // together, together * row_cycles)


def job_cycles(commands: Sequence[Command]) -> list[int]:
    """For each job, the cycles from the previous job's last write to its own."""
    free: dict[str, int] = defaultdict(int)
    events: dict[str, list[int]] = defaultdict(lambda: [0])
    ends: dict[int, int] = {}
    data_arrives = 0
    for command in commands:
        waits = (events[name[5:]][count] for name, count in command.fields.items() if name.startswith("wait_"))
        start = max(free[command.unit], *waits, 0)
        if command.unit == "load":
            start = max(start, data_arrives)
        end = start + command.cycles
        if command.unit == "read":
            data_arrives = start + MEMORY_LATENCY + 6
        elif command.unit == "vector":
            events["started"].append(start)
        elif command.unit == "write":
            end = free["vector"] = max(end, free["vector"])
        free[command.unit] = max(end + _BETWEEN_COMMANDS, start + COMMAND_CYCLES // 2)
        if command.unit in _ENDS:
            event, delay = _ENDS[command.unit]
            ends[command.job] = end + delay + MEMORY_LATENCY * (command.unit == "write")
            events[event].append(ends[command.job])
    times = [0, *(end + _START_AND_FINISH for end in ends.values())]
    return [max(later - earlier, 0) for earlier, later in itertools.pairwise(times)]
