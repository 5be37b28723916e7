"""Chooses how a convolution is cut: bands of pixels, blocks of output channels, parts of the reduction."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from nngen_like.core.bits import ceil_div, round_up
from nngen_like.hardware.overrides import Override
from nngen_like.hardware.units.bus import OPEN_BURSTS
from nngen_like.operators.convolution import conv2d
from nngen_like.operators.tensor import Shape
from nngen_like.scheduler.jobs.job import Convolution, Job
from nngen_like.scheduler.loops import Box, even_splits, footprint, halves, pieces, tile_count, volume, whole

from .geometry import COMMAND_CYCLES, Geometry
from .intrinsic_limits import most_terms
from .rough_model import load_cycles, vector_cycles, weight_cycles
from .vector_tiling import stage_size
from .window_tiling import suits_the_lines

_PARTIAL_SUM_ROWS = 512
_MOST_SUM_ROWS, _MOST_SUMS = 2048, 16384  # with a scratchpad, so that a long reduction's weights are read once
_REDUCTIONS_TRIED = 3
_LONG_REDUCTION = 24  # steps
_BANDS_TO_OVERLAP = 4
_BAND_ROWS = 8  # of a band that is narrower than the image
_EXPOSED_WHEN_OVERLAPPED = 0.25
# Among tilings that are about as fast, prefer the one that reads less and has the shorter program.
_TRAFFIC_WEIGHT = 0.03
_MEMORY_WEIGHT = 0.25  # of a cycle on the bus, where a scratchpad could spare it
_TILE_WEIGHT = 0.004
TOKENS_FOR_A_CHUNK = 4
"""A ragged design is taken to have so many runs of few tokens, which wait for the weights, for each full one."""


@dataclass(frozen=True)
class DotTiling:
    band: Shape  # images, rows and columns of the job's result
    block: int  # output channels
    part: Shape  # kernel rows, kernel columns and input channels
    blocks_outside: bool  # keep a block's weights and load the bands again, not the reverse
    reloads_weights: bool = False
    parts_outside: bool = False  # all of a block's filters take a part before any takes the next

    def as_override(self) -> Override:
        return Override(self.band, self.block, self.part, "weights" if self.blocks_outside else "input")

    def __str__(self) -> str:
        band, part = ("x".join(map(str, sizes)) for sizes in (self.band, self.part))
        return f"{band} pixels, {self.block} channels, {part} terms"


def input_layout(convolution: Convolution, loops: Box, geometry: Geometry) -> tuple[Box, int, Shape]:
    """The box of the input that the loops need, its size in the input buffer, and its pitches there.

    For joined runs a row is padded until it starts in the bank after the one where the run above it ends.
    """
    box = footprint(convolution.indices, loops)
    walk = geometry.reduction(convolution.operator, tuple(map(len, loops[3:6])))
    pixel = len(box[3])
    row = pixel * len(box[2])
    row += (walk.run - row) % geometry.input_lanes if walk.joined else 0
    image = row * len(box[1])
    return box, round_up(image * len(box[0]), geometry.input_lanes), (image, row, pixel, 1)


def smallest_input(job: Job, geometry: Geometry) -> int:
    return dot_needs(job, leanest_dot_tiling(job, geometry, Override()), geometry)["input"][0]


def tile_dot_job(job: Job, geometry: Geometry, fixed: Override) -> DotTiling | None:
    """The fastest tiling that fits, with the choices that are `fixed`."""
    assert job.convolution is not None
    parts = [fixed.part] if fixed.part else list(_parts(job.convolution, geometry))
    if fixed.double_buffer is not False:
        words = {part: geometry.weight_words(job.convolution.operator, part) for part in parts}
        parts = [part for part in parts if 2 * words[part] <= geometry.weight_capacity] or parts[-1:]

    @functools.cache
    def vector_costs(tile: Shape) -> tuple[int, int, int]:
        return stage_size(job, tile, geometry), vector_cycles(job, tile, geometry), load_cycles(job, tile, geometry)

    estimates = (list(_estimates(job, job.convolution, part, geometry, fixed, vector_costs)) for part in parts)
    feasible = [*itertools.chain.from_iterable(itertools.islice(filter(None, estimates), _REDUCTIONS_TRIED))]
    if geometry.scratchpad and not fixed.part:
        for part in _channel_parts(job.convolution, geometry):
            feasible += _estimates(job, job.convolution, part, geometry, fixed, vector_costs)
    return min(feasible, key=lambda estimate: estimate[0], default=(0, None))[1]


def leanest_dot_tiling(job: Job, geometry: Geometry, fixed: Override) -> DotTiling:
    assert job.convolution is not None
    *_, part = _parts(job.convolution, geometry)
    return DotTiling(fixed.band or (1, 1, 1), fixed.block or _blocks(job, geometry)[-1], fixed.part or part, False)


def dot_needs(job: Job, tiling: DotTiling, geometry: Geometry) -> dict[str, tuple[int, int]]:
    """For each buffer, the elements that one tile takes and those that it holds."""
    assert job.convolution is not None
    layer, word = job.convolution.operator, geometry.array_inputs * geometry.array_outputs
    loops = _pixels(job, tiling.band) + whole((*tiling.part, _groups_in(layer, tiling.block)))
    return {
        "input": (input_layout(job.convolution, loops, geometry)[1], geometry.input_capacity),
        "weight": (geometry.weight_words(layer, tiling.part) * word, geometry.weight_capacity * word),
        "channel": (tiling.block, geometry.channel_capacity),
        "stage": (stage_size(job, (*tiling.band, tiling.block, *job.window), geometry), geometry.stage_capacity),
    }


def mixes_filters(layer: conv2d, band: Shape) -> bool:
    """Whether a band of a batched matmul would span several matrices."""
    return any(size > 1 and matrices > 1 for size, matrices in zip(band, layer.filter_batch, strict=True))


def groups_of(layer: conv2d, filters: range) -> range:
    return range(filters.start // layer.filters_per_group, filters[-1] // layer.filters_per_group + 1)


def _groups_in(layer: conv2d, block: int) -> int:
    """The most that a block of filters reads."""
    return max(len(groups_of(layer, filters)) for filters in pieces(range(layer.filter_shape[0]), block))


def _pixels(job: Job, band: Shape) -> Box:
    """The convolution's pixels behind a band of the job's result."""
    return job.staged_box(job.operands[0], (*band, 1, *job.window))[:3]


def _parts(convolution: Convolution, geometry: Geometry) -> Iterator[Shape]:
    _, rows, columns, channels = convolution.operator.filter_shape
    word = _part_step(convolution, geometry)
    sizes = itertools.chain(
        ((size, columns, channels) for size in halves(rows)),
        ((1, size, channels) for size in halves(columns)),
        ((1, 1, size) for size in halves(channels, word)),
        ((1, 1, size) for size in halves(min(channels, word), geometry.filter_word(convolution.operator))),
    )
    most = most_terms(convolution.operator, geometry.intrinsic)
    return (part for part in dict.fromkeys(sizes) if math.prod(part) <= most)


def _part_step(convolution: Convolution, geometry: Geometry) -> int:
    """With few tokens a layer waits for its weights, so a part of a row should fill the memory's lines."""
    layer = convolution.operator
    line = geometry.dram.line * 8 // layer.filter.dtype.stored_width
    return max(geometry.filter_word(layer), line * convolution.input.ragged)


def _channel_parts(convolution: Convolution, geometry: Geometry) -> list[Shape]:
    """Whole windows of some channels: unlike rows of a window, these parts share no inputs."""
    layer = convolution.operator
    _, rows, columns, channels = layer.filter_shape
    if (
        layer.groups > 1
        or math.prod(layer.filter_shape[1:]) <= _LONG_REDUCTION * geometry.array_inputs
        or geometry.intrinsic
    ):
        return []
    word = max(_part_step(convolution, geometry), geometry.word(layer.input.dtype))
    parts: list[Shape] = [(rows, columns, size) for size in halves(channels, word)]
    fitting = [part for part in parts[1:] if 2 * geometry.weight_words(layer, part) <= geometry.weight_capacity]
    return fitting[:_REDUCTIONS_TRIED]


def _bands(space: Shape) -> Iterator[Shape]:
    images, rows, columns = space
    sizes = itertools.chain(
        ((size, rows, columns) for size in even_splits(images)),
        ((1, size, columns) for size in even_splits(rows)),
        (
            (1, height, size)
            for height in (rows if rows < 2 * _BAND_ROWS else _BAND_ROWS, 1)
            for size in halves(columns)
        ),
    )
    return iter(dict.fromkeys(sizes))


def _blocks(job: Job, geometry: Geometry) -> list[int]:
    """Multiples of a bus word, since results are written in whole words."""
    channels, word = job.space[3], geometry.word(job.result.placement.dtype)
    multiples = {word, *(math.lcm(word, geometry.array_outputs, lanes) for lanes in (1, geometry.lanes_of(job)))}
    sizes = {size for multiple in multiples for size in halves(channels, multiple)}
    most = min(geometry.channel_capacity // 2, job.widest_tile)
    return [size for size in sorted(sizes, reverse=True) if size <= max(most, word)]


def _padding_cycles(convolution: Convolution, box: Box, pixel_cycles: int, geometry: Geometry) -> float:
    """What a band loses, on average, where each pixel of its padding is a short burst from memory."""
    if not convolution.input.fills_by_channel:
        return 0
    window = convolution.operator.window
    padded = math.prod(map(sum, zip(window.image, window.before, window.after, strict=True)))
    pixels = volume(box[:-1]) * (1 - math.prod(window.image) / padded)
    return pixels * max((geometry.serving(()).dram.latency + pixel_cycles + 1) / OPEN_BURSTS - pixel_cycles, 0)


def _input_cycles(convolution: Convolution, box: Box, geometry: Geometry) -> float:
    source, shape = convolution.input, convolution.input.shape
    pixel = geometry.load_cycles(len(box[3]), source.dtype, geometry.input_lanes)
    others = (2 + len(source.parts)) * COMMAND_CYCLES + _padding_cycles(convolution, box, pixel, geometry)
    if source.parts[0].placement.row_length % geometry.word(source.dtype) == 0:
        return others + geometry.transfer_cycles(box, shape, pixel + len(source.parts) // 2)
    row = range(len(box[2]) * shape[3])  # of packed pixels
    cycles = 1 + geometry.load_cycles(len(row), source.dtype, geometry.input_lanes)
    return others + geometry.transfer_cycles((*box[:2], row), (*shape[:2], shape[2] * shape[3]), cycles)


def _estimates(
    job: Job,
    convolution: Convolution,
    part: Shape,
    geometry: Geometry,
    fixed: Override,
    vector_costs: Callable[[Shape], tuple[int, int, int]],
) -> Iterator[tuple[float, DotTiling]]:
    """Rough cycles for each tiling that fits."""
    layer = convolution.operator
    filters, *window = layer.filter_shape
    parts, steps = tile_count(window, part), geometry.reduction(layer, part).steps
    drain = ceil_div(min(geometry.array_outputs, filters), geometry.requantizers_of(layer))
    words, all_weights = geometry.weight_words(layer, part), weight_cycles(layer, part, geometry)
    speedup = 0 if convolution.is_transposed or convolution.filter.slot else geometry.weight_speedup(layer)
    reader = geometry.serving(convolution.input.parts)
    most_sums = max(
        _PARTIAL_SUM_ROWS, min(_MOST_SUMS // geometry.requantizers, _MOST_SUM_ROWS) * bool(geometry.scratchpad)
    )
    most_sums = geometry.engine.array.partial_sums if geometry.engine and geometry.engine.array else most_sums
    all_pixels = volume(image := _pixels(job, job.space[:3])) * (job.space[0] if job.sliding else 1)
    all_columns = len(image[2])
    blocks = {block: _groups_in(layer, block) for block in ([fixed.block] if fixed.block else _blocks(job, geometry))}
    sets = {b: [len(geometry.filter_sets(layer, part, each)) for each in pieces(range(filters), b)] for b in blocks}

    held = 2 if fixed.double_buffer else 1
    if held * words > geometry.weight_capacity:
        return

    for band in [fixed.band] if fixed.band else _bands(job.space[:3]):
        if mixes_filters(layer, band) or (job.sliding and band[0] > 1):
            continue
        pixels, bands = _pixels(job, band), tile_count(job.space[:3], band)
        if parts > 1 and volume(pixels) * drain > most_sums and math.prod(band) > 1 and not fixed.band:
            continue
        # Bands that lie side by side share the columns of a sliding window, and each computes them.
        computed = all_pixels * (len(pixels[2]) * job.space[2] / band[2] / all_columns if job.sliding else 1)
        on_array = geometry.dot_cycles(layer, volume(pixels), steps, min(geometry.array_outputs, filters))
        per_group = max(on_array * computed / volume(pixels) + 2 * bands, bands * COMMAND_CYCLES)
        layouts = {n: input_layout(convolution, pixels + whole((*part, n)), geometry) for n in set(blocks.values())}

        for block, groups_read in blocks.items():
            box, input_size, _ = layouts[groups_read]
            tile = (*band, block, *job.window)
            if held * input_size > geometry.input_capacity or held * block > geometry.channel_capacity:
                continue
            if job.sliding and not (fixed.band or fixed.block or suits_the_lines(job, tile, geometry)):
                continue
            staged, one_output, operands_of_one = vector_costs(tile)
            if held * staged > geometry.stage_capacity:
                continue
            one_input = _input_cycles(convolution, box, reader)
            input_stays = parts * input_size <= geometry.input_capacity
            block_count, per_block, groups = len(sets[block]), max(sets[block]), sum(sets[block])
            sum_rows = volume(pixels) * drain * per_block
            parts_outside = geometry.scratchpad > 0 and layer.groups == 1 and not input_stays and sum_rows <= most_sums
            storing, other_operands = (bands * block_count * n for n in (one_output, operands_of_one))

            orders = (fixed.keep == "weights",) if fixed.keep else (False, True)[: 1 + (block_count > 1 and bands > 1)]
            if job.sliding and band[1] < job.space[1] and len(orders) > 1:  # a block goes down all rows first
                orders = (True,)
            for blocks_outside in orders:
                kept = (per_block if blocks_outside else groups) * parts * words <= geometry.weight_capacity
                reads = 1 if input_stays and not blocks_outside and layer.groups == 1 else block_count
                reads = reads if input_stays or parts_outside else groups
                if geometry.scratchpad and layer.groups == 1 and bands * parts * input_size <= geometry.input_capacity:
                    reads = 1
                inputs = reads * bands * parts * one_input
                reloads = not kept and bands > 1
                computing: float = groups * parts * per_group
                # Weights that are loaded again come from a copy in the scratchpad, which has to be made first.
                is_copied = reloads and geometry.scratchpad > 0 and convolution.filter.is_weight
                computing += geometry.beats(layer.filter.length, layer.filter.dtype) * is_copied
                weights = all_weights * (bands if reloads else 1)
                beside = weights / speedup if speedup and not is_copied else 0  # on AXI masters of their own
                loading = inputs + other_operands + (0 if beside else weights)
                # A buffer too small for two tiles stops the array while it fills or empties.
                computing += inputs if 2 * input_size > geometry.input_capacity else 0
                computing += storing if 2 * staged > geometry.stage_capacity else 0
                first_band_starved = max((beside or weights) - computing / bands, 0) / 2 if kept and bands > 1 else 0
                # With several bands, the next job begins on the first while this one ends on the last.
                exposed = 1 if bands < _BANDS_TO_OVERLAP or blocks_outside else _EXPOSED_WHEN_OVERLAPPED
                cycles = max(computing + first_band_starved, loading, beside, storing) + exposed * (
                    one_input + one_output
                )
                if convolution.input.ragged:  # a block's weights keep their room until its last band has been skipped
                    pauses = block_count * (bands > 1) * (2 * per_block * parts * words > geometry.weight_capacity)
                    cycles += TOKENS_FOR_A_CHUNK * (all_weights / (speedup or 1) + pauses * 2 * geometry.dram.latency)
                cycles *= 1 + _TILE_WEIGHT * math.sqrt(bands * block_count * parts)
                if fixed.double_buffer is False:  # the largest tiles, whatever they cost
                    cycles += bands * block_count * parts * 2.0**40
                cycles += _MEMORY_WEIGHT * inputs * (geometry.scratchpad > 0 and reader is geometry)
                yield (
                    cycles + _TRAFFIC_WEIGHT * (loading + beside),
                    DotTiling(band, block, part, blocks_outside, reloads, parts_outside),
                )
