"""The registers that one design has, with their addresses and their values after reset."""

from __future__ import annotations

from typing import NamedTuple

from .program import Design
from .registers import OF_PROGRAMS, MapRegister, Register

_COUNTER = Register.COUNT, Register.COUNT_STEP, Register.COUNT_DIVIDER


class RegisterEntry(NamedTuple):
    address: int
    name: str
    access: str
    default: int
    text: str


def register_map(design: Design) -> list[RegisterEntry]:
    """In the order of their addresses."""
    config, program = design.engine.config, design.program
    size = config.ports.saxi_datawidth // 8
    defaults = {
        **dict(enumerate((config.header0, config.header1, config.header2, config.header3), Register.HEADER0)),
        Register.DESIGN_HASH: design.hash,
        Register.ADDRESS_SPACE: program.address_space,
        Register.GLOBAL_OFFSET: config.default_global_addr_offset,
    }
    is_loadable = bool(design.engine.loadable_hash)
    absent = [Register.ADDRESS_SPACE] if is_loadable else [*OF_PROGRAMS]
    absent += () if config.measurable_main_fsm else _COUNTER
    fixed: list[Register | MapRegister] = [n for n in Register if n < Register.GLOBAL_ADDR and n not in absent]
    if config.use_map_ram:
        fixed += MapRegister
    entries = [RegisterEntry(size * r, r.name.lower(), r.access, defaults.get(r, 0), r.text) for r in sorted(fixed)]
    for number, region in enumerate(() if config.use_map_ram or is_loadable else program.regions):
        name = f"global_addr_{number}" if number else "global_addr"
        address = size * (Register.GLOBAL_ADDR + number)
        entries.append(RegisterEntry(address, name, "rw", region.address, f"Base of {region.name}."))
    return entries
