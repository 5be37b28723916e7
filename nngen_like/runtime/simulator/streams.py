"""Frames through a stream design, in a simulator; sim/stream_board.v describes the script."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nngen_like.core.errors import SimulationError
from nngen_like.core.files import check_replaceable, write_whole
from nngen_like.core.processes import run_program
from nngen_like.hardware.accelerator import Accelerator
from nngen_like.runtime.frames import frame_size, to_frame

from .script import Conditions
from .simulators import compiled
from .system import WAVEFORM

PADDING = 0xA7  # which the design must ignore


class Answers(NamedTuple):
    frames: list[bytes]
    ends: list[int]  # the cycle of each one's last beat, from the first beat that was sent
    dropped: int


def _beats(size: int, *frames: bytes) -> Iterator[str]:
    """A line for each beat, with a column for each of the frames."""
    for start in range(0, len(frames[0]), size):
        columns = (each[start : start + size][::-1].hex() for each in frames)
        yield f"{int(start + size >= len(frames[0]))} {' '.join(columns)}\n"


def _script(accelerator: Accelerator, frames: Sequence[bytes], conditions: Conditions) -> str:
    streams, size = accelerator.streams, frame_size(accelerator, accelerator.inputs)
    assert streams is not None
    lines = [line for frame in frames for line in _beats(streams.input_beat, frame)]
    awaited = sum(len(each) == size for each in frames) * frame_size(accelerator, accelerator.outputs)
    patience = streams.batch * conditions.patience(accelerator) + 100 * len(lines)
    counts = len(lines), awaited // streams.output_beat, conditions.stall_percent, conditions.seed, patience
    return "".join([f"streams {' '.join(f'{count:x}' for count in counts)}\n", *lines])


def checking_script(accelerator: Accelerator, inputs: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> str:
    assert accelerator.streams is not None
    outputs = accelerator.outputs
    mask, result = (to_frame(accelerator, outputs, x) for x in ([np.full(p.shape, -1) for p in outputs], expected))
    sent = _script(accelerator, [to_frame(accelerator, accelerator.inputs, inputs, PADDING)], Conditions())
    return sent + "".join(_beats(accelerator.streams.output_beat, mask, result))


def run_frames(
    accelerator: Accelerator,
    frames: Sequence[bytes],
    simulator: str,
    conditions: Conditions,
    waveform: str | PathLike[str] | None = None,
) -> Answers:
    """They go in back to back. Each has whole beats, and one of another length than a sample's gets no answer."""
    if waveform is not None:
        check_replaceable(Path(waveform), WAVEFORM)
    command = compiled(accelerator, simulator, 0, waveform is not None)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "testbench.script").write_text(_script(accelerator, frames, conditions), "ascii")
        _, printed = run_program([*command, *["+waveform=waves.vcd"] * (waveform is not None)], Path(scratch))
        if waveform is not None:
            write_whole(Path(waveform), Path(scratch, "waves.vcd").read_bytes(), WAVEFORM)
    if (failure := re.search("^FAIL: (.*)", printed, re.MULTILINE)) or "PASS" not in printed:
        raise SimulationError(failure[1] if failure else f"the simulator stopped without an answer\n{printed[-500:]}")
    answers, ends, frame = [], [], bytearray()
    for cycle, last, data in re.findall(r"^beat (\d+) (\d) (\w+)", printed, re.MULTILINE):
        frame += bytes.fromhex(re.sub("[xXzZ]", "5", data))[::-1]  # padding may be unknown
        if last == "1":
            answers.append(bytes(frame))
            ends.append(int(cycle) - 2)
            frame.clear()
    if frame or any(len(each) != frame_size(accelerator, accelerator.outputs) for each in answers):
        raise SimulationError("tlast does not end each frame of results")
    return Answers(answers, ends, printed.count("dropped"))
