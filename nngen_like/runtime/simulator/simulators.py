"""Compiles test benches with Icarus Verilog or Verilator, and keeps the results."""

from __future__ import annotations

import functools
import hashlib
import os
import re
import shutil
import tempfile
from pathlib import Path

from nngen_like.core.errors import InputError, SimulationError
from nngen_like.core.files import cache_folder, forget_oldest
from nngen_like.core.processes import find_program, run_program
from nngen_like.hardware.accelerator import Accelerator

from .bench import SOURCES, bench_text, module_name
from .file_access import check_file_access

_TOOLS = {"icarus": ("iverilog", "vvp"), "verilator": ("verilator", "make")}
_KEPT, _LEAST_VERILATOR = 64, 5.002
_BOUNDARY = "the_design_starts_here"


def compiled(accelerator: Accelerator, simulator: str, memory_bytes: int, waveform: bool) -> list[str]:
    """The command that runs this accelerator's test bench."""
    top = module_name(accelerator, "testbench" if simulator == "icarus" else "board")
    bench = bench_text(accelerator, memory_bytes)
    return compiled_sources(simulator, bench, accelerator.verilog, top, "harness.cpp", waveform)


def compiled_sources(
    simulator: str, bench: str, design: str, top: str, harness: str, waveform: bool = False
) -> list[str]:
    if simulator not in _TOOLS:
        raise InputError(f"simulator must be 'icarus' or 'verilator', not {simulator!r}")
    compiler, runner = map(find_program, _TOOLS[simulator])
    sources = {"testbench.v": bench, "design.v": design}
    if simulator == "icarus":
        command = [compiler, "-g2005", "-o", "program", "-s", top, *sources]
        preprocess = [compiler, "-g2005", "-E", "-o", "/dev/stdout"]
    else:
        _check_version(compiler)
        sources["harness.cpp"] = (SOURCES / harness).read_text("ascii")
        command = [
            *(compiler, "--cc", "--exe", "--build", "-j", "0", "-O3", "-Wno-fatal", "-Wno-lint", "-Wno-style"),
            *("--no-timing", "--x-initial", "unique", "--prefix", "Vboard", "-MAKEFLAGS", "OPT_FAST=-O1"),
            *("--top-module", top, "-o", "../program", *["--trace"] * waveform, *sources),
        ]
        preprocess = [compiler, "--no-timing", "-E", "-P"]
    key = hashlib.sha256(repr((preprocess, command, os.stat(compiler).st_mtime_ns, sources)).encode()).hexdigest()[:32]
    program = cache_folder() / f"{simulator}-{key}"
    try:
        os.utime(program)
    except OSError:
        try:
            _compile(preprocess, command, sources, program)
        except OSError as error:
            raise InputError(
                f"cannot keep the simulator in {program.parent}: {error.strerror}; "
                "free some space, or set NNGEN_LIKE_CACHE to a folder that you can write"
            ) from None
        forget_oldest((path for each in _TOOLS for path in cache_folder().glob(f"{each}-{'?' * 32}")), _KEPT)
    return [runner, "-n", str(program)] if simulator == "icarus" else [str(program)]


@functools.cache
def _check_version(verilator: str) -> None:
    found = re.search(r"Verilator (\d+\.\d+)", run_program([verilator, "--version"], Path())[1])
    if found and float(found[1]) < _LEAST_VERILATOR:
        raise InputError(
            f"Verilator {found[1]} is too old, as {_LEAST_VERILATOR} or later is needed; install a newer one, for "
            "example with `conda install -c conda-forge verilator`, or simulate in Icarus"
        )


def _compile(preprocess: list[str], command: list[str], sources: dict[str, str], program: Path) -> None:
    """The program appears by a rename, so that builds can share the cache."""
    program.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as work, tempfile.TemporaryDirectory(dir=program.parent) as beside:
        for name, text in sources.items():
            Path(work, name).write_text(text, "utf-8")
        Path(work, "boundary.v").write_text(f"{_BOUNDARY}\n", "ascii")
        # After the bench, whose macros the design sees, and whose own use of files is fine.
        expanded = _run([*preprocess, "testbench.v", "boundary.v", "design.v"], Path(work))
        check_file_access(expanded.split(_BOUNDARY, 1)[1])
        _run(command, Path(work))
        os.replace(shutil.copy(Path(work, "program"), beside), program)


def _run(command: list[str], folder: Path) -> str:
    succeeded, printed = run_program(command, folder)
    if not succeeded:
        raise SimulationError(f"{Path(command[0]).name} failed:\n{printed[-2000:]}")
    return printed
