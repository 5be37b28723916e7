"""Cycles from sizes alone, which rank arrays, tilings and engines. The player in timing.py gives exact ones."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from nngen_like.core.bits import ceil_div
from nngen_like.operators.convolution import conv2d
from nngen_like.operators.tensor import Shape
from nngen_like.scheduler.jobs.attention_job import AttentionJob
from nngen_like.scheduler.jobs.job import WIDEST_CHANNEL_TILE, Job
from nngen_like.scheduler.loops import tile_count, volume, whole

from .geometry import COMMAND_CYCLES, Geometry

_BETWEEN_SETS = 4  # about the cycles that the loader loses between one set of filters and the next
_EXPOSED = 1 / 8  # of the shorter of a layer's products and its weights' loads, which the longer fails to hide
_BETWEEN_PASSES = 50  # about the cycles that a pass waits for the one before it


def load_cycles(job: Job, tile: Shape, geometry: Geometry) -> int:
    """For the operands of one tile that come from memory."""
    total = 0
    for operand in job.operands:
        if operand.source is not None:
            box = job.staged_box(operand, tile)
            memory = geometry.serving(operand.source.parts)
            row = memory.load_cycles(len(box[-1]), operand.dtype, geometry.staging_lanes(job))
            total += COMMAND_CYCLES + memory.transfer_cycles(box, operand.source.shape, row)
    rows = (each.source for each in job.side.values() if job.space[-1] > 2 * WIDEST_CHANNEL_TILE)  # they do not stay
    length = tile[len(job.space) - 1]
    return total + sum(geometry.beats(min(length, each.shape[0]), each.dtype) for each in rows)


def vector_cycles(job: Job, tile: Shape, geometry: Geometry) -> int:
    """For computing and writing one tile."""
    space, window = whole(tile[: len(job.space)]), tile[len(job.space) :]
    reads = ceil_div(math.prod(window), geometry.lanes_across(job))
    reads += len(job.operands) - 1 + len(job.passes) + geometry.steps_of(job)
    vectors = ceil_div(len(space[-1]), geometry.lanes_of(job))
    steps = volume(space[:-1]) * vectors * reads
    if job.sliding:
        slid = job.sliding.window
        rows = tile[1] * (slid.strides[0] + (slid.size[0] - slid.strides[0]) / job.space[1])
        places = round(rows * ((tile[2] - 1) * slid.strides[1] + slid.size[1]))
        steps = vectors * (places + volume(space[:-1]) * (geometry.phases(job) + len(job.operands) - 2))
    memory = geometry.serving([job.result])
    writing = memory.transfer_cycles(space, job.space, memory.beats(len(space[-1]), job.result.placement.dtype))
    return COMMAND_CYCLES + _BETWEEN_PASSES * len(job.passes) + max(steps, writing)


def weight_cycles(layer: conv2d, part: Shape, geometry: Geometry) -> int:
    """To load all of a layer's weights once, in parts of this shape."""
    filters, *window = layer.filter_shape
    row = geometry.weight_row_cycles(layer, part[2])
    one = filters * part[0] * part[1] * row
    if part != layer.filter_shape[1:]:
        one = geometry.transfer_cycles(whole((filters, *part)), layer.filter_shape, row)
    return math.prod(layer.filter_batch) * tile_count(window, part) * one


def array_cycles(layer: conv2d, geometry: Geometry) -> int:
    filters, window = layer.filter_shape[0], layer.filter_shape[1:]
    steps, together = geometry.reduction(layer, window).steps, geometry.groups_at_once(layer, window)
    among = filters if together > 1 else layer.filters_per_group
    width = together * layer.filters_per_group if together > 1 else geometry.array_outputs
    full, rest = divmod(among, width)
    matrices = math.prod(layer.filter_batch)
    pixels = math.prod(layer.image_shape[:3]) // matrices
    cycles = full * geometry.dot_cycles(layer, pixels, steps, width)
    cycles += geometry.dot_cycles(layer, pixels, steps, rest) if rest else 0
    return matrices * cycles * (filters // among)


def input_cycles(job: Job, geometry: Geometry) -> int:
    """To load all that a job's tiles need, each element once, but for its weights."""
    total = load_cycles(job, job.space + job.window, geometry) * (job.space[0] if job.sliding else 1)
    if isinstance(job, AttentionJob):
        return sum(
            geometry.serving(each.parts).beats(math.prod(each.shape), each.dtype) for each in job.sources.values()
        )
    if source := job.convolution and job.convolution.input:
        memory, row = geometry.serving(source.parts), max(source.shape[-1], source.parts[0].placement.row_length)
        elements = math.prod(source.shape[:-1]) * (row if len(source.parts) == 1 else source.shape[-1])
        total += math.ceil(memory.beats(elements, source.dtype) * memory.cycles_per_beat)
    return total


def output_cycles(job: Job, geometry: Geometry) -> int:
    """The vector unit's, for a whole job."""
    if isinstance(job, AttentionJob):
        sizes, lanes = job.operator.sizes, geometry.pass_lanes(job)
        return job.products[0].shape[0] * (2 * ceil_div(sizes.keys, lanes) + ceil_div(sizes.value_size, lanes))
    return vector_cycles(job, job.space + job.window, geometry)


def layer_bounds(layer: conv2d, geometry: Geometry) -> tuple[float, float, float]:
    """With ample buffers: the array's cycles, those to load its weights, and what neither hides of the other."""
    products = array_cycles(layer, geometry)
    weights = weight_cycles(layer, layer.filter_shape[1:], geometry) / (geometry.weight_speedup(layer) or 1)
    lost = _BETWEEN_SETS * ceil_div(layer.filter_shape[0], geometry.array_outputs) + _EXPOSED * min(products, weights)
    return products, weights, lost


def layer_cycles(kinds: Counter[conv2d], geometry: Geometry) -> float:
    """With nothing lost between tiles, and without the activations' traffic, which is the same for every array."""
    bounds = ((count, *layer_bounds(layer, geometry)) for layer, count in kinds.items())
    return sum(count * (max(products, weights) + lost) for count, products, weights, lost in bounds)


def layer_kinds(layers: Sequence[conv2d]) -> Counter[conv2d]:
    """One layer of each kind, and how many there are of it."""
    examples: dict[tuple, conv2d] = {}
    return Counter(examples.setdefault(layer_kind(layer), layer) for layer in layers)


def layer_kind(layer: conv2d) -> tuple:
    """Layers of one kind take the same time."""
    return (
        type(layer),
        layer.image_shape,
        layer.filter_shape,
        layer.input.dtype,
        layer.filter.dtype,
        getattr(layer.filter, "block", None),
        layer.groups,
        layer.window.span,
        layer.filter_batch,
    )
