"""The top module, which joins the units' ports by name."""

from __future__ import annotations

from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial

import veriloggen as vg

from nngen_like.hardware.accelerator import MOST_PORTS, Ports, Streams
from nngen_like.hardware.engine import Engine
from nngen_like.hardware.program import Design
from nngen_like.hardware.units import UNITS
from nngen_like.hardware.units.unit import Unit, on_port

from .hdl.circuit import Circuit, Library
from .hdl.wiring import join, number
from .ports import check_identifier, named_ports, port_list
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
from .units.stream_units import parameter_rom, stream_read_unit, stream_write_unit, streams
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


class Top:
    """A top module, whose `signals` go by the names that its parts know."""

    def __init__(self, library: Library, purpose: str, ports: Ports, streams: Streams | None) -> None:
        check_identifier("the module name", library.design)
        listed, self._named = port_list(ports, streams), named_ports(ports, streams).values()
        self.circuit = top = Circuit(library, "", purpose, clock=ports.clock_name)
        self.signals = {pin.name: (top.output if pin.is_output else top.input)(pin.name, pin.width) for pin in listed}
        self.outputs = [pin for pin in listed[len(self._named) :] if pin.is_output]
        _, reset, *interrupt = map(self.signals.pop, self._named)
        active = vg.Ulnot(reset.v) if ports.reset_polarity == "low" else reset.v
        self.signals["reset"] = top.wire(self.free("reset"), 1, active)
        self.signals |= dict(zip(["interrupt_request"], interrupt, strict=False))

    def free(self, name: str) -> str:
        """Users name three of the ports, and may take one of our names."""
        return self.free(f"{name}_") if name in self._named else name

    def finished(self) -> vg.Module:
        join(self.signals.values()).discard()
        return self.circuit.finished(self.free("unused")).module


def top_module(design: Design, name: str, parameters: bytes = b"") -> vg.Module:
    """Only a stream design holds its `parameters`."""
    engine, library = design.engine, Library(name)
    top = Top(library, _summary(design), engine.config.ports, engine.streams)
    circuit, signals, builders = top.circuit, top.signals, _BUILDERS
    if engine.stream:
        units = {"streams": streams(library, engine), "parameters": parameter_rom(library, engine, parameters)}
        builders = builders | {
            "read": lambda *_: stream_read_unit(library, design),
            "write": lambda *_: stream_write_unit(library, design),
        }
    else:
        units = {"registers": register_file(library, design), "monitor": monitor(library, engine)}
    units |= {"address_map": address_map(library, design)} if engine.config.use_map_ram else {}
    units |= {"scalars_unit": scalars_unit(library, engine)} if engine.largest_scalar else {}
    units |= {"program_loader": program_loader(library, engine)} if engine.loadable_hash else {}
    for unit, sequencer in engine.sequencers.items():
        if engine.loadable_hash:
            units[f"{unit}_queue"] = instruction_queue(library, sequencer)
        else:
            units[f"{unit}_rom"] = program_rom(library, sequencer, design.program)
        units[f"{unit}_unit"] = _checked(builders[unit](library, engine), UNITS[unit])
    driven = {port: bits for unit in units.values() for port, bits in unit.outputs.items()}
    constants = constant_outputs(engine)
    for pin in (pin for pin in top.outputs if pin.name not in driven):
        circuit.assign(signals[pin.name], constants.get(pin.name, number(0, pin.width)))
    signals |= {port: circuit.wire(top.free(port), len(bits)) for port, bits in driven.items() if port not in signals}
    lacking = (each for each in UNITS.values() if each.name not in engine.sequencers)
    idle = {port: value for each in lacking for port, value in each.when_absent.items()}
    for instance, part in units.items():
        if undriven := part.inputs.keys() - signals.keys() - idle.keys() - {"clk"}:
            raise LookupError(f"nothing drives the input {min(undriven)!r} of {instance}")
        tied = {port: number(idle[port], len(bits)) for port, bits in part.inputs.items() if port in idle}
        circuit.instance(part, top.free(instance), tied | signals, signals)
    return top.finished()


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
