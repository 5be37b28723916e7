"""The LiteX design: VexRiscv, a UART and LiteDRAM, on which the core has a port of its own."""

from __future__ import annotations

import importlib
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from litedram import modules
from litedram.phy.model import SDRAMPHYModel, sdram_module_nphases
from litex.build.generic_platform import GenericPlatform, Pins, Subsignal
from litex.build.io import CRG
from litex.soc.integration.builder import Builder
from litex.soc.integration.soc import SoCRegion
from litex.soc.integration.soc_core import SoCCore
from litex.soc.interconnect.axi import AXILiteInterface
from migen import ClockSignal, Instance, Module, ResetSignal, Signal

from nngen_like.core.errors import InputError
from nngen_like.hardware.accelerator import Accelerator
from nngen_like.hardware.boards import Board
from nngen_like.hardware.serial_protocol import BAUD
from nngen_like.runtime.bundle import Bundle

from .dram_port import DramPort
from .firmware import RAM_BYTES, ROM_BYTES, compiled_firmware

_REGISTERS, _REGISTER_BYTES = 0x8000_0000, 0x1_0000  # where the processor's uncached region begins
# With no L2 cache, the processor's writes reach DRAM by themselves.
_OPTIONS = {
    "cpu_type": "vexriscv",
    "integrated_rom_size": ROM_BYTES,
    "integrated_sram_size": RAM_BYTES,
    "timer_uptime": True,
}
_BURST = "valid", "ready", "addr", "len", "size", "burst"
_MASTER = {"aw": _BURST, "ar": _BURST, "w": ("valid", "ready", "data", "strb", "last")}
_MASTER |= {"b": ("valid", "ready", "resp"), "r": ("valid", "ready", "data", "resp", "last")}


def board_system(board: Board, mhz: float, **more: Any) -> SoCCore:
    """`more` has further arguments of LiteX's."""
    assert board.soc is not None
    try:
        target = importlib.import_module(f"litex_boards.targets.{board.soc.target}")
        options = _OPTIONS | {"uart_baudrate": BAUD, "l2_size": 0, "with_led_chaser": False, "ident_version": False}
        return target.BaseSoC(sys_clk_freq=mhz * 1e6, **options | board.soc.options | more)
    except (ImportError, KeyError, ValueError, AssertionError) as error:
        raise InputError(
            f"LiteX cannot make {board.name} at {mhz:g} MHz ({error!r}); check [soc] and --clock"
        ) from None


class _Verilator(GenericPlatform):
    """Its UART is two streams of bytes."""

    def __init__(self) -> None:
        fields = {"valid": 1, "ready": 1, "data": 8}
        pins = (Subsignal(f"{way}_{name}", Pins(bits)) for way in ("source", "sink") for name, bits in fields.items())
        super().__init__("verilator", [("clk", 0, Pins(1)), ("serial", 0, *pins)], name="verilator")

    def build(self, soc: SoCCore, build_dir: str, build_name: str, **_: Any) -> None:
        self.finalize(fragment := soc.get_fragment())
        text = self.get_verilog(fragment, name=build_name)
        for name, content in {f"{build_name}.v": text.main_source, **text.data_files}.items():
            Path(build_dir, name).write_text(content, "utf-8")


def simulated_system(board: Board) -> SoCCore:
    """The board's controller and timings, with LiteDRAM's model in place of the pins and the chip."""
    assert board.soc is not None
    chip: Any = getattr(modules, board.soc.sdram, None)
    if not hasattr(chip, "memtype"):
        raise InputError(f"LiteDRAM knows no chip {board.soc.sdram!r}; correct sdram in [soc]")
    platform, hertz = _Verilator(), board.clock_mhz * 1e6
    soc = SoCCore(platform, hertz, uart_name="sim", **_OPTIONS)
    soc.crg = CRG(platform.request("clk"))
    module = chip(hertz, f"1:{sdram_module_nphases[chip.memtype]}")
    soc.sdrphy = SDRAMPHYModel(module, data_width=board.soc.sdram_bits, clk_freq=hertz)
    soc.add_sdram(phy=soc.sdrphy, module=module, l2_cache_size=0)
    return soc


def add_accelerator(soc: SoCCore, accelerator: Accelerator) -> None:
    """To any LiteX system that has an `sdram` and no L2 cache. The caller adds the core's Verilog to its platform."""
    ports, held = accelerator.ports, soc.bus.regions["main_ram"].size
    if (ports.maxi_ports, ports.maxi_addrwidth, ports.saxi_datawidth) != (1, 32, 32):
        raise InputError("the system takes one master, with 32-bit addresses and registers; build with its --board")
    if accelerator.address_space > held:
        raise InputError(
            f"the model needs {accelerator.address_space:,} bytes, and the board has {held:,}; "
            "take a smaller model or a larger board"
        )
    soc.dram_port = DramPort(soc.sdram.crossbar.get_port(), ports.maxi_datawidth, soc.bus.regions["main_ram"].origin)
    maxi, saxi = soc.dram_port.axi, AXILiteInterface()
    soc.bus.add_slave("accelerator", saxi, SoCRegion(_REGISTERS, _REGISTER_BYTES, cached=False))

    reset = ResetSignal() if ports.reset_polarity == "high" else ~ResetSignal()
    pins = {f"i_{ports.clock_name}": ClockSignal(), f"i_{ports.reset_name}": reset}
    for name, bus in ("maxi", maxi), ("saxi", saxi):
        for channel, fields in _MASTER.items():
            sends = (channel in ("aw", "w", "ar")) == (bus is maxi)
            for field in (each for each in fields if bus is maxi or each not in ("len", "size", "burst", "last")):
                way = "o" if sends != (field == "ready") else "i"
                pins[f"{way}_{name}_{channel}{field}"] = getattr(getattr(bus, channel), field)
    pins |= {f"i_saxi_{channel}{hint}": 0 for channel in ("aw", "ar") for hint in ("cache", "prot")}
    if ports.interrupt_enable and soc.irq.enabled:
        soc.accelerator = Module()  # with no EventManager, which would repeat the core's own mask
        soc.accelerator.ev = SimpleNamespace(irq=Signal(name="accelerator_irq"))
        pins[f"o_{ports.interrupt_name}"] = soc.accelerator.ev.irq
        soc.irq.add("accelerator")
    soc.specials += Instance(accelerator.top, **pins)


def write_gateware(soc: SoCCore, bundle: Bundle, top: str) -> Path:
    """Within the current folder. Gives the folder of the files, which name each other with no path."""
    builder = Builder(soc, output_dir="system", compile_software=False, compile_gateware=False)
    gateware, core = Path(builder.gateware_dir), Path(f"{bundle.accelerator.top}.v")
    core.write_text(bundle.accelerator.verilog, "utf-8")
    soc.platform.add_source(str(core))
    soc.finalize()
    soc.platform.sources[:] = [(*source[:3], True) for source in soc.platform.sources]  # copied
    # The builder calls this between the headers and the Verilog.
    soc.init_mems = lambda **_: soc.init_rom("rom", compiled_firmware(bundle, soc, Path(builder.include_dir)))
    builder.build(build_name=top)
    return gateware
