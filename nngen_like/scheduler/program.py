"""Encodes a unit's commands as a short program: only changes are stored, and repeats become loops."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..bits import signed_bits, unsigned_bits
from .descriptors import Update, meaning
from .plan import Field, Instruction, Opcode, Program

_LONGEST_LOOP_BODY = 256
_DEEPEST_NEST = 4


@dataclass(frozen=True)
class _Issue:
    job: int
    updates: tuple[tuple[str, int], ...]
    depth = 0

    @property
    def words(self) -> int:
        return max(len(self.updates), 1)


@dataclass(frozen=True)
class _Loop:
    job: int
    count: int
    body: tuple[_Issue | _Loop, ...]
    depth: int
    words: int


def encode(unit: str, commands: Sequence[tuple[int, Mapping[str, int]]]) -> Program:
    """`commands` holds each command's job and fields."""
    constants, fields = {}, []
    updates: list[list[tuple[str, int]]] = [[] for _ in commands]
    for name in sorted({name for _, given in commands for name in given}):
        update = meaning(unit, name).update
        column = _column(name, update, [given for _, given in commands])
        if min(column) == max(column):
            constants[name] = column[0]
            continue
        field = _field(name, update, column)
        fields.append(field)
        previous = 0 if field.running else None
        for changes, value in zip(updates, column, strict=True):
            if value != previous:
                changes.append((name, _wrapped(value - (previous or 0), field) if field.running else value))
                previous = value
    items: list[_Issue | _Loop] = []
    issues = (_Issue(job, tuple(changes)) for (job, _), changes in zip(commands, updates, strict=True))
    for _, of_one_job in itertools.groupby(issues, lambda issue: issue.job):
        items += _roll(list(of_one_job))
    instructions = (*_instructions(items), Instruction(Opcode.END, job=commands[-1][0]))
    return Program(unit, len(commands), constants, tuple(fields), instructions, max(item.depth for item in items))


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
    return Field(name, bits, shift, low < 0, update is Update.RUNNING)


def _wrapped(change: int, field: Field) -> int:
    """The field wraps, so steps through a ring buffer stay equal."""
    half = 1 << (field.bits + field.shift - 1)
    return (change + half) % (2 * half) - half


def _roll(items: list[_Issue | _Loop]) -> list[_Issue | _Loop]:
    """Turn repeats into loops, shortest body first, until none is left."""
    period = 1
    numbers = _numbered(items)
    while period <= min(len(items) // 2, _LONGEST_LOOP_BODY):
        rolled = _roll_period(items, numbers, period)
        if len(rolled) < len(items):
            items, numbers, period = rolled, _numbered(rolled), 1
        else:
            period += 1
    return items


def _numbered(items: list[_Issue | _Loop]) -> np.ndarray:
    known: dict[_Issue | _Loop, int] = {}
    return np.array([known.setdefault(item, len(known)) for item in items])


def _roll_period(items: list[_Issue | _Loop], numbers: np.ndarray, period: int) -> list[_Issue | _Loop]:
    edges = np.flatnonzero(np.diff(numbers[:-period] == numbers[period:], prepend=False, append=False)).reshape(-1, 2)
    rolled: list[_Issue | _Loop] = []
    done = 0
    for start, stop in edges[edges[:, 1] - edges[:, 0] >= period].tolist():
        start = max(start, done)
        count = (stop + period - start) // period
        body = tuple(items[start : start + period])
        words, depth = sum(item.words for item in body), 1 + max(item.depth for item in body)
        if (count - 1) * words >= 2 and depth <= _DEEPEST_NEST:
            rolled += [*items[done:start], _Loop(body[0].job, count, body, depth, words + 2)]
            done = start + count * period
    return rolled + items[done:]


def _instructions(items: Sequence[_Issue | _Loop]) -> Iterator[Instruction]:
    for item in items:
        if isinstance(item, _Loop):
            yield Instruction(Opcode.LOOP, None, item.count - 1, item.job)
            yield from _instructions(item.body)
            yield Instruction(Opcode.END, job=item.job)
        else:
            yield from (Instruction(Opcode.SET, name, value, item.job) for name, value in item.updates[:-1])
            name, value = item.updates[-1] if item.updates else (None, 0)
            yield Instruction(Opcode.ISSUE, name, value, item.job)
