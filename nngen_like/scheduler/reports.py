"""What each job is predicted to take and to move."""

from __future__ import annotations

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nngen_like.hardware.instruction_set import BLOCK_WORDS, WORD_BYTES
from nngen_like.hardware.units.unit import on_port

from .commands.command import Command
from .jobs.attention_job import AttentionJob
from .jobs.cascades import Cascade
from .jobs.job import HostJob, Job
from .network import Network
from .scalars import Batch
from .tiling.geometry import Geometry
from .tiling.tile_choice import Tiling
from .timing import Activity, Timing

_TIMELINE_STEPS = 600  # gaps too short to see at this resolution are closed

_FETCHED_BITS = 8 * WORD_BYTES * BLOCK_WORDS / (BLOCK_WORDS - 1)  # for an instruction


@dataclass(frozen=True)
class JobReport:
    """`cycles` are those in which the step register shows it. Jobs overlap, so it may have begun before them."""

    name: str
    kind: str
    operators: tuple[str, ...]  # those fused in it; the last one's result is stored
    operands: tuple[str, ...]  # the tensors that it loads
    shape: tuple[int, ...]
    tiling: str
    schedule: Mapping[str, Any]  # the overrides that fix this tiling
    macs: int
    cycles: int
    bytes_read: int
    bytes_written: int
    bound: str  # compute, memory or host
    ragged: bool = False  # whether its work depends on the lengths
    extra_macs: int = 0  # what the further passes of wide operands add to the array's work
    on_chip: bool = False  # whether its result stays in the scratchpad
    window_macs: int = 0  # those of `macs` that the window unit makes

    @property
    def array_macs(self) -> int:
        """The products that the multipliers make."""
        return self.macs + self.extra_macs


def job_reports(
    network: Network,
    tilings: Sequence[Tiling],
    commands: Sequence[Command],
    timing: Timing,
    timed_as: Sequence[int],
    geometry: Geometry,
    batch: Batch,
) -> tuple[JobReport, ...]:
    """Each job has the figures of the one that it is `timed_as`."""
    work: dict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for command in commands:
        work[command.job][command.unit] += (command.runs * command.beats or command.cycles) * command.weight
        work[command.job]["read"] += command.instructions * _FETCHED_BITS / geometry.bus_bits
    ends = [0, *map(math.ceil, itertools.accumulate(timing.cycles[index] for index in timed_as))]
    names, fusion, beat, reports = network.names, network.fusion, geometry.bus_bits // 8, []
    for index, (job, group, tiling) in enumerate(zip(network.jobs, fusion.groups, tilings, strict=True)):
        own = work[timed_as[index]]
        reads = [own[on_port("read", port)] for port in range(geometry.ports)]
        moving = [*reads, own["write"], own["scratchpad_read"], own["scratchpad_write"]]
        moving.append((sum(reads) + own["write"]) * beat / (geometry.dram.bandwidth or math.inf))
        computing = max(own["dot"], own["vector"] * (group.slides or not job.layers))
        macs, in_window = _macs(job, batch), group.depthwise.macs if group.depthwise else 0
        passes = [geometry.digits(layer).passes for layer in job.layers]
        reports.append(
            JobReport(
                name=job.name,
                kind=network.jobs[network.kinds[index]].kind,
                operators=tuple(names[operator] for operator in group.members),
                operands=tuple(dict.fromkeys(names[tensor] for tensor in fusion.stored_operands(group))),
                shape=group.result.shape,
                tiling=tiling.text + _passes_text(passes),
                schedule=tiling.choices.given(),
                macs=sum(macs) + in_window,
                cycles=ends[index + 1] - ends[index],
                bytes_read=round(sum(reads)) * beat,
                bytes_written=round(own["write"]) * beat,
                bound="host" if isinstance(job, HostJob) else "compute" if computing > max(moving) else "memory",
                ragged=isinstance(job, Job) and job.ragged_axis is not None,
                extra_macs=sum(each * (count - 1) for each, count in zip(macs, passes, strict=True)),
                window_macs=in_window,
                on_chip=group.result in network.layout.slots,
            )
        )
    return tuple(reports)


def _macs(job: Job | HostJob, batch: Batch) -> list[int]:
    """For each of the job's layers."""
    if isinstance(job, AttentionJob):
        sizes = job.operator.sizes.key_size, job.operator.sizes.value_size
        return [job.operator.macs_for(batch.lengths, batch.known) // sum(sizes) * size for size in sizes]
    if not isinstance(job, Job) or not job.convolution:
        return []
    macs = job.convolution.operator.macs
    return [macs * sum(batch.lengths) // job.space[0] if job.result.ragged else macs]


def _passes_text(passes: Sequence[int]) -> str:
    return f", {' and '.join(map(str, passes))} passes" if max(passes, default=1) > 1 else ""


def timeline(
    timing: Timing, cascades: Sequence[Cascade], timed_as: Sequence[int], jobs: Sequence[JobReport]
) -> tuple[Activity, ...]:
    """What was played of each cascade is stretched over the cycles that it stands for."""
    ends, played = [0, *itertools.accumulate(job.cycles for job in jobs)], sorted([0, *timing.ends.values()])
    by_job: dict[int, list[Activity]] = defaultdict(list)
    for activity in timing.activities:
        by_job[activity.job].append(activity)
    merged = {job: _merged(activities, ends[-1] // _TIMELINE_STEPS) for job, activities in by_job.items()}
    shown = []
    for cascade in cascades:
        own = [timing.ends[timed_as[job]] for job in cascade.jobs]
        first, last = played[max(bisect.bisect_left(played, min(own)) - 1, 0)], max(own)
        start, end = ends[cascade.jobs.start], ends[cascade.jobs.stop]
        scale = (end - start) / max(last - first, 1)
        for job in cascade.jobs:
            for unit, _, *times in merged.get(timed_as[job], ()):
                moved = (start + t - first + (min(max(t, first), last) - first) * (scale - 1) for t in times)
                shown.append(Activity(unit, job, *(min(max(round(time), 0), ends[-1]) for time in moved)))
    return tuple(shown)


def _merged(activities: Sequence[Activity], gap: int) -> list[Activity]:
    merged: list[Activity] = []
    latest: dict[str, int] = {}
    for now in activities:
        index = latest.get(now.unit)
        if index is not None and now.start - merged[index].end <= gap:
            merged[index] = Activity(*merged[index][:3], now.end)
        else:
            latest[now.unit] = len(merged)
            merged.append(now)
    return merged
