"""The standard engine: an array, the common chains, and a processor for every other formula."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from nngen_like.core.bits import next_power_of_two, previous_power_of_two
from nngen_like.core.dtypes import DType, int8, int16, int32, int64, uint1, uint8, uint16
from nngen_like.core.formula import nodes, rewrite
from nngen_like.core.formula.in_logic import sparing_dsps
from nngen_like.hardware.config import parse_config
from nngen_like.hardware.digits import DIGIT_BITS, Digits, weight_digits
from nngen_like.hardware.engine import (
    NARROW_COMBINES,
    Array,
    Buffer,
    Engine,
    Format,
    NarrowRequantizers,
    RowValues,
    VectorUnit,
    WindowUnit,
)
from nngen_like.hardware.processor import DATA, STEP_BITS, processor_of
from nngen_like.quantize.rules.context import INNER_TYPE
from nngen_like.quantize.rules.functions import KNOT_BITS
from nngen_like.scheduler.jobs.row_passes import ROW_CAPACITY
from nngen_like.scheduler.jobs.shared_formula import port_names
from nngen_like.scheduler.jobs.window_formula import window_unit
from nngen_like.scheduler.tiling.geometry import bus_geometry
from nngen_like.scheduler.tiling.window_tiling import LONGEST_LINE

from . import standard_circuits as circuits
from .general import as_loadable, formats_of, general_buffer, scratchpad_buffer

_PROCESSOR_BITS, _ROW_VALUES, _ROW_BITS = 72, 2, 64
_STEPS, _DATA_WORDS, _OPERANDS = 1024, 4096, 4
_LEAST_CHANNELS, _CHANNEL_ROWS, _SCALARS, _WINDOW_ROWS, _WINDOW_GROUPS = 256, 32, 8, 32, 16
_INPUTS_IN_A_WORD = 4  # of an UltraRAM
_USUAL_TYPES = {"channel_bias": int32, "channel_scale": int16, "channel_first_scale": int16, "channel_offset": int32}
_COMBINES = *NARROW_COMBINES, "min", "argmax", "argmin"


class Extras(NamedTuple):
    """The sizes that are no config keys."""

    wide_lanes: int  # with the whole requantiser and chain; the others serve only bytes
    largest_window: int  # its side; 0 with no window unit
    partial_sums: int
    taps_in_logic: int = 0  # of each lane, where DSPs are short
    processor_lanes: int = 8  # as many as its pipeline is long


def standard_engine(options: Mapping[str, Any], extras: Extras) -> Engine:
    config = parse_config(options, wide_in_passes=True, packed_filters=True, packed_inputs=True)
    assert config.array_inputs and config.array_outputs and config.requantizers and config.vector_lanes
    lanes, beat, banks = config.vector_lanes, config.bus_bits // 8, bus_geometry(config, config.vector_lanes).banks
    transposed = min(previous_power_of_two(config.array_inputs), config.bus_bits // 32)
    narrow = NarrowRequantizers(extras.wide_lanes, circuits.NARROW_SUM_TYPE.width, circuits.narrow_requantizer())
    array = Array(
        *(config.array_inputs, config.array_outputs, config.array_pixels or 1, circuits.product(), config.dsp_packing),
        *(circuits.SUM_TYPE.width, config.requantizers, circuits.requantizer(), tuple(circuits.REQUANTIZER_OPERANDS)),
        *(extras.partial_sums, transposed, Digits(2, 2)),
        narrow=narrow if extras.wide_lanes < config.requantizers else None,
    )
    vector = _vector_unit(lanes, config.window_taps or 0, extras)
    engine = Engine(config, (), array, vector, {}, 0, 0, 0, None, None, config.scratchpad // beat, banks)
    return as_loadable(replace(engine, buffers=tuple(_buffers(engine, array))), calls_host=True)


def _vector_unit(lanes: int, taps: int, extras: Extras) -> VectorUnit:
    """Half of the lanes can add, which takes two reads anyway. One has the finer tables of 16-bit results."""
    few = min(lanes, extras.processor_lanes)
    chains = {lanes: circuits.narrow_chain(False), max(lanes // 2, extras.wide_lanes): circuits.narrow_chain(True)}
    chains |= {extras.wide_lanes: circuits.chain([KNOT_BITS]), 1: circuits.chain([KNOT_BITS, KNOT_BITS + 2])}
    chains = dict(sorted(chains.items()))
    formats = [Format(uint1, 1), *(Format(int8, count) for count in sorted({1, few, *chains}))]
    formats += (Format(dtype, count) for dtype in (int16, int32) for count in sorted({1, extras.wide_lanes, few}))
    return VectorUnit(
        *(lanes, _OPERANDS, _COMBINES, (), circuits.GATHERED_TYPE.width, tuple(chains.values()), tuple(chains)),
        tuple(formats),
        RowValues(ROW_CAPACITY, _ROW_BITS, ("sum", "max", "min"), (), hands_over=True),
        tuple(circuits.CHAIN_OPERANDS),
        True,
        _window_unit(taps, extras) if taps else None,
        processor_of(few, _PROCESSOR_BITS, _ROW_VALUES),
        circuits.WINDOW_SUM_TYPE.width,
    )


def _window_unit(taps: int, extras: Extras) -> WindowUnit:
    """Pools are rare, and go to the reducers."""
    windows = [((side, side), "weighted") for side in range(3, extras.largest_window + 1, 2)]
    unit = window_unit(windows, taps, [int8], [int8], True)
    products = [node for node in nodes(unit.formula) if node.kind == "multiply"][: extras.taps_in_logic]
    formula = rewrite(unit.formula, replaced={each: sparing_dsps(each) for each in products})
    return replace(unit, formula=formula, line_length=LONGEST_LINE, groups=_WINDOW_GROUPS)


def _buffers(engine: Engine, array: Array) -> Iterator[Buffer]:
    config, vector = engine.config, engine.vector
    assert config.input_buffer and config.stage_buffer and config.weight_buffer
    words, lanes = {config.bus_bits, config.bus_bits * engine.scratchpad_banks}, vector.lanes

    def buffer(name: str, count: int, capacity: int, bits: int, *types: DType, sizes: set[int] = words) -> Buffer:
        return general_buffer(name, count, capacity, bits, formats_of([(x, None) for x in types], count, sorted(sizes)))

    def by_channel(name: str, count: int, dtype: DType) -> Buffer:
        """Only its usual type comes a word at a time."""
        types = [each for each in (int8, int16, int32, int64) if each.width <= dtype.stored_width]
        if name.startswith("scalar"):
            return buffer(name, 1, _SCALARS, dtype.width, *types)
        usual = _USUAL_TYPES.get(name, types[-1])
        formats = dict.fromkeys(
            [*(Format(each, 1) for each in types), *formats_of([(usual, None)], count, [config.bus_bits])]
        )
        return general_buffer(name, count, max(_CHANNEL_ROWS * lanes, _LEAST_CHANNELS), dtype.width, list(formats))

    assert vector.processor is not None
    stage, wide = buffer("stage", max(lanes, array.requantizers), config.stage_buffer, 32, int8), vector.processor.lanes
    wider = formats_of([(each, None) for each in (int8, int16, int32)], wide, sorted(words))
    single = (Format(each, 1) for each in (uint1, uint8, uint16))
    yield replace(stage, formats=tuple(dict.fromkeys([*stage.formats, *wider, *single])), wide_lanes=wide)
    inputs = buffer("input", max(next_power_of_two(array.inputs), lanes), config.input_buffer, 16, int8, uint8, int16)
    may_share = config.ultra_ram and inputs.lanes - array.inputs >= _INPUTS_IN_A_WORD  # so that no read wraps into one
    yield replace(inputs, is_ultra=True, may_share=_INPUTS_IN_A_WORD) if may_share else inputs
    digits = [(int8, None), *itertools.product([int16, *[uint8] * config.dsp_packing], weight_digits(2))]
    weight_lanes = previous_power_of_two(array.inputs)
    formats = formats_of(digits, weight_lanes, sorted(words))
    formats += (Format(dtype, array.transposed_lanes, digit) for dtype, digit in digits)
    depth = config.weight_buffer // (array.inputs * array.outputs)
    yield general_buffer("weights", weight_lanes, depth, DIGIT_BITS + 1, list(dict.fromkeys(formats)))
    for name, dtype in circuits.REQUANTIZER_OPERANDS.items():
        yield replace(by_channel(name, array.requantizers, dtype), read_grain=array.wide_requantizers)
    for name, dtype in circuits.CHAIN_OPERANDS.items():
        users = (n for n, chain in zip(vector.chain_lanes, vector.chains, strict=True) if name in port_names(chain))
        yield by_channel(name, max(users), dtype)
    yield buffer("held", 1, 1, DATA.width, int8, uint8, int16, int32, int64)
    yield buffer("table", 1, circuits.TABLE_ENTRIES, INNER_TYPE.width, int16, int32)
    yield buffer("steps", 1, _STEPS, STEP_BITS + 1)
    yield buffer("data", 1, _DATA_WORDS, DATA.width, uint1, int8, uint8, int16, uint16, int32, DType(32, False), int64)
    if window := vector.window:
        taps = lanes * next_power_of_two(window.taps)
        sizes = {min(config.bus_bits, 8 * lanes) // parts for parts in (1, 2, 4)}
        yield buffer("taps", taps, taps * _WINDOW_ROWS, 8, int8, sizes=sizes)
        yield buffer("padding", lanes, lanes * _WINDOW_ROWS, 8, int8, sizes={1, config.bus_bits})
    if engine.scratchpad_words:
        yield scratchpad_buffer(engine.scratchpad_words)
