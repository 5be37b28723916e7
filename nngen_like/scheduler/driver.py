"""The scheduler's passes, in order."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ..config import Config
from ..errors import InputError
from ..operators.graph import walk
from ..operators.host import extern
from ..operators.tensor import Operator, Tensor
from .descriptors import DESCRIPTORS
from .dot_commands import DotCommands, dot_tiles
from .dot_tiling import tile_dot_job
from .fusion import fuse
from .jobs import HostJob, Job, JobBuilder
from .layout import Layout, lay_out, row_length
from .loops import tiles
from .plan import JobReport, Plan
from .program import encode
from .sizing import size_engine
from .timing import job_cycles
from .transfers import Transfers
from .vector_commands import VectorCommands
from .vector_tiling import tile_vector_job


def schedule(outputs: Sequence[Tensor], config: Config) -> tuple[Plan, Layout]:
    """Needs no weight values, and changes no tensor."""
    tensors = walk(outputs)
    _check(tensors, outputs, config)
    fusion = fuse(tensors, outputs, partial(row_length, bus_bits=config.bus_bits))
    layout = lay_out(tensors, outputs, fusion, config)
    jobs = list(map(JobBuilder(fusion, layout).lower, fusion.groups))

    on_chip = {index: job for index, job in enumerate(jobs) if isinstance(job, Job)}
    transfers = Transfers(size_engine(list(on_chip.values()), config))
    vector = VectorCommands(on_chip, transfers)
    dot = DotCommands(on_chip, transfers) if any(job.convolution for job in jobs) else None
    tilings = []
    for transfers.job, job in enumerate(jobs):
        tilings.append(_emit(job, transfers, vector, dot))

    by_unit = {unit: [(c.job, c.fields) for c in transfers.commands if c.unit == unit] for unit in DESCRIPTORS}
    plan = Plan(
        config,
        tuple(buffer.finished() for buffer in transfers.buffers.values()),
        dot.array() if dot else None,
        vector.unit(),
        {unit: encode(unit, commands) for unit, commands in by_unit.items() if commands},
        layout.regions,
        layout.address_space,
        tuple(
            JobReport(job.name, job.kind, tiling, job.convolution.operator.macs if job.convolution else 0, cycles)
            for job, tiling, cycles in zip(jobs, tilings, job_cycles(transfers.commands), strict=True)
        ),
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


def _emit(job: Job | HostJob, transfers: Transfers, vector: VectorCommands, dot: DotCommands | None) -> str:
    """Record a job's commands, and describe its tiles."""
    if isinstance(job, HostJob):
        transfers.call_host(job)
        return f"opcode {job.opcode}"
    vector.load_tables(job)
    if job.convolution and dot:
        tiling = tile_dot_job(job, transfers.geometry)
        for loops in dot_tiles(job, tiling):
            vector.emit_tile(job, loops, partial(dot.convolve, job.convolution, tiling))
        return str(tiling)
    tile = tile_vector_job(job, transfers.geometry)
    for loops in tiles(job.space + job.window, tile):
        vector.emit_tile(job, loops)
    return "x".join(map(str, tile))
