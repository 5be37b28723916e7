"""A running simulator, driven as a host would drive a board."""

from __future__ import annotations

import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path

import numpy as np

from nngen_like.core.bits import ceil_div, next_power_of_two
from nngen_like.core.errors import InputError, SimulationError
from nngen_like.core.files import Kind, check_replaceable, write_whole
from nngen_like.core.placement import Placement
from nngen_like.hardware.accelerator import Accelerator

from .script import Conditions, Script
from .simulators import compiled
from .step_clock import StepClock

_LEAST_FOR_AN_ENGINE = 1 << 20
WAVEFORM = Kind("a VCD waveform", rb"\s*\$(date|version|timescale|comment)\b")


class SimulatedSystem(Script):
    """A script whose commands are obeyed at once, so that it can ask questions."""

    def __init__(self, accelerator: Accelerator, conditions: Conditions, process: subprocess.Popen[str]) -> None:
        super().__init__(accelerator, conditions, self._write)
        assert process.stdin is not None and process.stdout is not None
        self._commands, self._answers = process.stdin, process.stdout
        self.on_progress: Callable[[int], object] = lambda cycles: None
        self.clock = StepClock(len(accelerator.steps))

    def _write(self, text: str) -> None:
        with suppress(BrokenPipeError):  # the next answer says why the simulator stopped
            self._commands.write(text)
            self._commands.flush()

    def answer(self, kind: str) -> str:
        """The rest of the next line that starts with `kind`."""
        said = []
        for line in self._answers:
            first, _, rest = line.strip().partition(" ")
            if first == kind:
                return rest
            if first == "progress":
                self.on_progress(int(rest))
            elif first == "step":
                self.clock.saw(*map(int, rest.split()))
            elif first == "FAIL:":
                raise SimulationError(self._explained(rest))
            else:
                said.append(line)
        raise SimulationError(f"the simulator stopped without an answer\n{''.join(said[-10:])}".strip())

    def _explained(self, failure: str) -> str:
        if not (timeout := re.fullmatch(r"timeout after (\d+) cycles in step (\d+)", failure)):
            return failure
        steps, step = self.accelerator.steps, max(int(timeout[2]), 1)
        return (
            f"not finished after {int(timeout[1]):,} cycles, while running {steps[step - 1]!r} "
            f"(step {step} of {len(steps)}); raise max_cycles if the run is only slow"
        )

    def read_register(self, index: int) -> int:
        self.command("read", index)
        return int(self.answer("register"), 16)

    def read_memory(self, address: int, size: int) -> np.ndarray:
        self.on_memory("print", address, size)
        words = [self.answer("word") for _ in range(ceil_div(size, self._beat))]
        return np.frombuffer(bytes.fromhex("".join(reversed(words))), np.uint8)[::-1]

    def read_tensor(self, placement: Placement) -> np.ndarray:
        """Unused rows come back as 0, as from `eval`."""
        data = self.read_memory(placement.address, self.in_use(placement).size)
        return placement.unpack(np.pad(data, (0, max(placement.size - len(data), 0))))


@contextmanager
def simulated_board(
    accelerator: Accelerator,
    conditions: Conditions,
    simulator: str = "icarus",
    waveform: str | PathLike[str] | None = None,
    memory_bytes: int | None = None,
) -> Iterator[SimulatedSystem]:
    """The simulator ends with the block, whatever ends the block. The waveform of a failed run is kept too."""
    if waveform is not None and (Path(waveform).is_dir() or not Path(waveform).parent.is_dir()):
        raise InputError(f"cannot write the waveform to {str(waveform)!r}; name a .vcd file in a folder that exists")
    if waveform is not None:
        check_replaceable(Path(waveform), WAVEFORM)  # now, and not after a long run
    size = memory_bytes or accelerator.address_space
    if accelerator.program:  # so that an engine's models share few compiled simulators
        size = next_power_of_two(max(size, _LEAST_FOR_AN_ENGINE))
    command = compiled(accelerator, simulator, size, waveform is not None)
    command += ["+script=/dev/stdin", "+progress", *["+waveform"] * (waveform is not None)]
    with tempfile.TemporaryDirectory() as folder:
        pipe = subprocess.PIPE
        process = subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True)
        try:
            board = SimulatedSystem(accelerator, conditions, process)
            yield board
            board.command("end")
            board.answer("PASS")
        finally:
            with suppress(subprocess.TimeoutExpired, BrokenPipeError, ValueError):
                process.communicate(timeout=10 if waveform else 0.1)  # time to finish the waveform
            process.kill()
            process.wait()
            if waveform is not None and Path(folder, "waveform.vcd").exists():
                write_whole(Path(waveform), Path(folder, "waveform.vcd"), WAVEFORM)
