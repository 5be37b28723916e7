"""Predicts cycles by playing the commands against their sequencers, their waits and the memory."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nngen_like.core.bits import index_bits
from nngen_like.hardware.engine import Engine
from nngen_like.hardware.instruction_set import BLOCK_WORDS, WORD_BYTES
from nngen_like.hardware.program import Design, Opcode
from nngen_like.hardware.scalars import settling_cycles
from nngen_like.hardware.units import UNITS
from nngen_like.hardware.units.bus import OPEN_BURSTS
from nngen_like.hardware.units.scratchpad import SCRATCHPAD_LATENCY, SCRATCHPAD_QUEUE
from nngen_like.hardware.units.vector import TO_QUEUE

from .commands.command import Command
from .contention import Bandwidth, Channel, StagePort
from .guards import Guard

# Cycles through the fixed blocks.
_TO_FIRST_STEP = 2  # from taking a descriptor
_TO_FIRST_ADDRESS = 4
_RESULTS_QUEUED = 16
_LONGEST_BURST = 256
_HOST_ANSWER = 16
_REFETCH = 2  # after a jump
_FIRST_BLOCK = 32  # from the arrival of a program's first word until it has been checked and queued
_START, _FINISH = 3, 8


class Activity(NamedTuple):
    """A unit's work on a job."""

    unit: str
    job: int
    start: int
    end: int


@dataclass(frozen=True)
class Timing:
    cycles: dict[int, float]  # of each job: those in which the step register shows it
    ends: dict[int, float]  # of each job, in the time of the commands that were played
    activities: list[Activity]


def play(commands: Sequence[Command], design: Design, counts: Sequence[int]) -> Timing:
    """The commands have the work that is left where the first scalars are these `counts`."""
    player = _Player({unit: _preparations(design, unit, counts) for unit in design.program.code}, design.engine)
    for command in commands:
        player.run(command)
    return player.timing()


def _preparations(design: Design, unit: str, counts: Sequence[int]) -> Iterator[tuple[int, int]]:
    """For each command, or each stretch of skipped ones: its sequencer's cycles, and how many are skipped."""
    sequencer, words, loops, address, cycles = design.engine.sequencers[unit], design.program.code[unit], [], 0, 0
    settling = settling_cycles(sequencer, design.engine)
    guard = {name: sequencer.constants.get(name, 0) for name in Guard._fields}
    sizes = {field.name: 1 << (field.bits + field.shift) for field in sequencer.fields if field.name in guard}
    while address < len(words):
        word, address, cycles = words[address], address + 1, cycles + 1
        if word.field in sizes:
            guard[word.field] = (guard[word.field] + word.value) % sizes[word.field]
        if word.opcode is Opcode.ISSUE:
            yield cycles + settling, 0
            cycles = 0
        elif word.opcode is Opcode.LOOP:
            loops.append((address, word.value))
        elif word.opcode is Opcode.END and loops:
            body, repeats = loops.pop()
            if repeats:
                loops.append((body, repeats - 1))
                address, cycles = body, cycles + _REFETCH
        elif word.opcode is Opcode.SKIP:
            yield cycles, word.value
            cycles = 0
        elif word.opcode in (Opcode.IF, Opcode.JUMP):
            cycles += settling * (word.opcode is Opcode.IF)
            if word.opcode is Opcode.JUMP or counts[guard["tested"]] <= guard["needs"]:
                address, cycles = address + word.value, cycles + _REFETCH


class _Player:
    """A unit needs a method of its name only if it does more than work through its cycles and count its events."""

    def __init__(self, preparations: Mapping[str, Iterator[tuple[int, int]]], engine: Engine) -> None:
        self._memory, self._latency = Bandwidth(engine.config.memory_bandwidth), engine.config.memory_latency
        self._preparations, self._stage_port = preparations, StagePort()
        self._stage = [buffer.name for buffer in engine.buffers].index("stage")
        self._skipping: dict[str, int] = defaultdict(int)
        self._taken: dict[str, float] = defaultdict(lambda: _START)
        self._finished: dict[str, float] = defaultdict(float)
        self._events: dict[str, list[float]] = defaultdict(lambda: [0.0])
        self._channels: dict[str, Channel] = defaultdict(Channel)
        self._read: tuple[Command, float] | None = None
        self._delays = {unit: UNITS[unit].latency(engine) for unit in engine.sequencers}
        self._settling = self._delays.get("vector", 0)
        self._settling += index_bits(engine.vector.lanes) if engine.vector.rows else -TO_QUEUE
        self._steps: list[Command] = []  # the vector unit's
        self._calls: list[tuple[float, Command | None]] = []  # each starts with no command
        self._end = self._drained = 0.0
        self._lengths_load = 0
        self._words_in_a_beat = engine.config.bus_bits / (8 * WORD_BYTES)
        self._fetched = float(self._latency + _FIRST_BLOCK)  # when a program from memory has reached this command
        self.activities: list[Activity] = []

    def run(self, command: Command) -> None:
        unit = command.unit
        if not self._skipping[unit]:
            if command.guards:
                self._taken[unit] = max(self._taken[unit], self._events["loaded"][self._lengths_load])
            cycles, self._skipping[unit] = next(self._preparations[unit])
            self._taken[unit] += cycles
        if self._skipping[unit]:
            self._skip(command)
            return
        if command.instructions:  # they come a word a cycle, on the read unit's bus
            self._fetched += (words := command.instructions * BLOCK_WORDS / (BLOCK_WORDS - 1))
            bus = self._channels["read"]
            bus.data = max(bus.data, self._latency) + words / self._words_in_a_beat
        taken = max(self._taken[unit] + 2, self._finished[unit] + 1, self._fetched * bool(command.instructions))
        for name, count in command.fields.items():
            if name.startswith("wait_"):
                taken = max(taken, self._events[name[5:]][count] + 1)
        self._taken[unit] = taken
        self._finished[unit] = taken + _TO_FIRST_STEP + command.cycles - 1
        getattr(self, unit.rstrip("_0123456789"), self._plain)(command, taken + _TO_FIRST_STEP)

    def _skip(self, command: Command) -> None:
        unit = command.unit
        own = [self._events[name] for name in UNITS[unit].events]
        self._taken[unit] = max([self._taken[unit], *(times[-1] for times in own)])
        self._skipping[unit] -= 1
        for times in own:
            times.append(self._taken[unit] + 1)
        if unit == "write":
            self._end = max(self._end, self._taken[unit])
        elif unit == "vector":
            self._steps.append(command)

    def timing(self) -> Timing:
        """The step register shows the job of the vector unit's present or next command, unless the host is called."""
        marks: list[tuple[float, Command | None]] = [*zip(self._events["gathered"][1:], self._steps, strict=True)]
        marks = sorted(((min(time, self._end), each) for time, each in marks + self._calls), key=lambda mark: mark[0])
        cycles: dict[int, float] = defaultdict(float)
        ends: dict[int, float] = {}
        end = math.ceil(self._end) + _FINISH
        current = self._steps[-1] if self._steps else marks[-1][1]
        for (start, _), (stop, command) in reversed(list(itertools.pairwise([(0, None), *marks, (end, None)]))):
            owner = command or current
            assert owner is not None
            current = owner if owner.unit == "vector" else current
            cycles[owner.job] += (stop - start) * owner.weight
            ends.setdefault(owner.job, stop)
        return Timing(cycles, ends, self.activities)

    def _worked(self, command: Command, start: float, end: float) -> None:
        self.activities.append(Activity(command.unit, command.job, round(start), round(end)))

    def read(self, command: Command, start: float) -> None:
        """Its load comes next, and sets the pace."""
        self._read = command, start + _TO_FIRST_ADDRESS - _TO_FIRST_STEP

    def scratchpad_read(self, command: Command, start: float) -> None:
        self._read = command, start + SCRATCHPAD_LATENCY

    def load(self, command: Command, start: float) -> None:
        (read, earliest), self._read = self._read or (None, start), None
        if (
            "most" in command.fields and command.fields.get("address_0") == 0
        ):  # the scalars' buffer is a ragged design's first
            self._lengths_load = self._lengths_load or len(self._events["loaded"])
        if command.fields.get("buffer") == self._stage:
            begins = max(start, earliest + self._latency * bool(read and read.unit == "read"))
            lost = round(self._stage_port.lost(begins, command.cycles))
            command = command._replace(cycles=command.cycles + lost)
            self._finished["load"] += lost
        if read and read.unit == "scratchpad_read":
            start = self._load_from_chip(read, earliest, command, start)
        elif read:
            start = self._load_from_memory(read, earliest, command, start)
        self._plain(command, start)

    def _load_from_chip(self, read: Command, earliest: float, load: Command, start: float) -> float:
        start, cycles = max(start, earliest), max(load.cycles, read.runs)
        self._finished[load.unit] = end = start + cycles - 1
        ahead = SCRATCHPAD_QUEUE * cycles / max(read.runs, 1) - 1
        self._finished[read.unit] = max(earliest - SCRATCHPAD_LATENCY + read.runs - 1, end - ahead)
        return start

    def _load_from_memory(self, read: Command, earliest: float, load: Command, start: float) -> float:
        channel, each = self._channels[read.unit], max(load.cycles / read.runs, read.beats)
        served = self._memory.serve(read, max(earliest, channel.address, channel.closed[0]))
        # A memory that is slower than the bus starts a burst so late that it need not pause.
        slowness = max(read.lines * self._memory.cycles_per_byte / read.beats - 1, 0) * min(read.beats, _LONGEST_BURST)
        start = max(start, earliest + self._latency + 1 + slowness)

        def finish(_: int) -> tuple[float, float]:
            end = max(channel.address + self._latency, channel.data, start - 1) + each
            return end, end - min(each - read.beats, 4 * each / read.beats) - 1  # the queue takes its last words early

        channel.send(earliest, read.runs, finish)
        address = channel.address
        channel.delay(served + self._latency - channel.data)
        self._finished[read.unit] = (channel.address if read.runs > OPEN_BURSTS else address) - 2
        self._finished[load.unit], channel.address = channel.data, self._finished[read.unit] + 2
        return start

    def _plain(self, command: Command, start: float) -> None:
        unit = command.unit
        for event in UNITS[unit].events:
            self._events[event].append(self._finished[unit] + self._delays[unit] + command.fields.get("drain", 0))
        self._worked(command, start, self._finished[unit])

    def dot(self, command: Command, start: float) -> None:
        fields, delay = command.fields, self._delays["dot"]
        if not fields.get("suspend"):
            pixels = math.prod(fields.get(f"count_{level}", 0) + 1 for level in range(3))
            self._stage_port.claim(start + delay, self._finished["dot"] + 1 + delay, pixels * (fields["drain"] + 1))
        self._plain(command, start)

    def vector(self, command: Command, start: float) -> None:
        self._steps.append(command)
        self._events["started"].append(start)
        self._events["gathered"].append(self._finished["vector"] + 1)
        self._events["settled"].append(self._finished["vector"] + self._settling)
        self._worked(command, start, self._finished["vector"])

    def write(self, command: Command, start: float) -> None:
        channel, first, last = self._channels["write"], self._events["started"][-1] - 1, self._finished["vector"]

        def finish(index: int) -> tuple[float, float]:
            computed = first + (last - first) * (index + 1) / command.runs + self._delays["vector"]
            end = max(computed, max(channel.address, channel.data) + command.beats)
            return end, end + self._latency

        channel.send(start + _TO_FIRST_ADDRESS - _TO_FIRST_STEP, command.runs, finish)
        served = self._memory.serve(command, first + self._delays["vector"])
        if command.runs > OPEN_BURSTS:
            channel.delay(served - OPEN_BURSTS * command.lines * self._memory.cycles_per_byte - channel.data)
        channel.closed[-1] = max(channel.closed[-1], channel.closed[-2], served + self._latency)
        self._finished["write"] = channel.address - 2
        self._results_taken(command, first, channel.data)
        self._end_in("written", channel.closed[-1] + 1)

    def scratchpad_write(self, command: Command, start: float) -> None:
        first, delay = self._events["started"][-1] - 1, self._delays["vector"]
        start = max(start, first + delay, self._drained)
        self._finished[command.unit] = end = max(start + command.runs - 1, self._finished["vector"] + delay)
        self._results_taken(command, first, end)
        self._events["kept"].append(end + self._delays[command.unit])

    def _results_taken(self, command: Command, first: float, end: float) -> None:
        """The vector unit can be only a queue's length ahead."""
        self._drained = end
        self._finished["vector"] = max(self._finished["vector"], end - self._delays["vector"] - _RESULTS_QUEUED)
        self._events["gathered"][-1] = self._finished["vector"] + 1
        self._events["settled"][-1] = self._finished["vector"] + self._settling
        self._worked(command, first + self._delays["vector"], end)

    def host(self, command: Command, start: float) -> None:
        self._finished["host"] = start + _HOST_ANSWER
        self._end_in("resumed", self._finished["host"] + self._delays["host"])
        self._calls += (start, None), (self._finished["host"], command)
        self._worked(command, start, self._finished["host"])

    def _end_in(self, event: str, time: float) -> None:
        self._events[event].append(time)
        self._end = max(self._end, time)
