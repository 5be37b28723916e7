"""The loads that give the processor a job's steps and data."""

from __future__ import annotations

from collections.abc import Sequence

from nngen_like.scheduler.jobs.job import Job
from nngen_like.scheduler.loops import whole

from .command import Staged
from .rings import BufferUse
from .transfers import Destination, Transfers


class ProcessorCommands:
    def __init__(self, transfers: Transfers) -> None:
        self._transfers, self._steps, self._data = transfers, transfers.buffers["steps"], transfers.buffers["data"]
        self._held_steps: Sequence[int] = ()
        self._job: Job | None = None
        self._channels = range(0)

    def stage(self, job: Job, channels: range, number: int, lanes: int) -> Staged:
        """For this pass over these channels. What the memories already hold is not loaded again."""
        assert job.binding is not None and job.binding.microcode is not None
        code, is_new = job.binding.microcode, job is not self._job
        if code.steps != self._held_steps:
            self._fill(self._steps, 0, code.steps)
        if is_new:
            self._fill(self._data, code.numbers_address, code.numbers)
            for table in job.tables.values():
                self._transfers.load(
                    table.source, whole(table.source.shape), Destination(self._data, table.address, (1,))
                )
        for name, operand in job.side.items():
            span = channels if name.startswith("channel") else range(1)
            if is_new or (span is channels and channels != self._channels):
                self._transfers.load(operand.source, (span,), Destination(self._data, code.side[name], (1,)))
        self._held_steps, self._job, self._channels = code.steps, job, channels
        spans = [*self._steps.spans(0, self._steps.capacity), *self._data.spans(0, self._data.capacity)]
        return Staged({**code.entries[number], "channel_address": 0, "channel_step": lanes}, spans)

    def _fill(self, buffer: BufferUse, address: int, values: Sequence[int]) -> None:
        for place, value in enumerate(values, address):
            self._transfers.fill(value, whole((1,)), Destination(buffer, place, (1,)))
