"""The scheduler's passes, in order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from ..bits import next_power_of_two
from ..config import Config
from ..errors import InputError
from ..operators.first_axis import ragged_part
from ..operators.graph import labels, walk
from ..operators.host import extern
from ..operators.tensor import Operator, Tensor
from ..overrides import Override
from .attention_commands import AttentionCommands
from .attention_job import AttentionJob
from .descriptors import DESCRIPTORS
from .dot_commands import DotCommands, dot_tiles
from .fusion import fuse
from .job_builder import JobBuilder
from .jobs import HostJob, Job
from .layout import Layout, lay_out, row_length
from .loops import Box, pieces, tiles, whole
from .plan import Lengths, Plan
from .program import encode
from .ragged import Guard, fullest, with_total
from .reports import job_reports, timeline
from .sizing import fixed_engine, size_engine
from .tile_choice import attention_rows, dot_tiling, merged_override, overrides_by_operator, vector_tile
from .timing import play
from .transfers import Destination, Transfers
from .vector_commands import VectorCommands


def schedule(outputs: Sequence[Tensor], config: Config, lengths: Sequence[int] | None = None) -> tuple[Plan, Layout]:
    """Needs no weight values, and changes no tensor. `lengths` changes only the prediction for a ragged batch."""
    tensors = walk(outputs)
    _check(tensors, outputs, config)
    names = labels(tensors)
    overrides = overrides_by_operator(config.schedule, names)
    unfused = {operator for operator, override in overrides.items() if override.fuse is False}
    fusion = fuse(tensors, outputs, partial(row_length, bus_bits=config.bus_bits), unfused)
    layout = lay_out(tensors, outputs, fusion, config)
    ragged = ragged_part(tensors)
    builder = JobBuilder(fusion, layout, ragged.tensors if ragged else frozenset())
    jobs = list(map(builder.lower, fusion.groups))

    on_chip = {index: job for index, job in enumerate(jobs) if isinstance(job, Job)}
    geometry = size_engine(list(on_chip.values()), config)
    limits = Lengths(ragged.source.lengths.length, ragged.source.longest, ragged.source.shape[0]) if ragged else None
    transfers = Transfers(geometry, limits.sequences if limits else 0)
    if ragged and limits:
        to = Destination(transfers.buffer("lengths", 1, next_power_of_two(limits.sequences + 1)), 0, (1,))
        transfers.load(builder.source(ragged.source.lengths), whole((limits.sequences,)), to)
    vector = VectorCommands(on_chip, transfers)
    dot = DotCommands(on_chip, transfers) if any(job.layers for job in jobs) else None
    tilings = []
    for transfers.job, (job, group) in enumerate(zip(jobs, fusion.groups, strict=True)):
        fixed = merged_override(job, [overrides[op] for op in group.members if op in overrides])
        tilings.append(_emit(job, fixed, transfers, vector, dot))

    by_unit = {unit: [command for command in transfers.commands if command.unit == unit] for unit in DESCRIPTORS}
    programs = {unit: encode(unit, commands) for unit, commands in by_unit.items() if commands}
    array, vector_unit = dot.array() if dot else None, vector.unit()
    given = list(lengths or (fullest(limits) if limits else ()))
    by_guard = with_total(given)
    commands = [command.at(by_guard) for command in transfers.commands]
    timing = play(commands, programs, geometry, array, vector_unit, limits, by_guard)
    choices = {names[operator]: Override(fuse=False) for operator in overrides if operator in unfused}
    for group, (_, tiling) in zip(fusion.groups, tilings, strict=True):
        choices[names[group.result]] = replace(tiling, fuse=False if group.result in unfused else None)
    plan = Plan(
        config,
        tuple(buffer.finished() for buffer in transfers.buffers.values()),
        array,
        vector_unit,
        programs,
        layout.regions,
        layout.address_space,
        job_reports(jobs, tilings, commands, timing, geometry, fusion, names, given),
        timeline(timing),
        replace(fixed_engine(config, geometry), schedule=choices),
        limits,
    )
    return plan, layout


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


def _emit(
    job: Job | HostJob, fixed: Override, transfers: Transfers, vector: VectorCommands, dot: DotCommands | None
) -> tuple[str, Override]:
    """Record a job's commands. Gives its tiling, in words and as the choices that fix it."""
    if isinstance(job, HostJob):
        transfers.call_host(job)
        return f"opcode {job.opcode}", Override()
    vector.load_tables(job)
    if isinstance(job, AttentionJob) and dot:
        rows = attention_rows(job, transfers.geometry, fixed)
        AttentionCommands(job, transfers, dot, vector).emit(rows)
        return f"{rows} queries", Override(tile=(rows,))

    def in_use(boxes: Iterable[Box]) -> Iterator[Box]:
        """Each tile of a ragged job stands behind a guard."""
        for box in boxes:
            guards = [Guard(transfers.whole_batch, box[0].start)] if job.result.ragged else []
            with transfers.only_if(*guards):
                yield box

    if job.convolution and dot:
        tiling = dot_tiling(job, transfers.geometry, fixed)
        for loops in in_use(dot_tiles(job, tiling)):
            vector.emit_tile(job, loops, partial(dot.convolve, job.convolution, tiling))
        return str(tiling), tiling.as_override()
    tile = vector_tile(job, transfers.geometry, fixed)
    if job.passes:
        for loops in in_use(tiles(job.space[:-1], tile[:-1])):
            vector.emit_rows(job, loops, pieces(range(job.space[-1]), tile[-1]))
    else:
        for loops in in_use(tiles(job.space + job.window, tile)):
            vector.emit_tile(job, loops)
    return "x".join(map(str, tile)), Override(tile=tile)
