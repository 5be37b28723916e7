"""Cuts a job into tiles whose operands fit the stage buffer."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

from nngen_like.core.bits import ceil_div, next_power_of_two, round_up
from nngen_like.operators.tensor import Shape
from nngen_like.scheduler.jobs.job import Job
from nngen_like.scheduler.jobs.row_passes import MOST_ROWS
from nngen_like.scheduler.loops import Box, dense_pitches, tile_count

from .geometry import Geometry
from .rough_model import load_cycles, vector_cycles
from .window_tiling import sliding_tiles


def stage_layout(job: Job, box: Box, geometry: Geometry) -> tuple[int, Shape]:
    """The size of an operand's box in the stage buffer, and its pitches there."""
    lanes = geometry.stage_lanes if geometry.lanes_of(job) > 1 or job.convolution else 1
    if geometry.banks > 1 and not (job.sliding or job.passes):  # a narrow row would leave half of so many lanes empty
        lanes = min(lanes, max(next_power_of_two(len(box[-1])), geometry.lanes_of(job), geometry.requantizers))
    size, *pitches = dense_pitches(box, lanes)
    return round_up(size, geometry.stage_lanes), tuple(pitches)


def stage_size(job: Job, tile: Shape, geometry: Geometry) -> int:
    return sum(stage_layout(job, job.staged_box(operand, tile), geometry)[0] for operand in job.operands)


def smallest_stage(job: Job, geometry: Geometry) -> int:
    if job.convolution or job.sliding:
        return stage_size(job, one_row(job, geometry.word(job.result.placement.dtype)) + job.window, geometry)
    return stage_size(job, one_row(job, geometry.lanes_of(job)) + (1,) * len(job.window), geometry)


def one_row(job: Job, elements: int) -> Shape:
    return (*(1,) * (len(job.space) - 1), min(elements, job.space[-1]))


def tile_vector_job(job: Job, geometry: Geometry, double_buffer: bool | None) -> Shape:
    """Sizes for the loops of `space` and `window`. Halve the loop that costs least, until that stops paying."""
    shape = job.space + job.window
    word = geometry.word(job.result.placement.dtype)

    def cycles(tile: Shape) -> int:
        loading, computing = load_cycles(job, tile, geometry), vector_cycles(job, tile, geometry)
        return tile_count(shape, tile) * max(loading, computing) + min(loading, computing)

    if job.sliding:
        options = list(sliding_tiles(job, geometry))
        fitting = (
            [each for each in options if held * stage_size(job, each, geometry) <= geometry.stage_capacity]
            for held in ((1,) if double_buffer is False else (2, 1))
        )
        return min(next(filter(None, fitting)), key=cycles)
    tile = tuple(1 if axis == job.indexed_axis else size for axis, size in enumerate(shape))
    if (widest := max(job.widest_tile, word)) < job.space[-1]:
        tile = one_row(job, widest) if job.passes else (*tile[: len(job.space) - 1], widest, *job.window)
    elif job.passes:
        tile = _whole_rows(job, geometry, 1 if double_buffer is False else 2, cycles)
        if 2 * stage_size(job, tile, geometry) <= geometry.stage_capacity or math.prod(tile[:-1]) > 1:
            return tile
    while smaller := min(_halvings(tile, len(job.space), word), key=cycles, default=None):
        held = geometry.stage_capacity // stage_size(job, tile, geometry)
        if held >= 1 if double_buffer is False else held >= 2 and cycles(smaller) >= cycles(tile):
            break
        tile = smaller
    if stage_size(job, tile, geometry) * (2 if double_buffer else 1) > geometry.stage_capacity:
        return _split_window(job, geometry)
    leaves_lanes_idle = job.window and tile[len(job.space) - 1] < one_row(job, geometry.lanes_of(job))[-1]
    return min(tile, _split_window(job, geometry), key=cycles) if leaves_lanes_idle else tile


def paired_axis(job: Job, tile: Shape, geometry: Geometry) -> int | None:
    """The axis along which two tiles of a job with passes take turns, if they do."""
    cut = [axis for axis, size in enumerate(tile[:-1]) if size < job.space[axis]]
    has_room = 4 * stage_size(job, tile, geometry) <= geometry.stage_capacity and tile[-1] == job.space[-1]
    return cut[-1] if cut and has_room and not job.result.ragged else None


def _whole_rows(job: Job, geometry: Geometry, held: int, cycles: Callable[[Shape], int]) -> Shape:
    tile = job.space
    while smaller := min(_halvings(tile, len(tile), word=tile[-1]), key=cycles, default=None):
        fits = math.prod(tile[:-1]) <= MOST_ROWS and held * stage_size(job, tile, geometry) <= geometry.stage_capacity
        if fits and (held == 1 or cycles(smaller) >= cycles(tile)):
            break
        tile = smaller
    return tile


def _halvings(tile: Shape, axes: int, word: int) -> Iterator[Shape]:
    for axis in range(axes):
        size = round_up(ceil_div(tile[axis], 2), word if axis == axes - 1 else 1)
        if size < tile[axis]:
            yield (*tile[:axis], size, *tile[axis + 1 :])


def _split_window(job: Job, geometry: Geometry) -> Shape:
    """One vector of results at a time, so that its accumulators last from one part of the window to the next.

    Outer loops shrink first, which keeps the window's elements in order.
    """
    row, window = one_row(job, geometry.lanes_of(job)), list(job.window)
    for axis in range(len(window)):
        while window[axis] > 1 and 2 * stage_size(job, (*row, *window), geometry) > geometry.stage_capacity:
            window[axis] = ceil_div(window[axis], 2)
    return (*row, *window)
