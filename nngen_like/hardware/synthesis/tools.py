"""Finds and runs Yosys and nextpnr: the native program where there is one, or else its WebAssembly build."""

from __future__ import annotations

import shutil
import sysconfig
from pathlib import Path

from nngen_like.core.errors import InputError, SimulationError
from nngen_like.core.processes import run_program


def find_tool(name: str, package: str = "") -> str:
    """`package` is the tool whose WebAssembly build brings it."""
    # The extra's programs lie beside this Python's, which is not on PATH unless its environment is active.
    portable = f"yowasp-{name}"
    found = shutil.which(name) or shutil.which(portable, path=sysconfig.get_path("scripts")) or shutil.which(portable)
    if found is None:
        raise InputError(
            f"the program {name!r} is not on PATH; install it, or run `pip install yowasp-{package or name}`"
        )
    return found


def run_tool(tool: str, folder: Path, *words: str) -> str:
    """Gives what it printed. Files are named from `folder`, which is all that a WebAssembly build can see."""
    succeeded, printed = run_program([tool, *words], folder)
    if not succeeded:
        errors = [line for line in printed.splitlines() if "ERROR" in line] or printed.splitlines()[-5:]
        raise SimulationError("\n".join([f"{Path(tool).name} failed:", *errors]))
    return printed
