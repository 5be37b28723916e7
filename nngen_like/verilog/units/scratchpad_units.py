"""The scratchpad, and the units that read and write it."""

from __future__ import annotations

import veriloggen as vg

from nngen_like.hardware.engine import Engine
from nngen_like.hardware.units.scratchpad import SCRATCHPAD_LATENCY, scratchpad_address_bits, scratchpad_rows
from nngen_like.verilog.hdl.circuit import Circuit, Library
from nngen_like.verilog.hdl.wiring import Bits, join, number

from .bus_units import beat_shift, result_part_bits, result_word_bits
from .descriptor import Descriptor


def scratchpad_read_unit(library: Library, engine: Engine) -> Circuit:
    unit = (descriptor := Descriptor(library, engine, "scratchpad_read")).circuit
    width, step = engine.load_bits, unit.wire("step")
    addresses, is_last = _addresses(descriptor, engine, step)
    unit.comment("The RAM. The loader copies weights into it, and the write unit keeps clear of those cycles.")
    shape = {"WIDTH": engine.config.bus_bits, "ROWS": scratchpad_rows(engine), "BANKS": engine.scratchpad_banks}
    data = unit.block(
        "scratchpad",
        "ram",
        shape | {"ULTRA": int(engine.config.ultra_ram)},
        _write_port(unit, engine) | {"read_addresses": addresses},
        {"read_data": width},
    )["read_data"]
    unit.block(
        "scratchpad_reader",
        "reader",
        {"WIDTH": width, "LATENCY": SCRATCHPAD_LATENCY - 1},
        {"clear": unit.clear, "start": descriptor.start, "is_last": is_last, "data": data}
        | {"word_taken": unit.input("scratchpad_taken")},
        {"finish": descriptor.finish, "step": step}
        | {"word": unit.output("scratchpad_word", width), "word_valid": unit.output("scratchpad_valid")},
    )
    return unit.finished()


def scratchpad_write_unit(library: Library, engine: Engine) -> Circuit:
    unit = (descriptor := Descriptor(library, engine, "scratchpad_write")).circuit
    width, step, banks = engine.config.bus_bits, unit.wire("step"), _written_banks(engine)
    addresses, is_last = _addresses(descriptor, engine, step)
    unit.output("from_results_addresses", len(addresses), addresses)
    word_bits, part_bits = result_word_bits(engine), result_part_bits(engine)
    unit.block(
        "scratchpad_writer",
        "writer",
        {"BUS_BITS": width, "WORD_BITS": word_bits, "PART_BITS": part_bits, "BANKS": banks},
        {
            **{"clear": unit.clear, "start": descriptor.start, "is_last": is_last},
            "port_claimed": unit.input("scratchpad_claimed") if _is_loaded(engine) else number(0, 1),
            "word": unit.input("result_word", word_bits),
            "last_part": unit.input("result_last_part", part_bits),
            "word_valid": unit.input("result_to_keep"),
        },
        {"finish": descriptor.finish, "step": step, "word_taken": unit.output("result_kept")}
        | {"write": unit.output("from_results_write", banks), "data": unit.output("from_results_data", banks * width)},
    )
    descriptor.count("kept", unit.delayed("late", {"finish": descriptor.finish}, 1, clear=True)["finish"])
    return unit.finished()


def _written_banks(engine: Engine) -> int:
    return min(engine.scratchpad_banks, result_word_bits(engine) // engine.config.bus_bits)


def _is_loaded(engine: Engine) -> bool:
    return any(buffer.name == "scratchpad" for buffer in engine.buffers)


def _addresses(descriptor: Descriptor, engine: Engine, step: Bits) -> tuple[Bits, Bits]:
    """The addresses of a step's words, one cycle later, and whether the step is the last."""
    unit, bits, shift = descriptor.circuit, scratchpad_address_bits(engine), beat_shift(engine)
    unit.comment("Addresses: a rolling buffer drops the high bits of the loops' offset, so its rows go round.")
    (offset,), at_end, last = descriptor.nest("", [descriptor.first_address(bits + shift)], step)
    at_end.discard()
    offset, base, wrap = (each.shifted(-shift).fit(bits) for each in (offset, descriptor["base"], descriptor["wrap"]))
    addresses = [unit.reg(f"word_address_{n}", bits) for n in range(engine.scratchpad_banks)]
    offsets = (offset.v + number(n, bits).v if n else offset.v for n in range(len(addresses)))
    unit.clocked(*(to.set(base.v + (own & vg.Unot(wrap.v))) for to, own in zip(addresses, offsets, strict=True)))
    return join(addresses), last


def _write_port(unit: Circuit, engine: Engine) -> dict[str, Bits]:
    """The loader writes one word at a time, so only the first word has a choice of writers."""
    width, bits, banks = engine.config.bus_bits, scratchpad_address_bits(engine), engine.scratchpad_banks
    sizes = {"write": 1, "addresses": bits, "data": width}
    given = {part: number(0, banks * size) for part, size in sizes.items()}
    if "scratchpad_write" in engine.sequencers:
        words = dict.fromkeys(sizes, _written_banks(engine)) | {"addresses": banks}
        given = {n: unit.input(f"from_results_{n}", words[n] * size).fit(banks * size) for n, size in sizes.items()}
    if _is_loaded(engine):
        loaded = {part: unit.input(f"to_scratchpad_{part}", size) for part, size in sizes.items()}
        for part, size in sizes.items():
            first = unit.wire(f"first_{part}", size, vg.Cond(loaded["write"].v, loaded[part].v, given[part][:size].v))
            given[part] = join([first, given[part][size:]])
    write, addresses, data = unit.registered(**{f"ram_{part}": bits for part, bits in given.items()})
    return {"write": write, "write_addresses": addresses, "write_data": data}
