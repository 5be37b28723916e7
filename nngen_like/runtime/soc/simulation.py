"""Boots a system in Verilator, behind a pseudo-terminal, so that the host talks to it as to a board."""

from __future__ import annotations

import os
import subprocess
import tempfile
import tty
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nngen_like.core.errors import SimulationError
from nngen_like.hardware.boards import Board
from nngen_like.runtime.bundle import Bundle
from nngen_like.runtime.serial_link import SerialLink, serial_link
from nngen_like.runtime.simulator.simulators import compiled_sources

from .sources import SOC_TOP, simulation_sources

_TO_BOOT, _FOR_A_BYTE = 20_000_000, 400  # cycles, at most
_NEVER = 1e5  # seconds; the harness counts cycles instead


@contextmanager
def simulated_link(bundle: Bundle, board: Board) -> Iterator[SerialLink]:
    accelerator, files = bundle.accelerator, simulation_sources(bundle, board)
    del files[f"{accelerator.top}.v"]
    bench = "\n".join(data.decode() for name, data in files.items() if name.endswith(".v"))
    command = compiled_sources("verilator", bench, accelerator.verilog, SOC_TOP, "soc_harness.cpp")
    patience = _TO_BOOT + _FOR_A_BYTE * accelerator.address_space + 40 * accelerator.predicted_cycles
    ours, theirs = os.openpty()
    with tempfile.TemporaryDirectory() as scratch, open(ours, "rb") as terminal, open(theirs, "rb"):
        tty.setraw(theirs)
        for name, data in files.items():
            Path(scratch, name).write_bytes(data)
        with subprocess.Popen([*command, str(patience)], cwd=scratch, stdin=terminal, stdout=terminal) as process:
            terminal.close()  # so that the port fails when the simulator ends
            try:
                with serial_link(bundle, os.ttyname(theirs), _NEVER) as link:
                    yield link
            except SimulationError:
                if process.poll() is None:
                    raise
                raise SimulationError(f"the simulated system gave no answer within {patience:,} cycles") from None
            finally:
                process.kill()
