"""A sample's tensors as the bytes of a stream's frame, and back."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from nngen_like.core.placement import Placement
from nngen_like.hardware.accelerator import Accelerator


def frame_size(accelerator: Accelerator, placements: Sequence[Placement]) -> int:
    return accelerator.frame(placements)[-1][1].stop


def to_frame(
    accelerator: Accelerator, placements: Sequence[Placement], values: Sequence[np.ndarray], padding: int = 0
) -> bytes:
    frame = np.full(frame_size(accelerator, placements), padding, np.uint8)
    for slot, part in accelerator.frame(placements):
        frame[part][: placements[slot].size] = placements[slot].pack(values[slot], frame[part])
    return frame.tobytes()


def results_of(accelerator: Accelerator, frame: bytes) -> list[np.ndarray]:
    parts, data = dict(accelerator.frame(accelerator.outputs)), np.frombuffer(frame, np.uint8)
    return [placement.unpack(data[parts[slot]]) for slot, placement in enumerate(accelerator.outputs)]
