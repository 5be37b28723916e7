"""Chooses the engine's lanes and buffers for a network."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from nngen_like.core.bits import ceil_div, next_power_of_two, previous_power_of_two, round_up
from nngen_like.core.errors import InputError
from nngen_like.hardware.config import MOST_PIXELS, Config
from nngen_like.operators.convolution import conv2d
from nngen_like.scheduler.jobs.attention_job import AttentionJob, usual_rows
from nngen_like.scheduler.jobs.job import WIDEST_CHANNEL_TILE, Job
from nngen_like.scheduler.jobs.wide_layers import check_narrow_array, digits_of

from .attention_tiling import head_words, keys_at_once, tile_sizes
from .chain_lanes import with_lane_limits
from .dot_tiling import smallest_input
from .geometry import Geometry, bus_geometry
from .intrinsic_limits import check_layers
from .rough_model import layer_cycles, layer_kinds
from .vector_tiling import smallest_stage

_RAM_DEPTH = 512  # a block RAM costs the same when it is less full
_SMALL_RAM_DEPTH = 256  # an iCE40's, which only a stream design can be for
_WIDEST_DEFAULT_VECTOR = 16
_LARGEST_INPUT, _LARGEST_STAGE, _DEEPEST_WEIGHTS = 1 << 16, 1 << 14, 1 << 10
_DEEPEST_HEADS = 1 << 12
_PIXELS_IN_A_BAND = 64
_SIDES = {*range(1, 20), *(size << doublings for size in (10, 12, 14, 16, 18) for doublings in range(1, 9))}
_PIXELS, _LEAST_COPY = (1, 2, 4, 8), 128  # each copy of the array costs an input buffer, so a small one is not worth it
_WIDEST_DEEP_CHANNELS, _LUT_RAM_DEPTH = 8, 32
_NEARLY_AS_FAST = 1.01
_PRICE_OF_AREA = 0.03  # as a power: twice the area must save 2% of the cycles
_WORTH_A_NARROW_ARRAY = 1.05  # of a wide array's cycles


def engine_sizes(jobs: Sequence[Job], config: Config) -> Iterator[tuple[float, Geometry]]:
    """With their rough cycles: the best, and for a budget of multipliers also the best of each smaller budget.

    A job stands in `jobs` once for each that is like it.
    """
    bus, distinct = bus_geometry(config, config.vector_lanes or _vector_lanes(jobs, config)), list(dict.fromkeys(jobs))
    bus = replace(bus, largest_window=max((math.prod(job.window) for job in distinct if job.sliding), default=0))
    if not (layers := [layer for job in jobs for layer in job.layers]):
        yield 0, with_buffers(distinct, with_lane_limits(jobs, bus), config)
        return
    if config.intrinsic:
        check_layers(distinct, bus, config.intrinsic)
    check_narrow_array(layers, config)
    for cycles, array in _arrays(layers, bus, config):
        geometry = with_buffers(distinct, with_lane_limits(jobs, array), config)
        yield cycles, replace(geometry, transposed_lanes=transposed_lanes(distinct, geometry))


def with_buffers(jobs: Sequence[Job], geometry: Geometry, config: Config) -> Geometry:
    """Within the limits of `config`, unless the smallest tile needs more."""
    geometry = _size_dot_buffers(jobs, geometry, config) if any(job.layers for job in jobs) else geometry
    stages = [_stage_sizes(job, geometry) for job in jobs]
    largest = max((2 * ample for _, ample in stages), default=0)
    stage = config.stage_buffer or max(min(largest, _LARGEST_STAGE), _RAM_DEPTH * geometry.stage_lanes)
    least = max([2 * geometry.stage_lanes, *(least for least, _ in stages)])
    return replace(geometry, stage_capacity=_capacity(stage, least, config.stage_buffer is not None))


def _arrays(layers: Sequence[conv2d], bus: Geometry, config: Config) -> Iterator[tuple[float, Geometry]]:
    """A larger budget lists all that a smaller one does, so it cannot end up slower."""
    is_wide = any(digits_of(layer, config.dsp_packing).passes > 1 for layer in layers)
    in_passes = (config.dsp_packing or bool(config.wide_in_passes)) if is_wide else None
    is_shaped = config.array_inputs and config.array_outputs  # then it is not the planner's to narrow
    may_narrow = in_passes is False and config.wide_in_passes is None and not is_shaped
    cycles_of = functools.cache(functools.partial(layer_cycles, layer_kinds(layers)))

    shapes = [
        _with_requantizers(shape, config, cycles_of)
        for shape in _array_shapes(list(dict.fromkeys(layers)), replace(bus, wide_in_passes=in_passes), config)
        if shape.array_outputs >= (config.requantizers or 1)
    ]
    if not shapes:
        raise InputError(
            "no array has the array_inputs, array_outputs, array_pixels and requantizers that config gives: its "
            "multipliers must be within config['multipliers'], and it needs at least as many outputs as requantizers"
        )
    smallest = math.inf
    for best in sorted(shapes, key=lambda shape: cycles_of(shape) * _area(shape) ** _PRICE_OF_AREA):
        if _multipliers(best) < smallest:
            narrowed = replace(best, wide_in_passes=passes_cost_little(layers, best)) if may_narrow else best
            yield cycles_of(best), narrowed
            smallest = _multipliers(best) if config.multipliers else 0


def _with_requantizers(shape: Geometry, config: Config, cycles_of: Callable[[Geometry], float]) -> Geometry:
    """The fewest that are nearly as fast as the most."""
    most = min(max(shape.multipliers // 16, 1), shape.array_outputs)
    counts = [config.requantizers] if config.requantizers else [1 << n for n in range(most.bit_length())]
    options = [replace(shape, requantizers=count) for count in counts]
    return next(each for each in options if cycles_of(each) <= cycles_of(options[-1]) * _NEARLY_AS_FAST)


def passes_cost_little(layers: Sequence[conv2d], shape: Geometry) -> bool:
    """Whether wide layers have under half the products, and leave a narrow array nearly as fast as a wide one."""
    wide = [layer for layer in layers if digits_of(layer, False).passes > 1]
    share = sum(layer.macs for layer in wide) / sum(layer.macs for layer in layers) if wide else 0
    if not 0 < share < 0.5 or not all(layer.has_linear_products for layer in wide):
        return False
    kinds = layer_kinds(layers)
    narrow, native = (layer_cycles(kinds, replace(shape, wide_in_passes=choice)) for choice in (True, False))
    return narrow <= native * _WORTH_A_NARROW_ARRAY


def _stage_sizes(job: Job, geometry: Geometry) -> tuple[int, int]:
    """For the smallest tile, and for the largest that is of use."""
    if isinstance(job, AttentionJob):
        return tile_sizes(job, 1, geometry).stage, tile_sizes(job, usual_rows(job), geometry).stage
    return smallest_stage(job, geometry), math.prod(job.space + job.window) * len(job.operands)


def transposed_lanes(jobs: Sequence[Job], geometry: Geometry) -> int:
    """Every set of filters must begin at a multiple of them. Blocks begin at bus words of the result."""
    types = [job.operator.v.dtype for job in jobs if isinstance(job, AttentionJob)]
    for job in jobs:
        if job.convolution and job.convolution.is_transposed:
            types += job.convolution.operator.filter.dtype, job.result.placement.dtype
    return math.gcd(geometry.array_outputs, geometry.weight_lanes, *map(geometry.word, types)) if types else 0


def fixed_engine(config: Config, geometry: Geometry) -> Config:
    """A configuration that gives this engine, whatever the planner would choose."""
    return replace(
        config,
        multipliers=None,
        wide_in_passes=geometry.wide_in_passes,
        array_inputs=geometry.array_inputs or None,
        array_outputs=geometry.array_outputs or None,
        array_pixels=geometry.array_pixels,
        requantizers=geometry.requantizers or None,
        vector_lanes=geometry.vector_lanes,
        input_buffer=geometry.input_capacity or None,
        weight_buffer=geometry.weight_capacity * geometry.array_inputs * geometry.array_outputs or None,
        stage_buffer=geometry.stage_capacity,
    )


def _capacity(wanted: int, least: int, is_limit: bool) -> int:
    """Rings wrap by dropping address bits, so capacities are powers of two."""
    return max((previous_power_of_two if is_limit else next_power_of_two)(max(wanted, 1)), next_power_of_two(least))


def _vector_lanes(jobs: Sequence[Job], config: Config) -> int:
    """Enough for the commonest type to fill the bus, and for `par`.

    A window's type is that of its operand, but for given tiles: their rows may be only a word of results long.
    """
    bus, has_tiles = Geometry(config.bus_bits, 1), any(each.tile for each in config.schedule.values())
    traffic: Counter[int] = Counter({1: 0})
    for job in jobs:
        by_operand = job.reduces_rows or (job.window and not job.convolution and not has_tiles)
        word = bus.word(job.operands[0].dtype if by_operand else job.result.placement.dtype)
        traffic[word] += math.prod(job.space + job.window)
    return max([min(traffic.most_common(1)[0][0], _WIDEST_DEFAULT_VECTOR), *map(bus.lanes_asked, set(jobs))])


def _array_shapes(layers: Sequence[conv2d], geometry: Geometry, config: Config) -> Iterator[Geometry]:
    largest = max(layers, key=lambda layer: layer.requested_multipliers)
    knobs_rule = not (config.multipliers or config.array_inputs or config.array_outputs)
    least_inputs = config.array_inputs or (largest.par_ich if knobs_rule else 1)
    least_outputs = config.array_outputs or (largest.par_och if knobs_rule else config.requantizers or 1)
    most_inputs = config.array_inputs or max(least_inputs, *(layer.terms_per_sum * layer.groups for layer in layers))
    most_outputs = config.array_outputs or max(least_outputs, *(layer.filter_shape[0] for layer in layers))
    asked = min(largest.par_col * largest.par_row, MOST_PIXELS) if knobs_rule else 1
    least_pixels = config.array_pixels or asked
    budget = config.multipliers or max(largest.requested_multipliers, least_inputs * least_outputs * least_pixels)
    is_free = config.multipliers and not (config.array_pixels or (config.array_inputs and config.array_outputs))
    # The sides to try do not depend on the budget. Outputs are the fewest that take a layer's filters in so many turns.
    counts = {count for layer in layers for count in (layer.filter_shape[0], layer.filters_per_group)}
    heights = {least_outputs, *_SIDES, *(ceil_div(count, turns) for count in counts for turns in range(1, 9))}
    widths = {least_inputs, most_inputs, *_SIDES}
    for outputs in sorted(each for each in heights if least_outputs <= each <= most_outputs):
        for inputs in sorted(each for each in widths if least_inputs <= each <= most_inputs):
            has_copies = is_free and inputs * outputs >= _LEAST_COPY
            for pixels in _PIXELS if has_copies and not (inputs % 4 or outputs % 8) else [least_pixels]:
                if inputs * outputs * pixels > budget:
                    break
                shape = replace(geometry, array_inputs=inputs, array_outputs=outputs, array_pixels=pixels)
                if _multipliers(shape) <= budget or inputs == least_inputs:
                    yield shape


def _multipliers(shape: Geometry) -> int:
    """With packing, an output that has no partner takes a pair's DSPs."""
    return shape.array_pixels * shape.array_inputs * round_up(shape.array_outputs, 1 + shape.dsp_packing)


def _area(shape: Geometry) -> int:
    """A rough cost, in multipliers."""
    return _multipliers(shape) + 6 * shape.requantizers + (shape.input_lanes + shape.array_outputs) * shape.array_pixels


def _size_dot_buffers(jobs: Sequence[Job], geometry: Geometry, config: Config) -> Geometry:
    """Room for two bands and two groups of filters, so that one loads while the other is in use."""
    layers = [layer for job in jobs for layer in job.layers]
    attentions = [job for job in jobs if isinstance(job, AttentionJob)]
    multipliers = geometry.array_inputs * geometry.array_outputs
    longest = max(geometry.weight_words(layer, layer.filter_shape[1:]) for layer in layers)
    words = min(max(2 * longest, _RAM_DEPTH), _DEEPEST_WEIGHTS)
    elements = max(min(2 * max(map(_band, layers)), _LARGEST_INPUT), _RAM_DEPTH * geometry.input_lanes)
    shortest = {layer: min(geometry.filter_word(layer), layer.filter_shape[3]) for layer in layers}
    least_input = max((smallest_input(job, geometry) for job in jobs if job.convolution), default=0)
    for job in attentions:  # it does not cut its reductions into parts
        words = max(words, min(2 * head_words(job, geometry), _DEEPEST_HEADS))
        shortest |= zip(job.products, (job.operator.sizes.key_size, keys_at_once(job)), strict=True)
        least_input = max(least_input, tile_sizes(job, 1, geometry).input)
    blocks = (each.block or 0 for each in config.schedule.values() if geometry.requantizers > _WIDEST_DEEP_CHANNELS)
    return replace(
        geometry,
        weight_capacity=_capacity(
            words if config.weight_buffer is None else config.weight_buffer // multipliers,
            max(2, *(geometry.weight_words(layer, (1, 1, terms)) for layer, terms in shortest.items())),
            config.weight_buffer is not None,
        ),
        input_capacity=_capacity(
            config.input_buffer or elements,
            max(2 * geometry.input_lanes, least_input),
            config.input_buffer is not None,
        ),
        channel_capacity=channel_capacity(
            config, geometry.requantizers, geometry.array_outputs, max(blocks, default=0)
        ),
    )


def channel_capacity(config: Config, requantizers: int, outputs: int, block: int = 0) -> int:
    """Each requantizer has RAMs of its own. Many would use up the block RAMs, so they get shallow ones, in LUTs."""
    deep = (_SMALL_RAM_DEPTH if config.has_streams else _RAM_DEPTH) * requantizers
    shallow = max(_LUT_RAM_DEPTH * requantizers, 2 * WIDEST_CHANNEL_TILE)
    return next_power_of_two(max(deep if requantizers <= _WIDEST_DEEP_CHANNELS else shallow, 2 * outputs, block))


def _band(layer: conv2d) -> int:
    """Input elements for enough pixels to hide the loading of weights."""
    window, channels = layer.window, layer.input_shape[3]
    rows = min(window.out[0], ceil_div(_PIXELS_IN_A_BAND, window.out[1]))
    images = min(layer.image_shape[0], max(_PIXELS_IN_A_BAND // math.prod(window.out), 1))
    height, width = (
        (n - 1) * s + k for n, s, k in zip((rows, window.out[1]), window.strides, window.span, strict=True)
    )
    return images * height * width * channels
