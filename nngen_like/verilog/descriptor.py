"""A unit's program: its ROM, its sequencer, and the registers that hold the current descriptor."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence

import veriloggen as vg

from ..bits import index_bits, signed_bits, unsigned_bits
from ..scheduler.descriptors import EVENTS
from ..scheduler.plan import Field, Opcode, Plan
from .circuit import Circuit
from .rom import program_rom
from .wiring import Bits, Node, choose, equals, join, number


def event_limit(plan: Plan, event: str) -> int:
    """How often an event happens in a run."""
    return plan.programs[EVENTS[event].unit].commands


def step_bits(plan: Plan) -> int:
    return unsigned_bits(len(plan.jobs))


class Descriptor:
    """Adds the sequencer to a unit. The unit begins at `start`, and drives `finish` in its last cycle.

    Fields keep their values for one more cycle after that.
    """

    def __init__(self, circuit: Circuit, plan: Plan, unit: str) -> None:
        self._circuit, self._plan, self._program = circuit, plan, plan.programs[unit]
        program = self._program
        self._values = {name: _constant(value) for name, value in program.constants.items()}
        self.upcoming = dict(self._values)
        counts = [word.value for word in program.instructions if word.opcode is Opcode.LOOP]
        count_bits = unsigned_bits(max(counts, default=0))
        value_bits = max([count_bits, *(field.bits for field in program.fields)])

        self.finish = circuit.wire("finish")
        opcode, value = circuit.wire("opcode", 2), circuit.wire("value", value_bits)
        which = circuit.wire("field", unsigned_bits(len(program.fields)))
        may_start = circuit.wire("may_start")
        address_bits = max(index_bits(len(program.instructions)), 1)
        sequencer = circuit.block(
            "sequencer",
            "sequencer",
            {"ADDRESS_BITS": address_bits, "COUNT_BITS": count_bits, "LOOP_DEPTH": max(program.loop_depth, 1)},
            {
                "clear": circuit.clear,
                "opcode": opcode,
                "repeats": value[:count_bits],
                "may_start": may_start,
                "finish": self.finish,
            },
            {"fetch": 1, "address": address_bits, "update": 1, "take": 1, "start": 1, "busy": 1, "done": 1},
        )
        self.start, self.busy, self.done = sequencer["start"], sequencer["busy"], sequencer["done"]
        join([self.busy, self.done, sequencer["update"], sequencer["take"], which]).discard()
        rom = program_rom(circuit.library, plan, program, address_bits, len(which), value_bits)
        circuit.instance(rom, "rom", sequencer, {"instruction": join([value, which, opcode])})
        self._decode(which, value, sequencer["update"], sequencer["take"])
        circuit.assign(may_start, self._waits_are_over())

    def _decode(self, which: Bits, value: Bits, update: Bits, take: Bits) -> None:
        circuit = self._circuit
        updates, zeroing, taking = [], [], []
        for code, field in enumerate(self._program.fields, 1):
            upcoming = circuit.reg(f"queued_{field.name}", field.bits)
            new = upcoming.v + value[: field.bits].v if field.running else value[: field.bits].v
            updates.append(vg.If(equals(which, code))(upcoming.set(new)))
            zeroing += [upcoming.set(number(0, field.bits))] * field.running
            self.upcoming[field.name] = _decoded(field, upcoming)
            if not field.name.startswith("wait_"):
                current = circuit.reg(f"this_{field.name}", field.bits)
                taking.append(current.set(upcoming))
                self._values[field.name] = _decoded(field, current)
        groups = (update, updates), (take, taking), (circuit.clear, zeroing)
        circuit.clocked(*(vg.If(condition.v)(*statements) for condition, statements in groups if statements))

    def _waits_are_over(self) -> Node:
        conditions = []
        for event in EVENTS:
            if wanted := self.upcoming.get(f"wait_{event}"):
                count = self._circuit.input(event, event_limit(self._plan, event).bit_length())
                conditions.append(vg.GreaterEq(count.v, wanted.fit(len(count)).v))
        return vg.Ands(*conditions) if conditions else number(1, 1)

    def __getitem__(self, name: str) -> Bits:
        """A field that no command gives is 0."""
        return self._values.get(name) or number(0, 1)

    def fitted(self, **widths: int) -> dict[str, Bits]:
        return {name: self[name].fit(width) for name, width in widths.items()}

    def chosen(self, field: str, selector: str, width: int) -> Bits:
        """Of the numbered forms of a field, the one that another field picks."""
        numbers = [int(match[1]) for name in self._values if (match := re.fullmatch(rf"{field}_(\d+)", name))]
        options = [self[f"{field}_{index}"].fit(width) for index in range(1 + max(numbers))]
        return self._circuit.wire(f"chosen_{field}", width, choose(self[selector], options))

    def settings(self, ports: Mapping[str, Bits]) -> dict[str, Bits]:
        """The fields among a formula's ports."""
        return {name: self[name] for name in ports if name.startswith("setting_")}

    def nest(
        self, prefix: str, firsts: Sequence[Bits], step: Bits, repeats: bool = False, levels: int = 1
    ) -> tuple[list[Bits], Bits, Bits]:
        """The loops that the fields of this prefix describe: their addresses, `at_end`, and whether all are at it.

        With `repeats`, they begin again after their last step.
        """
        circuit, name, width = self._circuit, f"{prefix}loops", len(firsts[0])
        depths = [int(match[1]) for field in self._values if (match := re.fullmatch(rf"{prefix}count_(\d+)", field))]
        levels = max(levels, 1 + max(depths, default=0))
        counts = [self[f"{prefix}count_{level}"] for level in range(levels)]
        count_bits = max(map(len, counts))
        jumps = itertools.product(range(len(firsts)), range(levels))
        last = circuit.wire(f"{name}_last")
        nest = circuit.block(
            "nest",
            name,
            {"LEVELS": levels, "COUNT_BITS": count_bits, "STREAMS": len(firsts), "ADDRESS_BITS": width},
            {
                "restart": vg.Lor(self.start.v, vg.Land(step.v, last.v)) if repeats else self.start,
                "step": step,
                "counts": join(count.fit(count_bits) for count in counts),
                "firsts": join(firsts),
                "jumps": join(self[f"{prefix}jump_{stream}_{level}"].fit(width) for stream, level in jumps),
            },
            {"addresses": width * len(firsts), "at_end": levels},
        )
        circuit.assign(last, vg.Uand(nest["at_end"].v))
        return nest["addresses"].split(len(firsts)), nest["at_end"], last


def _constant(value: int) -> Bits:
    return number(value, signed_bits(value, value) if value < 0 else unsigned_bits(value))


def _decoded(field: Field, stored: Bits) -> Bits:
    return stored.as_signed(field.signed).shifted(field.shift)
