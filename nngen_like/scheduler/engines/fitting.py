"""Fits each job to an engine's vector unit. A job that does not fit is cut in two, or leaves the window unit."""

from __future__ import annotations

from dataclasses import replace

from nngen_like.core.bits import signed_bits
from nngen_like.hardware.engine import Engine
from nngen_like.operators.tensor import Tensor
from nngen_like.scheduler.jobs.job import HostJob, Job
from nngen_like.scheduler.jobs.window_formula import first_phase, kind_of

from .lacks import lacking
from .on_chains import has_narrow_operands, on_chains, requantizing
from .on_processor import on_processor

_WORTH_A_CUT = 256  # results; for fewer, a job more takes longer than the processor does
_WORTH_STORING = 16  # bits


class Fitting:
    """`stored` and `unslid` gather the operators whose jobs must be formed again."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.stored: set[Tensor] = set()
        self.unslid: set[Tensor] = set()

    def bound(self, job: Job | HostJob) -> Job | HostJob:
        """The job as it is, if it has to be formed again."""
        if isinstance(job, HostJob):
            if "host" not in self._engine.sequencers:
                raise lacking("a unit that calls the host", job.name)
            return job
        self._check(job)
        if job.sliding and not self._slides(job):
            return self._unslide(job)
        if (layer := job.group.convolution) and layer.act_func and requantizing(layer, self._engine, True) is None:
            if job.window:
                self.stored.add(layer)
                return job
            job = replace(job, activates=True)
        if fitted := self._packed(on_chains(job, self._engine)):
            return fitted
        if job.sliding:
            return self._cut(job, self._engine.buffer("stage").element_bits) or self._unslide(job)
        if job.group.result.length >= _WORTH_A_CUT and (cut := self._cut(job, _WORTH_STORING)):
            return cut
        slow = on_processor(job, self._engine)
        if not isinstance(slow, str) and (fitted := self._packed(slow)):
            return fitted
        if cut := self._cut(job, self._engine.buffer("stage").element_bits):
            return cut
        raise lacking(slow if isinstance(slow, str) else f"a way to store {job.result.placement.dtype}", job.name)

    def _check(self, job: Job) -> None:
        vector, rows = self._engine.vector, self._engine.vector.rows
        if job.layers and not self._engine.array:
            raise lacking("an array of multipliers", job.name)
        if job.combine not in vector.combines and not job.sliding:
            raise lacking(f"a reducer that finds the {job.combine}", job.name)
        if job.window and (bits := signed_bits(*job.gathered_range)) > vector.accumulator_bits and not job.sliding:
            raise lacking(f"a reducer of {bits} bits, where it has {vector.accumulator_bits}", job.name)
        for each in job.passes:
            if not rows or each.how not in rows.combines or (job.kind == "attention" and not rows.hands_over):
                raise lacking(f"a pass over rows that finds their {each.how}", job.name)

    def _slides(self, job: Job) -> bool:
        vector, window = self._engine.vector, self._engine.vector.window
        assert job.sliding is not None
        if not window or kind_of(job) not in window.kinds or first_phase(window.phases, job) is None:
            return False
        dtype, stored = job.operands[0].dtype, job.sliding.filter
        return (
            job.combine in vector.combines
            and window.holds(dtype, stored.placement.dtype if stored else None)
            and signed_bits(*job.gathered_range) <= vector.accumulator_bits
            and (job.sliding.padding is None or window.is_padded)
            and (not stored or bool(stored.placement.blocks))
        )

    def _unslide(self, job: Job) -> Job:
        assert job.group.head is not None
        self.unslid.add(job.group.head)
        return job

    def _cut(self, job: Job, most_bits: int) -> Job | None:
        """At the narrowest value inside its chain, and of those at the latest."""
        group = job.group
        inner = [op for op in (group.head if job.sliding else None, *group.chain) if op and op is not group.result]
        options = [op for op in inner if op.args and op.dtype.width <= most_bits and op not in self.stored]
        if not options:
            return None
        self.stored.add(min(reversed(options), key=lambda op: op.dtype.stored_width))
        return job

    def _packed(self, job: Job | None) -> Job | None:
        """With the most lanes for which the packer has a format."""
        if not (job and job.binding):
            return None
        vector, width = self._engine.vector, job.result.placement.dtype.stored_width
        most = job.binding.lanes if job.keeps_neighbours or job.sliding else 1
        options = [each.lanes for each in vector.formats if each.dtype.stored_width == width and each.lanes <= most]
        if not options or (job.sliding and max(options) < vector.lanes):
            return None
        is_narrow = has_narrow_operands(job, self._engine)
        return replace(job, binding=replace(job.binding, lanes=max(options), is_narrow=is_narrow))
