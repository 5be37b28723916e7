"""The top module, which joins the units' ports by name."""

from __future__ import annotations

from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial

import veriloggen as vg

from nngen_like.hardware.accelerator import MOST_PORTS
from nngen_like.hardware.engine import Engine
from nngen_like.hardware.program import Design
from nngen_like.hardware.units import UNITS
from nngen_like.hardware.units.unit import Unit, on_port

from .hdl.circuit import Circuit, Library
from .hdl.wiring import join, number
from .ports import check_identifier, port_list
from .units.address_map import address_map
from .units.bus_units import constant_outputs, read_unit, write_unit
from .units.dot_unit import dot_unit
from .units.host_unit import host_unit
from .units.load_unit import load_unit
from .units.monitor import monitor
from .units.program_loader import instruction_queue, program_loader
from .units.register_file import register_file
from .units.rom import program_rom
from .units.scalars import scalars_unit
from .units.scratchpad_units import scratchpad_read_unit, scratchpad_write_unit
from .units.vector_unit import vector_unit

_BUILDERS: dict[str, Callable[[Library, Engine], Circuit]] = {
    **{on_port("read", port): partial(read_unit, port=port) for port in range(MOST_PORTS)},
    **{on_port("load", port): partial(load_unit, port=port) for port in range(MOST_PORTS)},
    "scratchpad_read": scratchpad_read_unit,
    "scratchpad_write": scratchpad_write_unit,
    "dot": dot_unit,
    "vector": vector_unit,
    "write": write_unit,
    "host": host_unit,
}


def top_module(design: Design, name: str) -> vg.Module:
    engine = design.engine
    check_identifier("the module name", name)
    ports, library = engine.config.ports, Library(name)
    listed = port_list(ports)
    top = Circuit(library, "", _summary(design), clock=ports.clock_name)
    signals = {port.name: (top.output if port.is_output else top.input)(port.name, port.width) for port in listed}
    chosen_names = {port.name: signals.pop(port.name) for port in listed[: 2 + ports.interrupt_enable]}

    def free(name: str) -> str:
        """Users name three of the ports, and may take one of our names."""
        return free(f"{name}_") if name in chosen_names else name

    reset = chosen_names[ports.reset_name].v
    signals["reset"] = top.wire(free("reset"), 1, vg.Ulnot(reset) if ports.reset_polarity == "low" else reset)
    if ports.interrupt_enable:
        signals["interrupt_request"] = chosen_names[ports.interrupt_name]

    units = {"registers": register_file(library, design), "monitor": monitor(library, engine)}
    units |= {"address_map": address_map(library, design)} if engine.config.use_map_ram else {}
    units |= {"scalars_unit": scalars_unit(library, engine)} if engine.largest_scalar else {}
    units |= {"program_loader": program_loader(library, engine)} if engine.loadable_hash else {}
    for unit, sequencer in engine.sequencers.items():
        if engine.loadable_hash:
            units[f"{unit}_queue"] = instruction_queue(library, sequencer)
        else:
            units[f"{unit}_rom"] = program_rom(library, sequencer, design.program)
        units[f"{unit}_unit"] = _checked(_BUILDERS[unit](library, engine), UNITS[unit])
    driven = {port: bits for unit in units.values() for port, bits in unit.outputs.items()}
    constants = constant_outputs(engine)
    for port in listed[2 + ports.interrupt_enable :]:
        if port.is_output and port.name not in driven:
            top.assign(signals[port.name], constants.get(port.name, number(0, port.width)))
    signals |= {port: top.wire(free(port), len(bits)) for port, bits in driven.items() if port not in signals}
    lacking = (each for each in UNITS.values() if each.name not in engine.sequencers)
    idle = {port: value for each in lacking for port, value in each.when_absent.items()}
    for instance, circuit in units.items():
        if undriven := circuit.inputs.keys() - signals.keys() - idle.keys() - {"clk"}:
            raise LookupError(f"nothing drives the input {min(undriven)!r} of {instance}")
        tied = {port: number(idle[port], len(bits)) for port, bits in circuit.inputs.items() if port in idle}
        top.instance(circuit, free(instance), tied | signals, signals)
    join(signals.values()).discard()
    return top.finished(free("unused")).module


def _checked(circuit: Circuit, unit: Unit) -> Circuit:
    declared = *unit.outputs, *unit.events, f"{unit.name}_fetch", f"{unit.name}_pc"
    for port in circuit.outputs:
        if not any(fnmatchcase(port, pattern) for pattern in declared):
            raise LookupError(f"the {unit.name} unit does not declare its output {port!r}")
    return circuit


def _summary(design: Design) -> str:
    engine = design.engine
    array = ""
    if engine.array:
        pixels = f" for each of {engine.array.pixels} pixels" * (engine.array.pixels > 1)
        array = f"an array of {engine.array.inputs} x {engine.array.outputs} multipliers{pixels}, "
    array += f"a window unit of {engine.vector.window.taps} taps, " if engine.vector.window else ""
    held = engine.scratchpad_words * engine.config.bus_bits // 8
    array += f"a scratchpad of {held:,} bytes, " * bool(held)
    jobs = "programs from memory" if engine.loadable_hash else f"{len(design.program.steps)} jobs"
    return (
        f"Generated by nngen_like: {jobs} on {array}{engine.vector.lanes} vector lanes and a "
        f"{engine.config.bus_bits}-bit bus. Each unit runs its own program, and waits on the others' counts."
    )
