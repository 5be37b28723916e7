"""The Verilog test bench for an accelerator."""

from __future__ import annotations

from pathlib import Path

from nngen_like.core.bits import ceil_div
from nngen_like.hardware.accelerator import Accelerator

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the checkout's top-level sim/ folder inside this package.
SOURCES = _PACKAGE / "sources" if (_PACKAGE / "sources").is_dir() else _PACKAGE.parents[2] / "sim"


def module_name(accelerator: Accelerator, module: str) -> str:
    return f"{accelerator.top}_bench_{module}"


def bench_text(accelerator: Accelerator, memory_bytes: int, checks: bool = False) -> str:
    """That of a stream design either `checks` its results, or prints them."""
    ports = accelerator.ports
    macros = {
        "DESIGN": accelerator.top,
        "CLOCK_PORT": ports.clock_name,
        "RESET_PORT": ports.reset_name,
        "RESET_LEVEL": f"1'b{int(ports.reset_polarity == 'high')}",
        "BUS_BITS": ports.maxi_datawidth,
        "PORTS": ports.maxi_ports,
        "REGISTER_BITS": ports.saxi_datawidth,
        "MAXI_ADDRESS_BITS": ports.maxi_addrwidth,
        "SAXI_ADDRESS_BITS": ports.saxi_addrwidth,
        "MEMORY_WORDS": ceil_div(memory_bytes, ports.maxi_datawidth // 8),
    }
    macros |= {f"HAS_{name.upper()}": 1 for name in ports.masters[1:]}
    if ports.interrupt_enable:
        macros["INTERRUPT_PORT"] = ports.interrupt_name
    sources = ["board", "dram", "axi_checker"]
    if streams := accelerator.streams:
        beats = {"INPUT_BITS": 8 * streams.input_beat, "OUTPUT_BITS": 8 * streams.output_beat}
        macros, sources = dict(list(macros.items())[:4]) | beats | ({"CHECKED": 1} if checks else {}), ["stream_board"]
    header = (
        f"// A self-checking test bench for {accelerator.top}. In this folder:\n"
        "//   iverilog -o testbench testbench.v DESIGN.v && vvp testbench\n"
    )
    definitions = "".join(f"`define {name} {value}\n" for name, value in macros.items())
    modules = "\n".join((SOURCES / f"{name}.v").read_text("ascii") for name in sources)
    return f"{header}{definitions}\n{modules.replace('BENCH_', module_name(accelerator, ''))}"
