"""The read and write units, which drive the AXI masters."""

from __future__ import annotations

import veriloggen as vg

from nngen_like.core.bits import index_bits
from nngen_like.hardware.accelerator import master
from nngen_like.hardware.engine import Engine
from nngen_like.hardware.units.unit import on_port
from nngen_like.verilog.hdl.circuit import Circuit, Library
from nngen_like.verilog.hdl.wiring import Bits, choose, number

from .descriptor import Descriptor


def beat_shift(engine: Engine) -> int:
    """Address bits within a bus word."""
    return index_bits(engine.config.bus_bits // 8)


def word_address_bits(engine: Engine) -> int:
    return engine.config.ports.maxi_addrwidth - beat_shift(engine)


def result_word_bits(engine: Engine) -> int:
    return max(engine.config.bus_bits, *(format.bits for format in engine.vector.formats))


def result_part_bits(engine: Engine) -> int:
    """They count the bus words in a word of results."""
    return max(index_bits(result_word_bits(engine) // engine.config.bus_bits), 1)


def read_unit(library: Library, engine: Engine, port: int = 0) -> Circuit:
    unit = (descriptor := Descriptor(library, engine, on_port("read", port))).circuit
    bus_bits, allowed = engine.config.bus_bits, unit.wire("allowed")
    is_shared = engine.config.use_map_ram or engine.loadable_hash  # with the loader of the map, or of the program
    bus = "engine" if is_shared and not port else master(port)
    bursts = _address_channel(descriptor, engine, f"{bus}_ar", allowed)
    unit.comment("Data: words wait in a short queue for the load unit.")
    channel = unit.block(
        "read_channel",
        "channel",
        {"BUS_BITS": bus_bits},
        {
            "reset": unit.input("reset"),
            "clear": unit.clear,
            "announced": bursts["announced"],
            "rdata": unit.input(f"{master(port)}_rdata", bus_bits),
            "rlast": unit.input(f"{master(port)}_rlast"),
            "rvalid": unit.input(f"{bus}_rvalid"),
            "word_taken": unit.input(on_port("bus_taken", port)),
        },
        {
            "allowed": allowed,
            "idle": 1,
            "rready": unit.output(f"{bus}_rready"),
            "word": unit.output(on_port("bus_word", port), bus_bits),
            "word_valid": unit.output(on_port("bus_valid", port)),
        },
    )
    bursts["ends_command"].discard()
    unit.output(on_port("reads_idle", port), 1, vg.Land(bursts["idle"].v, channel["idle"].v))
    return unit.finished()


def write_unit(library: Library, engine: Engine) -> Circuit:
    unit = (descriptor := Descriptor(library, engine, "write")).circuit
    bus_bits, word_bits, allowed = engine.config.bus_bits, result_word_bits(engine), unit.wire("allowed")
    bursts = _address_channel(descriptor, engine, "maxi_aw", allowed)
    unit.comment("Data: results go out behind their addresses.")
    channel = unit.block(
        "write_channel",
        "channel",
        {"BUS_BITS": bus_bits, "WORD_BITS": word_bits, "PART_BITS": result_part_bits(engine)},
        {
            "reset": unit.input("reset"),
            "clear": unit.clear,
            **{name: bursts[name] for name in ("announced", "length", "ends_command")},
            "word": unit.input("result_word", word_bits),
            "last_part": unit.input("result_last_part", result_part_bits(engine)),
            "word_valid": unit.input("result_valid"),
            "wready": unit.input("maxi_wready"),
            "bvalid": unit.input("maxi_bvalid"),
        },
        {
            "allowed": allowed,
            "idle": 1,
            "command_answered": 1,
            "word_taken": unit.output("result_taken"),
            "wdata": unit.output("maxi_wdata", bus_bits),
            "wstrb": unit.output("maxi_wstrb", bus_bits // 8),
            "wlast": unit.output("maxi_wlast"),
            "wvalid": unit.output("maxi_wvalid"),
        },
    )
    descriptor.count("written", channel["command_answered"])
    unit.output("writes_idle", 1, vg.Land(bursts["idle"].v, channel["idle"].v))
    unit.output("writes_done", 1, descriptor.done)
    return unit.finished()


def _address_channel(descriptor: Descriptor, engine: Engine, channel: str, allowed: Bits) -> dict[str, Bits]:
    unit = descriptor.circuit
    unit.comment("Addresses: the loops give each run's offset from its base, and runs are cut into bursts.")
    shift, address_bits = beat_shift(engine), word_address_bits(engine)
    offset_bits = max(engine.offset_bits, shift + 1)
    next_run = unit.wire("next_run")
    (offset,), _, last = descriptor.nest("", [descriptor.first_address(offset_bits)], next_run)

    base = unit.input("global_offset", address_bits)
    if engine.loadable_hash:
        allowed = _within_memory(descriptor, offset.shifted(-shift).fit(address_bits), next_run, allowed)
    else:
        bases, region = unit.input("bases", engine.bases * address_bits).split(engine.bases), descriptor["region"]
        bases[0].discard()
        chosen = choose(region, bases) if region.value is None else bases[region.value].v
        total, base = unit.wire("region_base", address_bits, chosen).v + base.v, unit.reg("base", address_bits)
        unit.clocked(base.set(total))

    beats_bits = max(len(descriptor["beats"]), 9)
    bursts = unit.block(
        "bursts",
        "bursts",
        {"ADDRESS_BITS": address_bits, "BEATS_BITS": beats_bits, "PAGE_BITS": min(8, 12 - shift)},
        {
            "reset": unit.input("reset"),
            "clear": unit.clear,
            "start": descriptor.start,
            "base": base,
            "run_offset": offset.shifted(-shift).fit(address_bits),
            "run_beats": descriptor["beats"].fit(beats_bits),
            "run_is_last": last,
            "allowed": allowed,
            "ready": unit.input(f"{channel}ready"),
        },
        {
            "finish": descriptor.finish,
            "next_run": next_run,
            "announced": 1,
            "valid": unit.output(f"{channel}valid"),
            "address": address_bits,
            "length": 8,
            "ends_command": 1,
            "idle": 1,
        },
    )
    unit.output(f"{channel}addr", address_bits + shift, bursts["address"].shifted(shift))
    unit.output(f"{channel}len", 8, bursts["length"])
    return bursts


def _within_memory(descriptor: Descriptor, offset: Bits, next_run: Bits, allowed: Bits) -> Bits:
    """Whether a run's bursts may go out."""
    unit, width = descriptor.circuit, max(len(offset), len(descriptor["beats"])) + 1
    unit.comment("A run that reaches the program, or beyond, ends the run of the engine instead.")
    last, limit = unit.reg("last_word", width), unit.input("program_word", len(offset))
    is_inside, is_judged = unit.reg("is_inside"), unit.reg("is_judged")
    unit.clocked(
        vg.If(next_run.v)(last.set(offset.fit(width).v + descriptor["beats"].fit(width).v)),
        vg.If(unit.clear.v)(last.set(number(0, width))),
        is_inside.set(vg.LessThan(last.v, limit.fit(width).v)),
        is_judged.set(vg.Ulnot(vg.Lor(next_run.v, unit.clear.v))),
    )
    unit.output(f"{descriptor.unit}_strays", 1, vg.Land(is_judged.v, vg.Ulnot(is_inside.v)))
    return unit.wire("may_go", 1, vg.Ands(allowed.v, is_judged.v, is_inside.v))


def constant_outputs(engine: Engine) -> dict[str, Bits]:
    """Full-width INCR bursts, and write responses always taken."""
    cache, protection, user = (15, 2, 1) if engine.config.axi_coherent else (3, 0, 0)
    values = {"size": (beat_shift(engine), 3), "burst": (1, 2), "lock": (0, 1), "qos": (0, 4)}
    values |= {"cache": (cache, 4), "prot": (protection, 3), "user": (user, 2)}
    pins = {f"{channel}{name}": number(*value) for channel in ("aw", "ar") for name, value in values.items()}
    pins["bready"] = number(1, 1)
    return {f"{bus}_{name}": bits for bus in engine.config.ports.masters for name, bits in pins.items()}
