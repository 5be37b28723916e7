"""What a stream design has in place of its AXI masters and registers: RAMs, and the units that read and write them."""

from __future__ import annotations

from enum import IntEnum

import veriloggen as vg

from nngen_like.core.bits import index_bits, unsigned_bits
from nngen_like.hardware.engine import Engine, StreamMemory
from nngen_like.hardware.program import Design
from nngen_like.verilog.hdl.circuit import Circuit, Library
from nngen_like.verilog.hdl.wiring import Bits, choose, number

from .bus_units import beat_shift, result_part_bits, result_word_bits
from .descriptor import Descriptor
from .rom import wrapped

_WORDS_IN_A_BLOCK = 256  # Yosys takes far longer to read one long one


class _Ram(IntEnum):
    WORK = 0
    INPUTS = 1
    PARAMETERS = 2


def _memory(engine: Engine) -> StreamMemory:
    assert engine.stream is not None
    return engine.stream


def _address_bits(engine: Engine) -> int:
    return max(index_bits(max(_memory(engine).depths)), 1)


def _homes(design: Design) -> list[tuple[_Ram, int]]:
    """For each region, its RAM and its first word there."""
    memory = _memory(design.engine)
    outputs, inputs = memory.batch * memory.output_words, memory.batch * memory.input_words
    starts = {_Ram.PARAMETERS: outputs + inputs, _Ram.INPUTS: outputs, _Ram.WORK: 0}
    words = (region.address >> beat_shift(design.engine) for region in design.program.regions[1:])
    return [(_Ram.WORK, outputs), *(next((ram, n - at) for ram, at in starts.items() if n >= at) for n in words)]


def _walker(descriptor: Descriptor, design: Design, advance: Bits, step: Bits) -> dict[str, Bits]:
    unit, bits, shift = descriptor.circuit, _address_bits(design.engine), beat_shift(design.engine)
    unit.comment("Addresses: the loops give each run's offset from its region's first word.")
    next_run, beats = unit.wire("next_run"), descriptor["beats"].fit(min(len(descriptor["beats"]), bits))
    (offset,), at_end, last = descriptor.nest("", [descriptor.first_address(bits + shift)], next_run)
    at_end.discard()
    base = unit.wire("base", bits, choose(descriptor["region"], [number(word, bits) for _, word in _homes(design)]))
    return unit.block(
        "word_walker",
        "walker",
        {"ADDRESS_BITS": bits, "BEATS_BITS": len(beats)},
        {"clear": unit.clear, "advance": advance, "step": step, "base": base}
        | {"run_offset": offset.shifted(-shift), "run_beats": beats, "run_is_last": last},
        {"next_run": next_run, "is_last": 1, "address": bits},
    )


def stream_read_unit(library: Library, design: Design) -> Circuit:
    unit = (descriptor := Descriptor(library, design.engine, "read")).circuit
    advance, step, width = unit.wire("advance"), unit.wire("step"), design.engine.config.bus_bits
    walker = _walker(descriptor, design, advance, step)
    unit.block(
        "word_reader",
        "reader",
        {},
        {"clear": unit.clear, "start": descriptor.start, "is_last": walker["is_last"]}
        | {"word_taken": unit.input("bus_taken")},
        {"finish": descriptor.finish, "advance": advance, "step": step, "word_valid": unit.output("bus_valid")},
    )
    unit.output("asked_now", 1, advance)
    unit.output("asked_address", len(walker["address"]), walker["address"])
    unit.comment("All RAMs are read, and the region says whose word counts.")
    addressed, read = unit.reg("addressed_ram", 2), unit.reg("read_ram", 2)
    rams = choose(descriptor["region"], [number(ram, 2) for ram, _ in _homes(design)])
    unit.clocked(vg.If(advance.v)(addressed.set(rams), read.set(addressed)))
    unit.output("bus_word", width, choose(read, [unit.input(f"from_{ram.name.lower()}", width) for ram in _Ram]))
    return unit.finished()


def stream_write_unit(library: Library, design: Design) -> Circuit:
    engine = design.engine
    unit = (descriptor := Descriptor(library, engine, "write")).circuit
    step, width = unit.wire("step"), engine.config.bus_bits
    walker, word_bits, part_bits = (
        _walker(descriptor, design, number(1, 1), step),
        result_word_bits(engine),
        result_part_bits(engine),
    )
    unit.block(
        "scratchpad_writer",
        "writer",
        {"BUS_BITS": width, "WORD_BITS": word_bits, "PART_BITS": part_bits},
        {
            **{"clear": unit.clear, "start": descriptor.start, "is_last": walker["is_last"]},
            "port_claimed": number(0, 1),
            "word": unit.input("result_word", word_bits),
            "last_part": unit.input("result_last_part", part_bits),
            "word_valid": unit.input("result_valid"),
        },
        {"finish": descriptor.finish, "step": step, "word_taken": unit.output("result_taken")}
        | {"write": unit.output("stored_now"), "data": unit.output("stored_word", width)},
    )
    unit.output("stored_address", len(walker["address"]), walker["address"])
    descriptor.count("written", descriptor.finish)
    unit.output("writes_done", 1, descriptor.done)
    return unit.finished()


def streams(library: Library, engine: Engine) -> Circuit:
    unit = Circuit(library, "streams", "Takes samples in, starts the engine, holds its tensors, and sends results out.")
    memory, width, bits = _memory(engine), engine.config.bus_bits, _address_bits(engine)
    reset, started, ended = unit.input("reset"), unit.wire("started"), unit.wire("ended")
    asked, stored, word = (
        unit.input("asked_address", bits),
        unit.input("stored_address", bits),
        unit.input("stored_word", width),
    )
    read, write, is_output = unit.input("asked_now"), unit.input("stored_now"), unit.wire("is_output")

    def ring(words: int, ring_bits: int) -> dict[str, int]:
        return {"WIDTH": width, "WORDS": words, "BATCH": memory.batch, "RING_BITS": ring_bits}

    receiver = unit.block(
        "frame_receiver",
        "receiver",
        ring(memory.input_words, memory.input_ring_bits) | {"COUNT_BITS": unsigned_bits(memory.batch)},
        {name: unit.input(f"s_axis_{name}", width if name == "tdata" else 1) for name in ("tdata", "tvalid", "tlast")}
        | {
            "reset": reset,
            "batch_taken": started,
            "read": read,
            "offset": asked.fit(memory.input_ring_bits),
        },
        {
            "tready": unit.output("s_axis_tready"),
            "dropped": unit.output("frame_dropped"),
            "word": unit.output("from_inputs", width),
            **dict.fromkeys(("arrives", "has_batch"), 1),
        },
    )
    last_output = number(memory.batch * memory.output_words - 1, bits)
    unit.assign(is_output, vg.Land(write.v, vg.LessEq(stored.v, last_output.v)))
    sender = unit.block(
        "frame_sender",
        "sender",
        ring(memory.output_words, memory.output_ring_bits),
        {"reset": reset, "arrives": receiver["arrives"], "batch_taken": started, "batch_done": ended, "word": word}
        | {"write": is_output, "offset": stored.fit(memory.output_ring_bits)}
        | {"tready": unit.input("m_axis_tready")},
        {name: unit.output(f"m_axis_{name}", width if name == "tdata" else 1) for name in ("tdata", "tvalid", "tlast")}
        | {"has_room": 1},
    )
    may_start = vg.Land(receiver["has_batch"].v, sender["has_room"].v)
    unit.block(
        "batch_control",
        "control",
        {},
        {"reset": reset, "may_start": may_start, "writes_done": unit.input("writes_done")},
        {"started": started, "ended": ended, "clear": unit.output("clear")},
    )
    work_bits = max(index_bits(memory.work_words), 1)
    unit.block(
        "word_ram",
        "work",
        {"WIDTH": width, "WORDS": max(memory.work_words, 2), "ADDRESS_BITS": work_bits},
        {"write": write, "write_address": stored.fit(work_bits), "write_data": word}
        | {"read": read, "read_address": asked.fit(work_bits)},
        {"read_data": unit.output("from_work", width)},
    )
    return unit.finished()


def parameter_rom(library: Library, engine: Engine, parameters: bytes) -> Circuit:
    purpose = "The weights and all that the quantizer chose. Only this module changes when the network is retrained."
    rom, width, data = Circuit(library, "parameters", purpose), engine.config.bus_bits, memoryview(parameters)
    count, size = max(_memory(engine).parameter_words, 2), width // 8
    rom.wire("address", index_bits(count), rom.input("asked_address", _address_bits(engine)).fit(index_bits(count)))
    rom.input("asked_now")
    word, lines = rom.reg("word", width), [f"reg [{width - 1}:0] words [0:{count - 1}];"]
    lines.append("always @(posedge clk) if (asked_now) word <= words[address];")
    values = [f"words[{n}] = {width}'h{int.from_bytes(data[n * size :][:size], 'little'):x};" for n in range(count)]
    for first in range(0, count, _WORDS_IN_A_BLOCK):
        lines += "initial begin", *wrapped(values[first : first + _WORDS_IN_A_BLOCK], "  "), "end"
    rom.verbatim("\n".join(lines))
    rom.output("from_parameters", width, word)
    return rom.finished()
