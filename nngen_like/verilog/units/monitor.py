"""What the host can learn about a run: its counters, and its first error."""

from __future__ import annotations

import functools
import operator

import veriloggen as vg

from nngen_like.core.bits import unsigned_bits
from nngen_like.hardware.engine import Engine
from nngen_like.hardware.registers import (
    ERROR_BOUNDS,
    ERROR_CHECKSUM,
    ERROR_LENGTH,
    ERROR_STALLED,
    STALL_BITS,
    Register,
)
from nngen_like.hardware.units.unit import on_port
from nngen_like.verilog.hdl.circuit import Circuit, Library
from nngen_like.verilog.hdl.wiring import Bits, Node, number

from .bus_units import beat_shift, word_address_bits

MONITORED = {
    Register.ERROR: "run_error",
    Register.ERROR_ADDRESS: "run_error_address",
    Register.CYCLES: "run_cycles",
    Register.ARRAY_CYCLES: "run_array_cycles",
    Register.BYTES_READ: "run_bytes_read",
    Register.BYTES_WRITTEN: "run_bytes_written",
}
"""The port behind each of its registers."""


def monitor(library: Library, engine: Engine) -> Circuit:
    unit = Circuit(library, "monitor", "Counts each run's cycles and traffic, and catches error responses.")
    width, shift, address_bits = engine.config.ports.saxi_datawidth, beat_shift(engine), word_address_bits(engine)
    reset, begins = unit.input("reset"), unit.input("run_begins")

    masters = engine.config.ports.masters

    def handshake(bus: str, channel: str) -> Node:
        return vg.Land(unit.input(f"{bus}_{channel}valid").v, unit.input(f"{bus}_{channel}ready").v)

    def word_address(bus: str, channel: str) -> Bits:
        return unit.input(f"{bus}_{channel}addr", address_bits + shift).shifted(-shift)

    def count(register: Register, pulses: list[Node], unit_bits: int = 0) -> None:
        """Each pulse is worth 2**unit_bits."""
        total = unit.reg(name := register.name.lower(), width - unit_bits)
        gain = number(1, len(total))
        if len(pulses) > 1:
            bits = unsigned_bits(len(pulses))
            ones = (vg.Cat(number(0, bits - 1).v, pulse) for pulse in pulses)
            gain = unit.wire(f"{name}_now", bits, functools.reduce(operator.add, ones)).fit(len(total))
        zeroed = vg.If(vg.Lor(reset.v, begins.v))(total.set(number(0, len(total))))
        unit.clocked(zeroed.Elif(vg.Ors(*pulses))(total.set(total.v + gain.v)))
        unit.output(MONITORED[register], width, total.shifted(unit_bits))

    def watch(bus: str) -> dict[str, Bits]:
        reads = {"read_asked": handshake(bus, "ar"), "read_address": word_address(bus, "ar")}
        reads |= {"read_arrives": handshake(bus, "r"), "rlast": unit.input(f"{bus}_rlast")}
        writes = {"write_asked": handshake(bus, "aw"), "write_address": word_address(bus, "aw")}
        writes["write_answered"] = unit.input(f"{bus}_bvalid") if bus == masters[0] else number(0, 1)
        responses = {name: unit.input(f"{bus}_{name}", 2) for name in ("rresp", "bresp")}
        return unit.block(
            "bus_monitor",
            f"on_{bus}",
            {"ADDRESS_BITS": address_bits},
            {"reset": reset, "zero": begins} | reads | writes | responses,
            {"failed": 1, "error": 3, "error_address": address_bits},
        )

    count(Register.CYCLES, [unit.input("running").v])
    count(Register.ARRAY_CYCLES, [unit.input("array_works").v])
    count(Register.BYTES_READ, [handshake(bus, "r") for bus in masters], shift)
    count(Register.BYTES_WRITTEN, [handshake(masters[0], "w")], shift)
    watched = [watch(bus) for bus in masters]
    caught, failed = watched[0], vg.Ors(*(each["failed"].v for each in watched))
    for bus, later in zip(masters[1:], watched[1:], strict=True):  # of several errors, the lowest master's shows
        has_error = caught["error"][1].v
        caught = {
            name: unit.wire(f"{name}_up_to_{bus}", len(later[name]), vg.Cond(has_error, caught[name].v, later[name].v))
            for name in ("error", "error_address")
        }
    error = caught["error"]
    if engine.largest_scalar:
        too_long, refused = unit.input("scalars_failed"), unit.reg("length_refused")
        zeroed = vg.If(vg.Lor(reset.v, begins.v))(refused.set(number(0, 1)))
        unit.clocked(zeroed.Elif(vg.Land(too_long.v, vg.Ulnot(error[1].v)))(refused.set(number(1, 1))))
        failed = vg.Lor(failed, too_long.v)
        error = unit.wire("first_error", 3, vg.Cond(refused.v, number(ERROR_LENGTH, 3).v, error.v))
    if engine.loadable_hash:
        moves = [handshake(masters[0], "w"), *(handshake(bus, "r") for bus in masters)]
        stops, error = _program_errors(unit, engine, moves, error)
        failed = vg.Lor(failed, stops)
    unit.output("run_failed", 1, failed)
    unit.output(MONITORED[Register.ERROR], width, error.fit(width))
    unit.output(MONITORED[Register.ERROR_ADDRESS], width, caught["error_address"].shifted(shift).fit(width))
    return unit.finished()


def _program_errors(unit: Circuit, engine: Engine, moves: list[Node], of_bus: Bits) -> tuple[Node, Bits]:
    """Whether the run must stop, and the first error of any kind."""
    unit.comment(
        "A program is stopped if it is damaged, strays from its memory, or leaves the engine or the bus stuck."
    )
    ports, idle = range(engine.config.ports.maxi_ports), unit.reg("stuck_cycles", STALL_BITS + 1)
    is_quiet = vg.Ands(*(unit.input(name).v for name in ("writes_idle", *(on_port("reads_idle", n) for n in ports))))
    works = vg.Ors(*(unit.input(name).v for name in ("array_works", "vector_works", "program_moves", "extern_waits")))
    strays = (unit.input(f"{name}_strays").v for name in engine.sequencers if name.startswith(("read", "write")))
    causes = {ERROR_STALLED: idle[-1].v, ERROR_BOUNDS: vg.Ors(*strays), ERROR_CHECKSUM: unit.input("checksum_failed").v}
    code, zero = unit.reg("program_error", 4), number(0, 4)
    stops = unit.wire("program_stops", 1, vg.Land(vg.Ors(*causes.values()), vg.Ulnot(unit.clear.v)))
    unit.clocked(
        idle.set(idle.v + number(1, len(idle)).v),
        vg.If(vg.Ors(unit.clear.v, vg.Land(works, is_quiet), *moves))(idle.set(number(0, len(idle)))),
        vg.If(vg.Land(stops.v, vg.Ulnot(of_bus[1].v)))(
            *(vg.If(cause)(code.set(number(n, 4))) for n, cause in causes.items())
        ),
        vg.If(vg.Lor(unit.input("reset").v, unit.input("run_begins").v))(code.set(zero)),
    )
    return stops.v, unit.wire("first_error", 4, vg.Cond(code[3].v, code.v, of_bus.fit(4).v))
