"""Compiles firmware.c with a bundle's C driver, and with LiteX's code that starts the DRAM."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nngen_like.core.errors import InputError, SimulationError
from nngen_like.core.processes import run_program
from nngen_like.hardware.registers import Register
from nngen_like.runtime.bundle import Bundle
from nngen_like.runtime.drivers import driver_files, driver_name
from nngen_like.runtime.drivers.c_text import c_file, c_string
from nngen_like.runtime.frames import frame_size
from nngen_like.runtime.parameter_file import parameter_file

ROM_BYTES, RAM_BYTES = 0x8000, 0x1000
_TOOLS = "riscv64-unknown-elf"
_DRIVERS_TABLES = 1 << 16  # the most for one tensor


def _lines(bundle: Bundle, inbox: int) -> Iterator[str]:
    accelerator = bundle.accelerator
    yield f"#define DESIGN_HASH_OFFSET {4 * Register.DESIGN_HASH}"
    yield f"#define INBOX_BYTES {inbox}u"
    yield f"#define MOST_CYCLES {min(20 * accelerator.predicted_cycles, 2**62)}ull"
    for side, connections, placements in (
        ("inputs", bundle.inputs, accelerator.inputs),
        ("outputs", bundle.outputs, accelerator.outputs),
    ):
        parts = dict(accelerator.frame(placements))
        yield f"static const struct part {side}[] = {{"
        for each in connections:
            yield f"    {{{c_string(each.port.name)}, {parts[each.slot].start}u, {placements[each.slot].size}u}},"
        yield f"    {{NULL, {frame_size(accelerator, placements)}u, 0}}\n}};"


def compiled_firmware(bundle: Bundle, soc: Any, headers: Path) -> list[int]:
    """The ROM's words. It works in the current folder."""
    from litex.soc.cores.cpu import vexriscv
    from litex.soc.integration.builder import soc_directory

    if not (compiler := shutil.which(f"{_TOOLS}-gcc")):
        raise InputError(f"the firmware needs {_TOOLS}-gcc; run `sudo apt install gcc-{_TOOLS} picolibc-{_TOOLS}`")
    accelerator, name, regions = bundle.accelerator, driver_name(bundle.accelerator), soc.bus.regions
    frames = (frame_size(accelerator, side) for side in (accelerator.inputs, accelerator.outputs))
    inbox = max(len(parameter_file(bundle)), *frames)
    tables = _DRIVERS_TABLES * len((*bundle.inputs, *bundle.outputs))
    if (size := accelerator.address_space + accelerator.parameters_address + tables + inbox) > regions["main_ram"].size:
        raise InputError(
            f"the model needs {size:,} bytes of DRAM, with the copy of its parameters that the firmware receives, and "
            f"the board has {regions['main_ram'].size:,}; take a smaller model or a larger board"
        )
    for file, data in driver_files(bundle).items():
        Path(file).write_bytes(data)
    Path("firmware.c").write_text(c_file(Path(__file__).with_name("firmware.c"), name, _lines(bundle, inbox)), "utf-8")

    software = Path(soc_directory, "software")
    includes = headers, software, software / "include", Path(vexriscv.__file__).parent
    memory = {"flash": regions["rom"].origin, "flash_size": ROM_BYTES, "ram": regions["sram"].origin}
    memory |= {"ram_size": RAM_BYTES, "stack_size": RAM_BYTES // 2}
    command = [
        *(
            compiler,
            "--specs=picolibc.specs",
            "--crt0=minimal",
            "-march=rv32im",
            "-mabi=ilp32",
            "-misa-spec=2.2",
            "-Os",
        ),
        *("-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections", "-DSDRAM_TEST_DISABLE", "-o", "firmware.elf"),
        *(f"-I{folder}" for folder in includes),
        *(f"-Wl,--defsym=__{symbol}={value:#x}" for symbol, value in memory.items()),
        *("firmware.c", f"{name}_driver.c"),
        *(str(software / file) for file in ("liblitedram/sdram.c", "liblitedram/accessors.c", "libbase/system.c")),
    ]
    for step in command, [compiler.removesuffix("gcc") + "objcopy", "-O", "binary", "firmware.elf", "firmware.bin"]:
        succeeded, printed = run_program(step, Path())
        if not succeeded:
            raise SimulationError(f"the firmware does not compile; is picolibc-{_TOOLS} installed?\n{printed[-2000:]}")
    data = Path("firmware.bin").read_bytes()
    return np.frombuffer(data + bytes(-len(data) % 4), "<u4").tolist()
