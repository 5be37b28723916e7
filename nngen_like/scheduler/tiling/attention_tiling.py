"""How many queries an attention job takes at a time, and the room that they need."""

from __future__ import annotations

from typing import NamedTuple

from nngen_like.core.bits import ceil_div, round_up
from nngen_like.operators.cache import cached_attention
from nngen_like.scheduler.jobs.attention_job import AttentionJob, heads_together, usual_rows

from .geometry import Geometry


class TileSizes(NamedTuple):
    """In elements. A row of scores, of weights or of the given mask takes `pitch`."""

    pitch: int
    scores: int
    causal: int
    mask: int  # one that differs between queries
    key_mask: int  # one that does not
    bias: int
    sums_pitch: int
    sums: int
    queries: int
    weights: int
    pages: int = 1  # of a cache, that are on chip at once

    @property
    def stage(self) -> int:
        return self.pages * (self.scores + self.mask) + self.causal + self.key_mask + self.bias + self.sums

    @property
    def input(self) -> int:
        return self.queries + self.pages * self.weights


def tile_sizes(job: AttentionJob, rows: int, geometry: Geometry) -> TileSizes:
    operator, lanes = job.operator, geometry.stage_lanes
    pitch, sums_pitch = (round_up(size, lanes) for size in (keys_at_once(job), operator.sizes.value_size))
    if isinstance(operator, cached_attention):
        mask, rows = rows * pitch, rows * heads_together(job)
        inputs = (round_up(rows * size, geometry.input_lanes) for size in (operator.sizes.key_size, pitch))
        return TileSizes(
            pitch, rows * pitch, 0, mask, 0, 0, sums_pitch, rows * sums_pitch, next(inputs), next(inputs), 2
        )
    mask_rows = 0 if operator.mask is None else operator.mask_shape[2]
    return TileSizes(
        pitch,
        rows * pitch,
        round_up(pitch + rows, lanes) * operator.causal,
        rows * pitch * (mask_rows > 1),
        pitch * (mask_rows == 1),
        0 if operator.bias is None else min(rows, operator.bias_shape[2]) * pitch,
        sums_pitch,
        rows * sums_pitch,
        *(round_up(rows * size, geometry.input_lanes) for size in (operator.sizes.key_size, pitch)),
    )


def keys_at_once(job: AttentionJob) -> int:
    return job.operator.page if isinstance(job.operator, cached_attention) else job.operator.sizes.keys


def head_words(job: AttentionJob, geometry: Geometry) -> int:
    """What one head's keys and values take of the weight buffer. Behind a cache, those of a page."""
    sizes, keys = job.operator.sizes, keys_at_once(job)
    shapes = zip(job.products, ((keys, sizes.key_size), (sizes.value_size, keys)), strict=True)
    return sum(
        ceil_div(n, geometry.array_outputs) * geometry.weight_words(layer, (1, 1, terms))
        for layer, (n, terms) in shapes
    )


def attention_needs(job: AttentionJob, rows: int, geometry: Geometry) -> dict[str, tuple[int, int]]:
    """For each buffer, the elements that one tile takes and those that it holds."""
    sizes = tile_sizes(job, rows, geometry)
    return {"input": (sizes.input, geometry.input_capacity), "stage": (sizes.stage, geometry.stage_capacity)}


def tile_attention(job: AttentionJob, geometry: Geometry, double_buffer: bool | None) -> int:
    """The queries in a tile."""
    held = 1 if double_buffer is False or isinstance(job.operator, cached_attention) else 2
    rows, queries = usual_rows(job), job.operator.sizes.queries
    while rows > 1 and any(held * size > room for size, room in attention_needs(job, rows, geometry).values()):
        rows -= 1
    return ceil_div(queries, ceil_div(queries, rows))
