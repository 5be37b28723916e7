"""Encodes commands for an engine that loads its programs. Only changes are stored."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from nngen_like.hardware.engine import Engine, Field, Sequencer
from nngen_like.hardware.instruction_set import Action, instructions
from nngen_like.hardware.program import Instruction, Opcode
from nngen_like.hardware.units import UNITS
from nngen_like.hardware.units.unit import Update
from nngen_like.scheduler.engines.lacks import lacking

from .command import Command


class Loadable(NamedTuple):
    words: tuple[int, ...]
    code: dict[str, tuple[Instruction, ...]]  # each unit's share, for the cycle model
    commands: list[Command]  # each with the count of its instructions


def encode_for(engine: Engine, commands: Sequence[Command], steps: Sequence[str]) -> Loadable:
    units = {name: _Unit(number, each) for number, (name, each) in enumerate(engine.sequencers.items())}
    words, counted, held = list[int](), [], list[int]()
    for command in commands:
        if command.unit not in units:
            raise lacking(f"a {command.unit} unit", steps[command.job])
        own = list(units[command.unit].encoded(command.fields, steps[command.job]))
        counted.append(command._replace(instructions=len(own)))
        # A read follows its load. Its data could otherwise stand on the bus, ahead of the load's instructions.
        if "read" in command.unit:
            held = own
        else:
            words += own + held
            held = []
    words += (word for number in range(len(units)) for word in instructions(number, Action.END))
    return Loadable(tuple(words), {name: tuple(unit.code) for name, unit in units.items()}, counted)


class _Unit:
    """Follows a unit's queued descriptor, whose fields are 0 at the start."""

    def __init__(self, number: int, sequencer: Sequencer) -> None:
        self._number, self._unit = number, sequencer.unit
        self._fields = {field.name: (code, field) for code, field in enumerate(sequencer.fields, 1)}
        self._zeroed = {name for name in self._fields if UNITS[self._unit].update(name) is Update.ZERO}
        self._state: dict[str, int] = {}
        self.code: list[Instruction] = []

    def encoded(self, given: Mapping[str, int], step: str) -> Iterator[int]:
        wanted = {name: 0 for name, value in self._state.items() if value and name in self._zeroed} | dict(given)
        changes = []
        for name, value in wanted.items():
            if value != (old := self._state.get(name, 0)):
                code, field = self._fields.get(name, (0, None))
                if field is None or not _holds(field, value):
                    raise lacking(f"room for {value} in the field {name} of its {self._unit} unit", step)
                half, self._state[name] = 1 << (field.bits - 1), value
                changes.append((code, ((value - old * field.running >> field.shift) + half) % (2 * half) - half))
        *sets, last = changes or [(0, 0)]
        words = [word for change in sets for word in instructions(self._number, Action.SET, *change)]
        words += instructions(self._number, Action.ISSUE, *last)
        self.code += *[_SET] * (len(words) - 1), _ISSUE
        yield from words


_SET, _ISSUE = Instruction(Opcode.SET), Instruction(Opcode.ISSUE)


def _holds(field: Field, value: int) -> bool:
    """The addresses that loops move wrap round, so their steps may too."""
    low = -field.signed << (field.bits - 1)
    wraps = field.running or "jump" in field.name or field.name == "gap"
    is_in_range = wraps or low <= value >> field.shift < low + (1 << field.bits)
    return is_in_range and value % (1 << field.shift) == 0
