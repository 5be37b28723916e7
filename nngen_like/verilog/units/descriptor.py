"""A unit's sequencer, and the registers that hold the current descriptor."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence

import veriloggen as vg

from nngen_like.core.bits import signed_bits, unsigned_bits
from nngen_like.hardware.engine import Engine, Field
from nngen_like.hardware.units import EVENTS, UNITS
from nngen_like.hardware.units.unit import is_sequencers
from nngen_like.verilog.hdl.circuit import Circuit, Library
from nngen_like.verilog.hdl.wiring import Bits, Node, choose, equals, expression, join, number

from .scalars import with_scalars


class Descriptor:
    """Starts a unit's `circuit`, with its sequencer. The unit begins at `start`, and drives `finish` in its last cycle.

    Fields keep their values for one more cycle after that.
    """

    def __init__(self, library: Library, engine: Engine, unit: str) -> None:
        self.circuit = circuit = Circuit(library, f"{unit}_unit", UNITS[unit].purpose)
        self.unit = unit
        self._engine, self._sequencer = engine, engine.sequencers[unit]
        limits = self._sequencer
        self._values = {name: _constant(value) for name, value in limits.constants.items()}
        self.upcoming = dict(self._values)
        count_bits, address_bits = limits.repeat_bits, limits.address_bits

        circuit.comment("The sequencer queues the next command's fields, and starts it once its waits are over.")
        own = [name for name in UNITS[unit].events if name != "settled" or engine.vector.settles]
        self._counts = {name: circuit.reg(f"{name}_count", limits.event_bits) for name in own}
        self.finish = circuit.wire("finish")
        word = circuit.input(f"{unit}_instruction", limits.instruction_bits)
        opcode = circuit.wire("opcode", limits.opcode_bits, word[-limits.opcode_bits :])
        which = circuit.wire("field", limits.field_bits, word[limits.value_bits : -limits.opcode_bits])
        value, may_start = (
            circuit.wire("value", limits.value_bits, word[: limits.value_bits]),
            circuit.wire("may_start"),
        )
        self._value, names = value, ("tested", "live", "drained")
        self._guarding = {name: circuit.wire(f"guard_{name}") if limits.has_guards else number(0, 1) for name in names}
        sequencer = circuit.block(
            "sequencer",
            "sequencer",
            {"ADDRESS_BITS": address_bits, "COUNT_BITS": count_bits, "LOOP_DEPTH": max(limits.loop_depth, 1)},
            {
                "clear": circuit.clear,
                "opcode": opcode.fit(3),
                "repeats": value[:count_bits],
                "distance": value.fit(address_bits) if limits.has_guards else number(0, address_bits),
                **self._guarding,
                "may_start": may_start,
                "finish": self.finish,
            },
            {"fetch": circuit.output(f"{unit}_fetch"), "address": circuit.output(f"{unit}_pc", address_bits)}
            | {"update": 1, "take": 1, "start": 1, "busy": 1, "done": 1, "skip": 1},
        )
        self.start, self.busy, self.done = sequencer["start"], sequencer["busy"], sequencer["done"]
        self._skip, self._take = sequencer["skip"], sequencer["take"]
        join([self.busy, self.done, sequencer["update"], self._take, self._skip, which]).discard()
        conditions = self._decode(which, value, sequencer["update"]) + self._waits()
        circuit.assign(may_start, vg.Ands(*conditions) if conditions else number(1, 1))
        if limits.has_guards and not own:
            circuit.assign(self._guarding["drained"], number(1, 1))

    def _decode(self, which: Bits, value: Bits, update: Bits) -> list[Node]:
        """Gives what must hold before the queued fields can be taken."""
        circuit, conditions = self.circuit, []
        updates, restarts, stored = [], [], {}
        for code, field in enumerate(self._sequencer.fields, 1):
            upcoming = circuit.reg(f"queued_{field.name}", field.bits)
            new = upcoming.v + value[: field.bits].v if field.running else value[: field.bits].v
            updates.append(vg.If(equals(which, code))(upcoming.set(new)))
            restarts.append(upcoming.set(number(field.first >> field.shift, field.bits)))
            self.upcoming[field.name] = _decoded(field, upcoming)
            stored[field.name] = upcoming.as_signed(field.signed)
        taken = {f.name: (stored[f.name], f.shift) for f in self._sequencer.fields if not is_sequencers(f.name)}
        if self._sequencer.reads_scalars:
            join(stored.values()).discard()
            cut, settled = with_scalars(circuit, self._engine, self._sequencer, stored, self.upcoming, update)
            if self._sequencer.has_guards:
                circuit.assign(self._guarding["live"], cut.pop("live"))
                circuit.assign(self._guarding["tested"], vg.Land(settled.v, circuit.input("scalars_ready").v))
            taken |= {name: (bits, 0) for name, bits in cut.items()}
            conditions.append(settled.v)
        taking = []
        for name, (bits, shift) in taken.items():
            current = circuit.reg(f"this_{name}", len(bits))
            taking.append(current.set(bits))
            self._values[name] = current.as_signed(bits.signed).shifted(shift)
        groups = (update, updates), (self._take, taking), (circuit.clear, restarts)
        circuit.clocked(*(vg.If(condition.v)(*statements) for condition, statements in groups if statements))
        return conditions

    def count(self, event: str, pulse: Bits | Node) -> None:
        """Give the unit an output that counts an event of its commands."""
        count = self._counter(self._counts[event], pulse)
        self.circuit.output(event, len(count), count)
        if event == list(self._counts)[-1] and self._sequencer.has_guards:
            taken = self.circuit.reg("taken_count", len(count))
            self.circuit.assign(self._guarding["drained"], vg.Eq(count.v, self._counter(taken, self._take).v))

    def _counter(self, count: Bits, pulse: Bits | Node) -> Bits:
        circuit, width = self.circuit, len(count)
        step = vg.If(circuit.clear.v)(count.set(number(0, width)))
        if self._sequencer.has_guards:
            step = step.Elif(self._skip.v)(count.set(count.v + self._value.fit(width).v))
        circuit.clocked(step.Elif(expression(pulse))(count.set(count.v + number(1, width).v)))
        return count

    def _waits(self) -> list[Node]:
        conditions = []
        for event in EVENTS:
            if wanted := self.upcoming.get(f"wait_{event}"):
                width = self._engine.sequencers[EVENTS[event]].event_bits
                count = self._counts.get(event) or self.circuit.input(event, width)
                conditions.append(vg.GreaterEq(count.v, wanted.fit(len(count)).v))
        return conditions

    def __getitem__(self, name: str) -> Bits:
        """A field that no command gives is 0."""
        return self._values.get(name) or number(0, 1)

    def fitted(self, **widths: int) -> dict[str, Bits]:
        return {name: self[name].fit(width) for name, width in widths.items()}

    def chosen(self, field: str, selector: str, width: int) -> Bits:
        """Of the numbered forms of a field, the one that another field picks."""
        numbers = [int(match[1]) for name in self._values if (match := re.fullmatch(rf"{field}_(\d+)", name))]
        options = [self[f"{field}_{index}"].fit(width) for index in range(1 + max(numbers))]
        return self.circuit.wire(f"chosen_{field}", width, choose(self[selector], options))

    def first_address(self, width: int) -> Bits:
        """That of the command's stream, moved by any scalar."""
        address = self.chosen("address", "stream", width)
        if "moved" not in self._values:
            return address
        return self.circuit.wire("moved_address", width, address.v + self["moved"].fit(width).v)

    def settings(self, ports: Iterable[str]) -> dict[str, Bits]:
        """The fields among a formula's ports."""
        return {name: self[name] for name in ports if name.startswith("setting_") or name == "pass_number"}

    def nest(
        self, prefix: str, firsts: Sequence[Bits], step: Bits, repeats: bool = False, levels: int = 1
    ) -> tuple[list[Bits], Bits, Bits]:
        """The loops that the fields of this prefix describe: their addresses, `at_end`, and whether all are at it.

        With `repeats`, they begin again after their last step.
        """
        circuit, name, width = self.circuit, f"{prefix}loops", len(firsts[0])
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
