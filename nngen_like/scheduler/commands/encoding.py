"""Encodes a unit's commands as a short program: only changes are stored, and repeats become loops."""

from __future__ import annotations

import itertools
import math
import operator
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nngen_like.core.bits import index_bits, signed_bits, unsigned_bits
from nngen_like.hardware.engine import Field, Sequencer
from nngen_like.hardware.program import Instruction, Opcode
from nngen_like.hardware.units import UNITS
from nngen_like.hardware.units.unit import Update
from nngen_like.scheduler.guards import Guard
from nngen_like.scheduler.jobs.repeats import Repeat

from .command import Command

_LONGEST_LOOP_BODY = 256
_DEEPEST_NEST = 4

_Updates = tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class _Issue:
    job: int = field(compare=False)
    updates: _Updates
    depth = 0

    @property
    def words(self) -> int:
        return max(len(self.updates), 1)


@dataclass(frozen=True)
class _Loop:
    job: int = field(compare=False)
    count: int
    body: tuple[_Item, ...]
    depth: int
    words: int


@dataclass(frozen=True)
class _Guarded:
    """Where the guard fails, `instead` leaves the fields as the body would have."""

    job: int = field(compare=False)
    guard: _Updates
    body: tuple[_Item, ...]
    instead: _Updates
    commands: int
    depth: int
    words: int


@dataclass(frozen=True)
class _Cascade:
    job: int = field(compare=False)
    body: tuple[_Item, ...]
    depth: int
    words: int


def _cascade(job: int, body: Sequence[_Item]) -> _Cascade:
    return _Cascade(job, tuple(body), max(item.depth for item in body), sum(item.words for item in body))


_Item = _Issue | _Loop | _Guarded | _Cascade
_Row = tuple[Command, tuple[int, ...]]
"""A command, and the value of each field that changes."""


class Encoded(NamedTuple):
    sequencer: Sequencer  # the least that can give the commands
    code: tuple[Instruction, ...]
    unlisted: Counter[int]  # for each cascade, about the instructions that the rest of its abridged loops would add


def encode(unit: str, commands: Sequence[Command], repeats: Sequence[Repeat] = ()) -> Encoded:
    constants, fields, columns = {}, {}, {}
    given, guards = [command.fields for command in commands], {g for command in commands for g in command.guards}
    for name in sorted({name for each in given for name in each}):
        columns[name] = _column(name, UNITS[unit].update(name), given)
    for name, column in (*columns.items(), *zip(Guard._fields, map(list, zip(*guards, strict=True)), strict=False)):
        if min(column) == max(column):
            constants[name] = column[0]
        else:
            fields[name] = _field(name, UNITS[unit].update(name), column)
    changing = [name for name in columns if name in fields]
    values = zip(*(columns[name] for name in changing), strict=True) if changing else itertools.repeat(())
    encoder, items = _Encoder(fields, changing), list[_Item]()
    by_cascade = itertools.groupby(zip(commands, values, strict=False), lambda row: row[0].cascade)
    cascades = (_cascade(first, encoder.items(list(rows), 0)) for first, rows in by_cascade)
    for repeat, own in itertools.groupby(cascades, lambda each: next((r for r in repeats if each.job in r.jobs), None)):
        listed = list[_Item](own)
        items += _roll(listed, _DEEPEST_NEST + 1) if repeat else listed
    instructions = (*_instructions(items), Instruction(Opcode.END, job=commands[-1].job))
    depth = max(item.depth for item in items)
    turns = max((word.value for word in instructions if word.opcode is Opcode.LOOP), default=0)
    largest = max(word.value for word in instructions if word.field is None)
    value_bits = max([unsigned_bits(largest), *(each.bits for each in fields.values())])
    widths = unsigned_bits(turns), value_bits, max(index_bits(len(instructions)), 1), len(commands).bit_length()
    return Encoded(Sequencer(unit, constants, tuple(fields.values()), depth, *widths), instructions, encoder.unlisted)


class _Encoder:
    """Follows the queued descriptor through the commands."""

    def __init__(self, fields: Mapping[str, Field], changing: Sequence[str]) -> None:
        self._fields, self._changing = fields, changing
        self._state = {name: each.first for name, each in fields.items()}
        self._latest: tuple[int, ...] = ()
        self.unlisted: Counter[int] = Counter()

    def _updates(self, state: dict[str, int], wanted: Iterable[tuple[str, int]]) -> _Updates:
        updates = []
        for name, value in wanted:
            if state.get(name, value) != value:
                own = self._fields[name]
                updates.append((name, _wrapped(value - state[name], own) if own.running else value))
                state[name] = value
        return tuple(updates)

    def items(self, rows: Sequence[_Row], depth: int) -> list[_Item]:
        """The rows share their first `depth` guards."""
        items: list[_Item] = []
        for guards, group in itertools.groupby(rows, lambda row: row[0].guards[depth : depth + 1]):
            if guards:
                items.append(self._guarded(guards[0], list(group), depth))
                continue
            first: list[_Issue] = []
            for sample, stretch in itertools.groupby(group, lambda row: row[0].sample):
                own = [self._issue(*row) for row in stretch]
                if sample and sample.is_second and not _would_roll(first, own):
                    words = sum(item.words for item in _roll([*own]))
                    self.unlisted[rows[0][0].cascade] += round(words * 2 * (sample.weight - 1))
                items += own
                first = own
        return _roll(items)

    def _issue(self, command: Command, values: tuple[int, ...]) -> _Issue:
        differ = map(operator.ne, values, self._latest) if self._latest else itertools.repeat(True)
        self._latest = values
        return _Issue(
            command.job,
            self._updates(self._state, itertools.compress(zip(self._changing, values, strict=True), differ)),
        )

    def _guarded(self, guard: Guard, rows: Sequence[_Row], depth: int) -> _Guarded:
        test = self._updates(self._state, guard._asdict().items())
        before = dict(self._state)
        body = tuple(self.items(rows, depth + 1))
        instead = self._updates(before, self._state.items())
        words = len(test) + sum(item.words for item in body) + len(instead) + 3
        return _Guarded(rows[0][0].job, test, body, instead, len(rows), max(item.depth for item in body), words)


def _would_roll(first: Sequence[_Issue], second: Sequence[_Issue]) -> bool:
    """For two turns early in a loop. Waits settle later, and an address's first step comes from the turn before."""

    def later_steps(turn: Sequence[_Issue]) -> dict[str, list[int]]:
        steps = defaultdict(list)
        for name, value in (update for issue in turn for update in issue.updates):
            steps[name].append(value)
        return {name: values[1:] for name, values in steps.items() if values[1:] and not name.startswith("wait_")}

    return len(first) == len(second) and later_steps(first) == later_steps(second)


def _column(name: str, update: Update, commands: Sequence[Mapping[str, int]]) -> list[int]:
    """The field's value in every command, chosen to change as seldom as possible."""
    if update is Update.ZERO:
        return [given.get(name, 0) for given in commands]
    value = 0 if name.startswith("wait_") else next(given[name] for given in commands if name in given)
    return [value := given.get(name, value) for given in commands]


def _field(name: str, update: Update, column: list[int]) -> Field:
    common = math.gcd(*set(column))
    shift = (common & -common).bit_length() - 1
    low, high = min(column) >> shift, max(column) >> shift
    bits = signed_bits(low, high) if low < 0 else unsigned_bits(high)
    return Field(name, bits, shift, low < 0, update is Update.RUNNING, 0 if name in Guard._fields else column[0])


def _wrapped(change: int, own: Field) -> int:
    """The field wraps, so steps through a ring buffer stay equal."""
    half = 1 << (own.bits + own.shift - 1)
    return (change + half) % (2 * half) - half


def _roll(items: list[_Item], deepest: int = _DEEPEST_NEST) -> list[_Item]:
    """Turn repeats into loops, shortest body first, until none is left."""
    period = 1
    numbers = _numbered(items)
    while period <= min(len(items) // 2, _LONGEST_LOOP_BODY):
        rolled = _roll_period(items, numbers, period, deepest)
        if len(rolled) < len(items):
            items, numbers, period = rolled, _numbered(rolled), 1
        else:
            period += 1
    return items


def _numbered(items: list[_Item]) -> np.ndarray:
    known: dict[_Item, int] = {}
    return np.array([known.setdefault(item, len(known)) for item in items])


def _roll_period(items: list[_Item], numbers: np.ndarray, period: int, deepest: int) -> list[_Item]:
    edges = np.flatnonzero(np.diff(numbers[:-period] == numbers[period:], prepend=False, append=False)).reshape(-1, 2)
    rolled: list[_Item] = []
    done = 0
    for start, stop in edges[edges[:, 1] - edges[:, 0] >= period].tolist():
        start = max(start, done)
        count = (stop + period - start) // period
        body = tuple(items[start : start + period])
        words, depth = sum(item.words for item in body), 1 + max(item.depth for item in body)
        if (count - 1) * words >= 2 and depth <= deepest:
            rolled += [*items[done:start], _Loop(body[0].job, count, body, depth, words + 2)]
            done = start + count * period
    return rolled + items[done:]


def _sets(updates: _Updates, job: int) -> Iterator[Instruction]:
    return (Instruction(Opcode.SET, name, value, job) for name, value in updates)


def _instructions(items: Sequence[_Item]) -> Iterator[Instruction]:
    for item in items:
        if isinstance(item, _Loop):
            yield Instruction(Opcode.LOOP, None, item.count - 1, item.job)
            yield from _instructions(item.body)
            yield Instruction(Opcode.END, job=item.job)
        elif isinstance(item, _Cascade):
            yield from _instructions(item.body)
        elif isinstance(item, _Guarded):
            yield from _sets(item.guard, item.job)
            yield Instruction(Opcode.IF, None, sum(each.words for each in item.body) + 1, item.job)
            yield from _instructions(item.body)
            yield Instruction(Opcode.JUMP, None, len(item.instead) + 1, item.job)
            yield from _sets(item.instead, item.job)
            yield Instruction(Opcode.SKIP, None, item.commands, item.job)
        else:
            yield from _sets(item.updates[:-1], item.job)
            name, value = item.updates[-1] if item.updates else (None, 0)
            yield Instruction(Opcode.ISSUE, name, value, item.job)
