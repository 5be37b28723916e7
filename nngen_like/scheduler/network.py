"""All that is settled before the engine's sizes: the jobs, where their tensors lie, and which jobs are alike."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nngen_like.core.errors import InputError
from nngen_like.hardware.config import Config
from nngen_like.hardware.engine_json import engine_of
from nngen_like.hardware.overrides import Override
from nngen_like.operators.first_axis import ragged_part
from nngen_like.operators.graph import labels, walk
from nngen_like.operators.host import extern
from nngen_like.operators.indexed import Indexed
from nngen_like.operators.tensor import Operator, Tensor

from .engines.fitting import Fitting
from .engines.lacks import lacking
from .jobs.cascades import Cascade
from .jobs.fusion import Fusion, Group, fuse
from .jobs.job import HostJob, Job, Stored
from .jobs.job_builder import JobBuilder
from .jobs.live_ranges import live_ranges
from .jobs.memory_map import MemoryMap, lay_out, row_length
from .jobs.repeats import Repeat, find_repeats, lasting, paces
from .jobs.scratchpad import Planner, Residence, movable
from .jobs.sliding import sliding_layers
from .scalars import ScalarMap, scalar_map
from .tiling.tile_choice import merged_override, overrides_by_operator


@dataclass(frozen=True)
class Network:
    outputs: Sequence[Tensor]
    names: Mapping[Tensor, str]
    fusion: Fusion
    layout: MemoryMap
    residence: Residence
    jobs: Sequence[Job | HostJob]
    fixed: Sequence[Override]  # the user's choices for each job
    unfused: Sequence[Tensor]
    kinds: Sequence[int]  # for each job, the first that is cut and timed as it is
    scalars: ScalarMap
    repeats: Sequence[Repeat]


def lowered(outputs: Sequence[Tensor], config: Config) -> Network:
    tensors = walk(outputs)
    _check(tensors, outputs, config)
    names = labels(tensors)
    overrides = overrides_by_operator(config.schedule, names)
    unfused = [operator for operator, override in overrides.items() if override.fuse is False]
    tiled = {operator for operator, override in overrides.items() if override.tile}
    sliding: set[Tensor] = {*sliding_layers(tensors)} if config.window_taps else set()
    ragged, fitting = ragged_part(tensors), Fitting(engine_of(config.engine)) if config.engine else None
    if ragged and fitting:
        raise lacking("the sequencers for a ragged batch")
    if fitting and (indexed := next((tensor for tensor in tensors if isinstance(tensor, Indexed)), None)):
        raise lacking("scalar registers", names[indexed])

    def build(residence: Residence) -> tuple[MemoryMap, JobBuilder, list[Job | HostJob]]:
        layout = lay_out(tensors, outputs, fusion, config, residence.live, residence.slots)
        builder = JobBuilder(fusion, layout, ragged.tensors if ragged else frozenset(), at_pace)
        jobs = list(map(builder.lower, fusion.groups))
        return layout, builder, list(map(fitting.bound, jobs)) if fitting else jobs

    while True:  # until every job fits the engine, if there is one
        rows = partial(row_length, bus_bits=config.bus_bits)
        fusion = fuse(tensors, outputs, rows, {*unfused}, tiled, sliding, not fitting)
        alone = tuple(Cascade(range(n, n + 1)) for n in range(len(fusion.groups)))
        repeats, live = [] if fitting else find_repeats(fusion), live_ranges(fusion)
        at_pace, kept = paces(fusion, live, repeats), lasting(live, repeats)
        layout, builder, jobs = build(residence := Residence(alone, {**kept, **live, **kept}, {}))  # those come first
        if not fitting or (fitting.stored <= {*unfused} and sliding.isdisjoint(fitting.unslid)):
            break
        unfused, sliding = [t for t in tensors if t in fitting.stored or t in unfused], sliding - fitting.unslid
    if config.scratchpad:
        planner = Planner(jobs, fusion, layout, residence.live, movable(fusion, outputs, jobs), config.bus_bits // 8)
        residence = planner.within(config.scratchpad)
        layout, builder, jobs = build(residence)
    fixed = [
        merged_override(job, [overrides[op] for op in group.members if op in overrides])
        for job, group in zip(jobs, fusion.groups, strict=True)
    ]
    heights = [cascade.heights.get(job) for cascade in residence.cascades for job in cascade.jobs]
    firsts: dict[object, int] = {}
    users: dict[Tensor, int] = {}  # a later one may find the weights still on chip
    is_first = [
        users.setdefault((g.convolution and g.convolution.filter) or g.result, n) == n
        for n, g in enumerate(fusion.groups)
    ]
    keys = zip(map(_signature, jobs, fusion.groups), fixed, heights, is_first, strict=True)
    kinds = [firsts.setdefault(key, index) for index, key in enumerate(keys)]
    scalars = scalar_map(jobs, builder, ragged.source if ragged else None)
    return Network(outputs, names, fusion, layout, residence, jobs, fixed, unfused, kinds, scalars, repeats)


def _signature(job: Job | HostJob, group: Group) -> object:
    """All but names and addresses."""
    if isinstance(job, HostJob):
        return job
    numbers: dict[Tensor, int] = {}

    def plain(value: Any) -> object:
        if isinstance(value, Tensor):
            return numbers.setdefault(value, len(numbers)), value.shape, value.dtype
        if isinstance(value, np.ndarray):
            return tuple(value.flat)
        if isinstance(value, Mapping):
            return tuple((key, plain(each)) for key, each in value.items() if key != "name")
        return tuple(map(plain, value)) if isinstance(value, list | tuple) else value

    def cut(part: Stored) -> tuple:
        return tuple(map(len, part.window)), part.window[-1].start, part.placement.codes

    members = tuple((type(op), plain(op), plain(op.arguments()), getattr(op, "par", 1)) for op in group.members)
    stored = (*job.stored, job.result)
    return members, tuple((p.placement.aligned_shape, *cut(p), p.ragged, p.is_weight, bool(p.slot)) for p in stored)


def _check(tensors: Sequence[Tensor], outputs: Sequence[Tensor], config: Config) -> None:
    for tensor in tensors:
        if tensor in outputs and not isinstance(tensor, Operator):
            raise InputError(f"{tensor!r} is stored, not computed; give the results of operators as outputs")
        if not tensor.is_typed and tensor.dtype.width != config.default_datawidth:
            raise tensor.refusal(
                f"it has no dtype, so `eval` takes it as {tensor.dtype} whatever config['default_datawidth'] is; "
                f"give it dtype=ng.dtype_int({config.default_datawidth})"
            )
        if isinstance(tensor, extern) and tensor.opcode >> config.ports.saxi_datawidth:
            raise tensor.refusal(f"its opcode must fit a register of {config.ports.saxi_datawidth} bits")
