"""Whole inferences: run at once, or written out as a self-checking test bench."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from tqdm import tqdm

from nngen_like.core.errors import InputError, SimulationError
from nngen_like.core.files import Kind
from nngen_like.hardware.accelerator import Accelerator
from nngen_like.hardware.registers import Register
from nngen_like.runtime.frames import results_of, to_frame

from .bench import bench_text
from .script import Conditions, Script
from .streams import PADDING, checking_script, run_frames
from .system import simulated_board

TESTBENCH_KINDS = {
    "testbench.v": Kind("a generated test bench", rb"// A self-checking test bench for "),
    "testbench.script": Kind("a generated test bench's script", rb"latency \w+ \w+\s+stall |streams( \w+){5}\s"),
}


@dataclass(frozen=True)
class Run:
    """`step_cycles` shares `cycles` among the jobs."""

    outputs: list[Any]  # arrays; `simulate` answers a list of sequences with another
    cycles: int
    step_cycles: tuple[int, ...]


def run_samples(
    accelerator: Accelerator,
    parameters: np.ndarray,
    samples: Sequence[Sequence[np.ndarray]],
    simulator: str = "icarus",
    *,
    host: Sequence[Callable[..., np.ndarray]] = (),
    stall_percent: int = 0,
    latency: int | None = None,
    seed: int = 1,
    max_cycles: int | None = None,
    waveform: str | PathLike[str] | None = None,
) -> list[Run]:
    """One run after another on one board. Each sample has an array for each of the accelerator's inputs.

    `host` has a function for each of its host calls. A stream design gets its samples back to back, and each run's
    cycles count from the end of the one before it.
    """
    for inputs in samples:
        _check_lengths(accelerator, inputs)
    conditions, each = Conditions(latency, stall_percent, seed, max_cycles), accelerator.predicted_cycles
    if accelerator.streams:
        frames = [to_frame(accelerator, accelerator.inputs, inputs, PADDING) for inputs in samples]
        answers, ends, _ = run_frames(accelerator, frames, simulator, conditions, waveform)
        gaps = np.diff([0, *ends]).tolist()
        return [Run(results_of(accelerator, frame), gap, ()) for frame, gap in zip(answers, gaps, strict=True)]
    runs: list[Run] = []
    with (
        simulated_board(accelerator, conditions, simulator, waveform) as board,
        tqdm(
            desc=simulator, total=each * len(samples), unit="cycle", unit_scale=True, delay=2, leave=False, disable=None
        ) as bar,
    ):
        board.on_progress = lambda cycles: bar.update(each * len(runs) + min(cycles, each) - bar.n)
        board.set_up(parameters)
        for inputs in samples:
            board.start(inputs)
            for call, function in zip(accelerator.host_calls, host, strict=True):
                board.await_call(call)
                if (opcode := board.read_register(Register.EXTERN_SEND)) != call.opcode:
                    raise SimulationError(f"the hardware shows the opcode {opcode}, where {call.opcode} is due")
                board.answer_call(call, function(*map(board.read_tensor, call.operands)))
            board.finish()
            cycles = int(board.answer("cycles"))
            outputs = [board.read_tensor(output) for output in accelerator.outputs]
            runs.append(Run(outputs, cycles, board.clock.step_cycles(cycles)))
            board.on_progress(0)
    return runs


def testbench_files(
    accelerator: Accelerator,
    parameters: np.ndarray,
    inputs: Sequence[np.ndarray],
    expected: Sequence[np.ndarray],
    host_values: Sequence[Sequence[np.ndarray]] = (),
) -> dict[str, bytes]:
    """testbench.v and testbench.script, which need only a Verilog simulator.

    For each host call, `host_values` has the operands to expect and then the result to give.
    """
    _check_lengths(accelerator, inputs)
    bench = {"testbench.v": bench_text(accelerator, accelerator.address_space, checks=True).encode("ascii")}
    if accelerator.streams:
        return bench | {"testbench.script": checking_script(accelerator, inputs, expected).encode("ascii")}
    lines: list[str] = []
    script = Script(accelerator, Conditions(), lines.append)
    script.set_up(parameters)
    script.start(inputs)
    for call, (*operands, result) in zip(accelerator.host_calls, host_values, strict=True):
        script.await_call(call)
        for placement, values in zip(call.operands, operands, strict=True):
            script.expect(placement, values)
        script.answer_call(call, result)
    script.finish()
    for placement, values in zip(accelerator.outputs, expected, strict=True):
        script.expect(placement, values)
    script.command("end")
    return bench | {"testbench.script": "".join(lines).encode("ascii")}


def _check_lengths(accelerator: Accelerator, inputs: Sequence[np.ndarray]) -> None:
    if (ragged := accelerator.ragged) and (fault := ragged.fault(np.ravel(inputs[ragged.lengths]))):
        raise InputError(fault)
