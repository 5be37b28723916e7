"""The cells of a unit's program: its ROM, its sequencer, its descriptor and the loops that this drives."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from nngen_like.core.bits import unsigned_bits
from nngen_like.hardware.engine import Engine, Sequencer
from nngen_like.hardware.instruction_set import QUEUED, WORD_BYTES
from nngen_like.hardware.program import Instruction

from .cells import Cells, registers, total
from .families import Family
from .memories import ram, rom, varying_bits

_SEQUENCER_FLAGS = 8
_QUEUE_GATES, _FETCH_GATES, _FETCHED_BYTES = 70, 700, 1024


def sequencer_cells(family: Family, sequencer: Sequencer) -> Cells:
    count_bits, address_bits = sequencer.repeat_bits, sequencer.address_bits
    state = _SEQUENCER_FLAGS + 2 * address_bits + sequencer.loop_depth * (count_bits + address_bits)
    return registers(state) + family.gates(state + _SEQUENCER_FLAGS) + _descriptor(family, sequencer)


def loop_cells(family: Family, sequencer: Sequencer, address_bits: int) -> Cells:
    """A counter for each loop, and for each address an adder that chooses among the loops' jumps."""
    varying = {field.name: field.bits + field.shift for field in sequencer.fields}
    widths = {name: unsigned_bits(abs(value)) for name, value in sequencer.constants.items()} | varying
    counters: dict[str, list[int]] = defaultdict(list)
    jumps: dict[str, int] = defaultdict(int)
    for name, bits in widths.items():
        if match := re.fullmatch(r"(\w*)count_\d+", name):
            counters[match[1]].append(bits)
        elif match := re.fullmatch(r"(\w*jump_\d+)_\d+", name):
            jumps[match[1]] += name in varying
    counter_bits = sum((max(levels) + 1) * len(levels) for levels in counters.values())
    addresses = total(
        family.accumulator(address_bits) + family.multiplexer(ways, address_bits) for ways in jumps.values()
    )
    streams = sum(bool(re.fullmatch(r"address_\d+", name)) for name in widths) if sequencer.varies("stream") else 1
    addresses += family.multiplexer(streams, address_bits)
    loaded_bits = sum(bits for name, bits in varying.items() if "count_" in name)  # a constant is a reset value
    return registers(counter_bits) + family.gates(counter_bits / 2 + loaded_bits * 1.5) + addresses


def rom_cells(family: Family, sequencer: Sequencer, code: Sequence[Instruction]) -> Cells:
    shifts: dict[str | None, int] = {field.name: field.shift for field in sequencer.fields}
    values = {word.value >> shifts.get(word.field, 0) for word in code}
    opcodes = {int(word.opcode) for word in code}
    width = (
        varying_bits(opcodes, sequencer.opcode_bits)
        + len(sequencer.fields).bit_length()
        + varying_bits(values, sequencer.value_bits)
    )
    return rom(family, len(code), width) + registers(width)


def queue_cells(family: Family) -> Cells:
    """In place of a ROM, where programs come from memory."""
    return ram(family, QUEUED, 8 * WORD_BYTES, clocked=False) + family.gates(_QUEUE_GATES) + registers(2 * _QUEUE_GATES)


def fetch_cells(family: Family, engine: Engine) -> Cells:
    bus = engine.config.bus_bits
    fetched = ram(family, _FETCHED_BYTES * 8 // bus, bus, clocked=False) + family.multiplexer(bus // 32, 32)
    return fetched + family.gates(_FETCH_GATES) + registers(_FETCH_GATES)


def _descriptor(family: Family, sequencer: Sequencer) -> Cells:
    """Each field is queued, then copied for the unit. A wait is compared with a counter instead."""
    cells = family.gates(len(sequencer.fields))
    for field in sequencer.fields:
        is_wait = field.name.startswith("wait_")
        cells += registers(2 * field.bits) + family.adder(field.bits * (field.running + is_wait))
    return cells
