"""What an unrolled design is: pipelines in a row, with no program and no memory."""

from __future__ import annotations

from dataclasses import dataclass

from nngen_like.core.dtypes import DType
from nngen_like.core.formula.stages import Stages

from .accelerator import Streams


@dataclass(frozen=True)
class Section:
    """Its ports x0, x1, ... are the results of the section before it, or the elements of a sample."""

    name: str
    stages: Stages


@dataclass(frozen=True)
class Unrolled:
    """`inputs` and `outputs` have the type of each element of a beat, the lowest first."""

    inputs: tuple[DType, ...]
    outputs: tuple[DType, ...]
    sections: tuple[Section, ...]

    @property
    def streams(self) -> Streams:
        beats = (sum(dtype.stored_width for dtype in side) // 8 for side in (self.inputs, self.outputs))
        return Streams(next(beats), next(beats), unrolled_latency=self.latency)

    @property
    def latency(self) -> int:
        """With a register for the sample, and the queue of results."""
        return sum(section.stages.latency for section in self.sections) + 2

    @property
    def adders(self) -> int:
        return sum(node.kind in ("add", "subtract") for section in self.sections for node in section.stages.stage)
