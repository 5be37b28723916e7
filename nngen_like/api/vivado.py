"""What a bundle holds for Vivado: the IP-XACT core, and a script that builds a Zynq system around it."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from nngen_like.hardware.accelerator import Ports
from nngen_like.verilog.ipxact import ip_folder_name

_SCRIPT = Path(__file__).with_name("vivado.tcl")


def vivado_files(ports: Ports, top: str, core: Mapping[str, str], has_memory: bool = True) -> dict[str, bytes]:
    """By their paths in the bundle. `core` has the IP-XACT core's files."""
    # Generation has checked that each name is a plain identifier, so none can be read as Tcl.
    settings = {
        "name": top,
        "clock": ports.clock_name,
        "reset": ports.reset_name,
        "reset_polarity": ports.reset_polarity,
        "interrupt": ports.interrupt_name if ports.interrupt_enable else "",
        "masters": " ".join(ports.masters),
        "address_bits": ports.maxi_addrwidth,
    }
    definitions = "\n".join(f"set core({key}) {{{value}}}" for key, value in settings.items())
    files = {f"ip/{ip_folder_name(top)}/{name}": text for name, text in core.items()}
    if has_memory:
        files[_SCRIPT.name] = _SCRIPT.read_text("ascii").replace("@CORE@", definitions)
    return {name: text.encode() for name, text in files.items()}
