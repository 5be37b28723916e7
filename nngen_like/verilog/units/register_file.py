"""The control registers behind the AXI4-Lite slave."""

from __future__ import annotations

import veriloggen as vg

from nngen_like.core.bits import index_bits
from nngen_like.hardware.program import Design
from nngen_like.hardware.registers import ISR_BUSY, ISR_EXTERN, MapRegister, Register
from nngen_like.hardware.units.unit import on_port
from nngen_like.verilog.hdl.circuit import Circuit, Library, as_comment
from nngen_like.verilog.hdl.wiring import Bits, Node, equals, join, number

from .bus_units import beat_shift, word_address_bits
from .monitor import MONITORED


def register_file(library: Library, design: Design) -> Circuit:
    return _RegisterFile(library, design).unit.finished()


class _RegisterFile:
    def __init__(self, library: Library, design: Design) -> None:
        engine, self._regions = design.engine, design.program.regions
        self._engine, self._config = engine, engine.config
        self.unit = unit = Circuit(library, "registers", "The host's view: control, interrupts and base addresses.")
        self._width = engine.config.ports.saxi_datawidth
        self._reset = unit.input("reset")
        self._readable: dict[int, Bits] = {Register.DESIGN_HASH: number(design.hash, self._width)}
        if not engine.loadable_hash:
            self._readable[Register.ADDRESS_SPACE] = number(design.program.address_space, self._width)
        self._readable |= {register: unit.input(port, self._width) for register, port in MONITORED.items()}
        self._read_value = unit.reg("read_value", self._width)
        self._data = unit.input("saxi_wdata", self._width)
        self._slave = self._lite_slave()

        for index in range(4):
            self._writable(Register.HEADER0 + index, f"header{index}", getattr(engine.config, f"header{index}"))
        started, ended, step = self._run_control()
        self._readable[Register.EXTERN_SEND] = unit.input("extern_opcode", self._width)
        unit.output("extern_answered", 1, self._one_written(Register.EXTERN_RECV))
        self._interrupts({ISR_BUSY: ended, ISR_EXTERN: unit.input("extern_begins")})
        if engine.config.measurable_main_fsm:
            self._step_counter(started, step)
        self._addresses()
        self._read_multiplexer()

    def _lite_slave(self) -> dict[str, Bits]:
        self.unit.comment("The AXI4-Lite slave.")
        unit, width = self.unit, self._width
        address_bits, shift = self._config.ports.saxi_addrwidth, index_bits(width // 8)
        # An interconnect leaves the slave's own base in the upper address bits.
        bases = len(MapRegister) if self._config.use_map_ram else self._engine.bases
        index_width = index_bits(Register.GLOBAL_ADDR + bases)
        inputs = {name: unit.input(f"saxi_{name}") for name in ("awvalid", "wvalid", "bready", "arvalid", "rready")}
        for name in "awaddr", "araddr":
            inputs[name] = unit.input(f"saxi_{name}", address_bits).shifted(-shift).fit(index_width)
        inputs |= {"reset": self._reset, "wstrb": unit.input("saxi_wstrb", width // 8), "read_value": self._read_value}
        outputs = {name: unit.output(f"saxi_{name}") for name in ("awready", "wready", "bvalid", "arready", "rvalid")}
        return unit.block(
            "lite_slave",
            "slave",
            {"INDEX_BITS": index_width, "WIDTH": width},
            inputs,
            {**outputs, "rdata": unit.output("saxi_rdata", width)}
            | {"write_bytes": width // 8, "write_index": index_width, "read_index": index_width},
        )

    def _writable(self, index: int, name: str, initial: int = 0, width: int | None = None) -> Bits:
        register = self._readable[index] = self.unit.reg(name, width or self._width)
        writes = [
            vg.If(self._slave["write_bytes"][low // 8].v)(part.set(self._data[low : low + len(part)]))
            for low in range(0, len(register), 8)
            for part in [register[low : low + 8]]
        ]
        reset = vg.If(self._reset.v)(register.set(number(initial, len(register))))
        self.unit.clocked(reset.Elif(equals(self._slave["write_index"], index))(*writes))
        return register

    def _one_written(self, index: int, bit: int = 0) -> Node:
        return vg.Ands(self._slave["write_bytes"][0].v, equals(self._slave["write_index"], index), self._data[bit].v)

    def _run_control(self) -> tuple[Bits, Bits, Bits]:
        self.unit.comment("Start, abort and the end of a run.")
        unit = self.unit
        start = unit.wire("start_written", 1, self._one_written(Register.START))
        reading = (on_port("reads_idle", port) for port in range(self._config.ports.maxi_ports))
        others = ["writes_idle", *["fetches_idle"] * bool(self._engine.loadable_hash)]
        control = unit.block(
            "run_control",
            "run",
            {},
            {
                "reset": self._reset,
                "start_written": start,
                "reset_written": vg.Lor(self._one_written(Register.RESET), unit.input("run_failed").v),
                "hold": unit.input("map_loading") if self._config.use_map_ram else number(0, 1),
                "programs_done": vg.Land(unit.input("writes_done").v, unit.input("externs_done").v),
                "bus_idle": vg.Ands(*(unit.input(name).v for name in (*reading, *others))),
            },
            {"clear": unit.output("clear"), "busy": 1, "aborting": 1, "ended": 1},
        )
        unit.output("running", 1, control["busy"])
        steps = (unit.input(name, self._engine.step_bits).v for name in ("extern_step", "step"))
        running = unit.wire("busy_step", self._engine.step_bits, vg.Cond(unit.input("extern_waits").v, *steps))
        step = unit.wire("current_step", len(running), vg.Cond(control["busy"].v, running.v, number(0, len(running)).v))
        self._readable |= {Register.BUSY: control["busy"], Register.RESET: control["aborting"], Register.STEP: step}
        started = unit.wire("started", 1, vg.Land(start.v, vg.Ulnot(control["busy"].v)))
        unit.output("run_begins", 1, started)
        return started, control["ended"], step

    def _interrupts(self, causes: dict[int, Bits]) -> None:
        self.unit.comment("A status bit stays set until the host acknowledges it.")
        unit = self.unit
        status = self._readable[Register.INTERRUPT_ISR] = unit.reg("interrupt_isr", 2)
        enabled = self._writable(Register.INTERRUPT_IER, "interrupt_ier", width=2)
        unit.clocked(
            *(
                vg.If(self._one_written(Register.INTERRUPT_IAR, bit))(status[bit].set(number(0, 1)))
                for bit in range(len(status))
            ),
            *(vg.If(cause.v)(status[bit].set(number(1, 1))) for bit, cause in causes.items()),
            vg.If(self._reset.v)(status.set(number(0, 2))),
        )
        if self._config.ports.interrupt_enable:
            unit.output("interrupt_request", 1, vg.Uor(status.v & enabled.v))

    def _step_counter(self, started: Bits, step: Bits) -> None:
        self.unit.comment("Counts the cycles of one chosen step.")
        target = self._writable(Register.COUNT_STEP, "count_step")
        self._readable[Register.COUNT] = self.unit.block(
            "step_counter",
            "counter",
            {"WIDTH": self._width},
            {
                "zero": vg.Lor(self._reset.v, started.v),
                "in_target": vg.Eq(target.v, step.fit(self._width).v),
                "divider": self._writable(Register.COUNT_DIVIDER, "count_divider"),
            },
            {"count": self._width},
        )["count"]

    def _addresses(self) -> None:
        def in_bus_words(address: Bits) -> Bits:
            return address.shifted(-beat_shift(self._engine)).fit(word_address_bits(self._engine))

        offset = self._writable(Register.GLOBAL_OFFSET, "offset", self._config.default_global_addr_offset)
        self.unit.output("global_offset", word_address_bits(self._engine), in_bus_words(offset))
        if self._engine.loadable_hash:
            for register, port in (Register.PROGRAM_ADDRESS, "program_word"), (Register.PROGRAM_BYTES, "program_words"):
                words = in_bus_words(self._writable(register, register.name.lower()))
                self.unit.output(port, len(words), words)
            self.unit.output("program_hash", 32, self._writable(Register.PROGRAM_HASH, "expected_hash", width=32))
            return
        if self._config.use_map_ram:
            self._address_map()
            return
        bases = []
        for index, region in enumerate(self._regions):
            self.unit.comment(f"Register {Register.GLOBAL_ADDR + index}: the base of {as_comment(region.name)}")
            bases.append(in_bus_words(self._writable(Register.GLOBAL_ADDR + index, f"base_{index}", region.address)))
        self.unit.output("bases", sum(map(len, bases)), join(bases))

    def _address_map(self) -> None:
        unit, width = self.unit, self._config.ports.maxi_addrwidth
        unit.output("map_requested", 1, self._one_written(MapRegister.LOAD_GLOBAL_ADDR_MAP))
        unit.output("map_address", width, self._writable(MapRegister.ADDR_GLOBAL_ADDR_MAP, "map_table").fit(width))
        self._readable[MapRegister.BUSY_GLOBAL_ADDR_MAP] = unit.input("map_busy")

    def _read_multiplexer(self) -> None:
        self.unit.comment("What the host reads.")
        index, value = self._slave["read_index"], self._read_value.target
        cases = [
            vg.When(number(code, len(index)).v)(vg.Subst(value, bits.fit(self._width).v, blk=True))
            for code, bits in sorted(self._readable.items())
        ]
        default = vg.When()(vg.Subst(value, number(0, self._width).v, blk=True))
        self.unit.module.Always()(vg.Case(index.v)(*cases, default))
