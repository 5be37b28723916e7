"""Each job's tiling: the planner's, within whatever the user has fixed."""

from __future__ import annotations

import difflib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from nngen_like.core.errors import InputError
from nngen_like.hardware.overrides import Override
from nngen_like.operators.tensor import Operator, Shape, Tensor
from nngen_like.scheduler.jobs.attention_job import AttentionJob, heads_together
from nngen_like.scheduler.jobs.job import HostJob, Job
from nngen_like.scheduler.jobs.row_passes import MOST_ROWS
from nngen_like.scheduler.loops import tile_count

from .attention_tiling import attention_needs, tile_attention
from .dot_tiling import DotTiling, dot_needs, leanest_dot_tiling, mixes_filters, tile_dot_job
from .geometry import Geometry
from .intrinsic_limits import most_terms
from .vector_tiling import one_row, stage_size, tile_vector_job

_FOR_DOT_JOBS, _FOR_VECTOR_JOBS = ("band", "block", "part", "keep"), ("tile",)


class Tiling(NamedTuple):
    """How a job is cut: in words, and as the choices that fix it."""

    text: str
    choices: Override
    tiles: int = 1
    dot: DotTiling | None = None
    staged_rows: int = 0  # of a sliding window's input, at a time

    def width(self, job: Job) -> int:
        """Of a tile, along the result's last axis."""
        return self.dot.block if self.dot else (self.choices.tile or job.space)[len(job.space) - 1]


def tiling_of(job: Job | HostJob, geometry: Geometry, fixed: Override, stripe: int | None) -> Tiling:
    """A job of a cascade is cut within its stripes, which have `stripe` rows."""
    if isinstance(job, HostJob):
        return Tiling(f"opcode {job.opcode}", Override())
    if isinstance(job, AttentionJob):
        rows = _attention_rows(job, geometry, fixed)
        return Tiling(f"{rows} queries", Override(tile=(rows,)))
    shape, stripes = job.space + job.window, f", stripes of {stripe} rows" if stripe else ""
    if stripe:
        rows = min(max([stripe, *(fixed.band or fixed.tile or ())[1:2]]), job.space[1])
        job, geometry = replace(job, space=(1, rows, *job.space[2:])), replace(geometry, ports=1)
    if job.sliding and (given := fixed.band or fixed.tile) and (given[0] > 1 or given[4:] not in ((), job.window)):
        raise _illegal(job, f"the window unit takes whole windows of one image, not {given}; or set window_taps=0")
    if job.convolution:
        dot = _dot_tiling(job, geometry, fixed)
        tile = (*dot.band, dot.block, *job.window)
        return Tiling(f"{dot}{stripes}", dot.as_override(), tile_count(shape, tile), dot, _staged_rows(job, tile))
    tile = _vector_tile(job, geometry, fixed)
    return Tiling(
        "x".join(map(str, tile)) + stripes, Override(tile=tile), tile_count(shape, tile), None, _staged_rows(job, tile)
    )


def _staged_rows(job: Job, tile: Shape) -> int:
    return len(job.staged_box(job.operands[0], tile)[1]) if job.sliding else 0


def overrides_by_operator(schedule: Mapping[str, Override], names: Mapping[Tensor, str]) -> dict[Tensor, Override]:
    layers = {name: tensor for tensor, name in names.items() if isinstance(tensor, Operator)}
    for name in schedule:
        if name not in layers:
            near = difflib.get_close_matches(str(name), layers, 3, 0.4) or list(layers)[:3]
            raise InputError(
                f"the schedule names {name!r}, which is no layer; did you mean {' or '.join(map(repr, near))}?"
            )
    return {layers[name]: override for name, override in schedule.items()}


def merged_override(job: Job | HostJob, overrides: Sequence[Override]) -> Override:
    """A fused job takes the choices given for any of its operators."""
    choices: dict = {}
    for override in overrides:
        for key, value in replace(override, fuse=None).given().items():
            if choices.setdefault(key, value) != value:
                raise _illegal(job, f"its operators are fused, and their choices of {key} differ; give only one")
    allowed = (
        () if isinstance(job, HostJob) else (*(_FOR_DOT_JOBS if job.convolution else _FOR_VECTOR_JOBS), "double_buffer")
    )
    for key in choices.keys() - {*allowed}:
        raise _illegal(job, f"a {job.kind} job takes {', '.join(allowed) or 'no choices'}, not {key}")
    return Override(**choices)


def _dot_tiling(job: Job, geometry: Geometry, fixed: Override) -> DotTiling:
    assert job.convolution is not None
    layer = job.convolution.operator
    if fixed.band:
        _check_sizes(job, "band", fixed.band, job.space[:3], 1)
        if mixes_filters(layer, fixed.band):
            raise _illegal(job, f"band is {fixed.band}, and must be 1 along the batch axes that have their own b")
    if fixed.block:
        _check_sizes(job, "block", (fixed.block,), job.space[3:], geometry.word(job.result.placement.dtype))
    if fixed.part:
        _check_sizes(job, "part", fixed.part, layer.filter_shape[1:], geometry.filter_word(layer))
        if math.prod(fixed.part) > (most := most_terms(layer, geometry.intrinsic)):
            raise _illegal(job, f"part is {fixed.part}, and the intrinsic's sums hold only {most} terms; give fewer")
    if tiling := tile_dot_job(job, geometry, fixed):
        return tiling
    raise _overflow(job, dot_needs(job, leanest_dot_tiling(job, geometry, fixed), geometry), fixed)


def _vector_tile(job: Job, geometry: Geometry, fixed: Override) -> Shape:
    tile = fixed.tile or tile_vector_job(job, geometry, fixed.double_buffer)
    if fixed.tile and tile[len(job.space) :] != job.window:
        _check_sizes(job, "tile", tile, job.space + job.window, 1)
        _check_split_window(job, tile, geometry)
    elif fixed.tile and (
        job.sliding or tile[: len(job.space)] != one_row(job, geometry.lanes_of(job))
    ):  # its words stay open
        _check_sizes(job, "tile", tile[: len(job.space)], job.space, geometry.word(job.result.placement.dtype))
    if job.indexed_axis is not None and tile[job.indexed_axis] > 1:
        raise _illegal(job, f"each index has an address of its own, so axis {job.indexed_axis} of {tile} must be 1")
    if job.passes and math.prod(tile[:-1]) > (MOST_ROWS if tile[-1] == job.space[-1] else 1):
        raise _illegal(job, f"a tile holds up to {MOST_ROWS} whole rows, or a part of one, not {tile}")
    needs = {"stage": (stage_size(job, tile, geometry), geometry.stage_capacity)}
    if needs["stage"][0] * (2 if fixed.double_buffer else 1) > geometry.stage_capacity:
        raise _overflow(job, needs, fixed)
    return tile


def _attention_rows(job: AttentionJob, geometry: Geometry, fixed: Override) -> int:
    if fixed.tile:
        _check_sizes(job, "tile", fixed.tile, (min(job.operator.sizes.queries, MOST_ROWS // heads_together(job)),), 1)
    rows = fixed.tile[0] if fixed.tile else tile_attention(job, geometry, fixed.double_buffer)
    needs = attention_needs(job, rows, geometry)
    if any(size * (2 if fixed.double_buffer else 1) > room for size, room in needs.values()):
        raise _overflow(job, needs, fixed)
    return rows


def _check_sizes(job: Job, what: str, sizes: Shape, whole: Shape, word: int) -> None:
    if len(sizes) != len(whole) or any(size > most for size, most in zip(sizes, whole, strict=True)):
        raise _illegal(job, f"{what} is {sizes}, and must lie within {whole}")
    if sizes[-1] % word and sizes[-1] != whole[-1]:
        raise _illegal(job, f"{what} cuts a bus word at {sizes[-1]}; give a multiple of {word}, or all {whole[-1]}")


def _check_split_window(job: Job, tile: Shape, geometry: Geometry) -> None:
    row, window = one_row(job, geometry.lanes_of(job)), tile[len(job.space) :]
    innermost_cut = max(axis for axis, size in enumerate(window) if size < job.window[axis])
    *outer, length = tile[: len(job.space)]
    is_vector = length == row[-1] or (length < row[-1] and length % geometry.word(job.result.placement.dtype) == 0)
    if not is_vector or max(outer, default=1) > 1 or any(size > 1 for size in window[:innermost_cut]):
        raise _illegal(
            job, f"a tile that cuts the window {job.window} begins with {row}, and cuts outer axes to 1 first"
        )


def _overflow(job: Job, needs: Mapping[str, tuple[int, int]], fixed: Override) -> InputError:
    tiles, held = (2, "two tiles need") if fixed.double_buffer else (1, "a tile needs")
    reasons = [
        f"the {name} buffer overflows by {tiles * size - capacity:,} elements ({held} {tiles * size:,} of {capacity:,})"
        + "; choose smaller tiles"
        + f", or raise config['{name}_buffer']" * (name != "channel")
        for name, (size, capacity) in needs.items()
        if tiles * size > capacity
    ]
    return _illegal(job, ", and ".join(reasons))


def _illegal(job: Job | HostJob, reason: str) -> InputError:
    return InputError(f"the schedule of {job.name!r}: {reason}")
