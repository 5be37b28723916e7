"""The tiles that suit the window unit. Its RAMs are built for the tiles that are chosen, so these limits size them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from nngen_like.core.bits import ceil_div
from nngen_like.operators.tensor import Shape
from nngen_like.scheduler.jobs.job import Job
from nngen_like.scheduler.loops import even_splits, halves

from .geometry import Geometry

LONGEST_LINE = 512  # vectors: the depth of a block RAM
_SMALL_WINDOW = 9
_MOST_WORDS = 16  # of a tile's weights, so that two tiles' fit the smallest LUT RAM


def suits_the_lines(job: Job, tile: Shape, geometry: Geometry) -> bool:
    """The smallest tile always does."""
    assert job.sliding is not None
    window, groups = job.sliding.window, ceil_div(tile[3], geometry.vector_lanes)
    line = ((tile[2] - 1) * window.strides[1] + window.size[1]) * groups
    words = groups * (geometry.phases(job) if job.group.depthwise else 1)
    is_narrow = groups == 1 or tile[3] <= geometry.word(job.result.placement.dtype)
    if geometry.largest_window > _SMALL_WINDOW and job.result.slot and not is_narrow:
        return False  # with one group at a time, a window's columns are registers, and need no RAM
    if groups > geometry.window_groups and not is_narrow:
        return False
    return tile[0] == 1 and (
        (line <= LONGEST_LINE and (words <= _MOST_WORDS or is_narrow)) or (is_narrow and tile[2] == 1)
    )


def sliding_tiles(job: Job, geometry: Geometry) -> Iterator[Shape]:
    _, rows, columns, channels = job.space
    word = geometry.word(job.result.placement.dtype)
    blocks = dict.fromkeys([*halves(channels, max(word, geometry.vector_lanes)), *halves(channels, word)])
    tiles = itertools.product([1], even_splits(rows), halves(columns), blocks)
    return (tile + job.window for tile in tiles if suits_the_lines(job, tile, geometry))
