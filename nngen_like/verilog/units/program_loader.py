"""Where programs come from memory: the unit that fetches and checks them, and each other unit's queue."""

from __future__ import annotations

import veriloggen as vg

from nngen_like.core.bits import index_bits
from nngen_like.hardware.engine import Engine, Sequencer
from nngen_like.hardware.instruction_set import LAYOUT, QUEUED
from nngen_like.verilog.hdl.circuit import Circuit, Library
from nngen_like.verilog.hdl.wiring import Bits, equals, join, number

from .bus_units import beat_shift, word_address_bits

_BURST_BYTES = 256
_QUEUED_BITS = sum(LAYOUT.values()) - LAYOUT["unit"]


def program_loader(library: Library, engine: Engine) -> Circuit:
    unit = Circuit(
        library, "program_loader", "Fetches the program, checks it, and deals its instructions to the units."
    )
    shift, bits, bus_bits = beat_shift(engine), word_address_bits(engine), engine.config.bus_bits
    taken = unit.wire("word_taken")
    first = unit.reg("first_word", bits)
    unit.clocked(first.set(unit.input("global_offset", bits).v + unit.input("program_word", bits).v))
    outputs: dict[str, Bits | int] = {"address": bits, "word": bus_bits, "word_valid": 1}
    outputs |= {f"unit_{name}": unit.output(f"engine_{name}") for name in ("arready", "rvalid")}
    outputs |= {name: unit.output(f"maxi_{name}") for name in ("arvalid", "rready")}
    outputs |= {"length": unit.output("maxi_arlen", 8), "idle": unit.output("fetches_idle")}
    fetch = unit.block(
        "program_fetch",
        "fetch",
        {"ADDRESS_BITS": bits, "BUS_BITS": bus_bits, "BURST_BITS": index_bits(_BURST_BYTES) - shift},
        {"reset": unit.input("reset"), "clear": unit.clear, "first_word": first, "word_taken": taken}
        | {"words": unit.input("program_words", bits), "unit_length": unit.input("engine_arlen", 8)}
        | {"unit_address": unit.input("engine_araddr", bits + shift).shifted(-shift)}
        | {f"unit_{name}": unit.input(f"engine_{name}") for name in ("arvalid", "rready")}
        | {name: unit.input(f"maxi_{name}") for name in ("arready", "rlast", "rvalid")}
        | {"rdata": unit.input("maxi_rdata", bus_bits)},
        outputs,
    )
    unit.output("maxi_araddr", bits + shift, fetch["address"].shifted(shift))
    deals = unit.wire("deals")
    checked = unit.block(
        "program_check",
        "check",
        {"BUS_BITS": bus_bits},
        {"clear": unit.clear, "word": fetch["word"], "word_valid": fetch["word_valid"], "taken": deals}
        | {"seed": unit.input("program_hash", 32).v ^ number(engine.loadable_hash, 32).v},
        {"word_taken": taken, "failed": unit.output("checksum_failed"), "instruction": 32, "valid": 1},
    )

    unit.comment("An instruction waits until its unit's queue has room. One for no unit is dropped.")
    owner = checked["instruction"][_QUEUED_BITS:]
    own = {name: equals(owner, n) for n, name in enumerate(engine.sequencers)}
    is_full = vg.Ors(*(vg.Land(is_own, vg.Ulnot(unit.input(f"{name}_has_room").v)) for name, is_own in own.items()))
    unit.assign(deals, vg.Land(checked["valid"].v, vg.Ulnot(is_full)))
    unit.output("dealt", _QUEUED_BITS, *unit.registered(instruction=checked["instruction"][:_QUEUED_BITS]))
    for name, is_own in own.items():
        (gets,) = unit.registered(**{f"for_{name}": unit.wire(f"is_for_{name}", 1, vg.Land(deals.v, is_own))})
        unit.output(f"dealt_to_{name}", 1, gets)
    unit.output("program_moves", 1, deals)
    return unit.finished()


def instruction_queue(library: Library, sequencer: Sequencer) -> Circuit:
    name = sequencer.unit
    fields = ", ".join(f"{number} {field.name}" for number, field in enumerate(sequencer.fields, 1))
    queue = Circuit(library, f"{name}_queue", f"The {name} unit's next instructions. Its fields are: {fields}.")
    join([queue.input(f"{name}_pc", sequencer.address_bits)]).discard()
    queue.block(
        "instruction_queue",
        "queue",
        {"FIELD_BITS": sequencer.field_bits, "VALUE_BITS": sequencer.value_bits, "DEPTH_BITS": index_bits(QUEUED)},
        {"clear": queue.clear, "push": queue.input(f"dealt_to_{name}"), "pushed": queue.input("dealt", _QUEUED_BITS)}
        | {"fetch": queue.input(f"{name}_fetch")},
        {
            "has_room": queue.output(f"{name}_has_room"),
            "instruction": queue.output(f"{name}_instruction", sequencer.instruction_bits),
        },
    )
    return queue.finished()
