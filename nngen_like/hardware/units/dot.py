"""The dot unit: input and weight buffers -> array -> requantiser -> stage buffer."""

from __future__ import annotations

from nngen_like.core.bits import ceil_div, index_bits
from nngen_like.core.formula import Expr
from nngen_like.core.formula.stages import assign_stages, width_of
from nngen_like.hardware.area.buffers import buffer_cells
from nngen_like.hardware.area.cells import Cells, registers, total
from nngen_like.hardware.area.families import Family
from nngen_like.hardware.area.memories import ram
from nngen_like.hardware.area.multipliers import multiplier
from nngen_like.hardware.area.pipelines import pipeline
from nngen_like.hardware.digits import DIGIT_BITS
from nngen_like.hardware.engine import Array, Engine

from .unit import AT_RUN_TIME, NEST, READ_LATENCY, Unit, free, running, zeroed

PACKING_GAP = 16  # bits between two weights that share a multiplier
TO_ARRAY = READ_LATENCY + 1  # the buffers, then the operand registers
_GATES_PER_ADDRESS_BIT = 10  # in the walker and the drain


def packed_weights(array: Array) -> Expr:
    """Two filters' weights as one factor."""
    weight = array.product.args[1]
    return (weight << PACKING_GAP) + weight


def cascade_length(array: Array) -> int:
    """The packed products that DSPs add among themselves, before the two filters' sums are taken apart."""
    return 1 + (2 * (array.product.high - array.product.low) < 1 << PACKING_GAP)


def _array_cells(family: Family, engine: Engine, array: Array) -> Cells:
    weight_bits = array.inputs * array.outputs * engine.buffer("weights").element_bits
    sums = family.accumulator(array.sum_bits) * array.outputs
    if array.packed:
        lanes, pair_bits = ceil_div(array.outputs, 2), width_of(packed_weights(array))
        borrows = family.adder((pair_bits - PACKING_GAP) * array.inputs * lanes) + registers(weight_bits)
        return (_packed_lane(family, array, pair_bits) * lanes + sums + registers(weight_bits)) * array.pixels + borrows
    built = pipeline(family, array.product)
    in_dsp = family.dsp.has_adder and array.product.kind == "multiply" and built.lane.multipliers == 1
    trees = _adder_tree(family, array.inputs, width_of(array.product), in_dsp) * array.outputs
    copy = built.times(array.inputs * array.outputs) + trees + sums
    return copy * array.pixels + registers(weight_bits * (array.pixels - in_dsp))


def _packed_lane(family: Family, array: Array, pair_bits: int) -> Cells:
    x, size = width_of(array.product.args[0]) + (array.product.args[0].low >= 0), cascade_length(array)
    cascades, bits = ceil_div(array.inputs, size), x + pair_bits
    cells = multiplier(family, x, pair_bits, bits, signed=True) * array.inputs + registers(bits * cascades)
    if not family.dsp.has_adder:
        cells += registers(bits * array.inputs) + (family.adder(bits) + registers(bits)) * (array.inputs - cascades)
    return cells + (_adder_tree(family, cascades, PACKING_GAP, False) + registers(array.sum_bits)) * 2


def _adder_tree(family: Family, terms: int, bits: int, starts_in_dsp: bool) -> Cells:
    cells = Cells()
    for level in range(index_bits(terms)):
        pairs, terms, bits = terms // 2, ceil_div(terms, 2), bits + 1
        if level or not starts_in_dsp:
            cells += family.adder(pairs * bits) + registers(terms * bits)
    return cells


def _requantizer_cells(family: Family, engine: Engine, array: Array) -> Cells:
    formulas, bits, wide = array.requantizer_formulas, engine.buffer("stage").element_bits, array.wide_requantizers
    cells = pipeline(family, formulas, bits, only=0).times(wide)
    return cells + pipeline(family, formulas, bits, only=1).times(array.requantizers - wide) if array.narrow else cells


def _pass_cells(family: Family, array: Array, weight_address_bits: int) -> Cells:
    """The counter of a wide layer's passes, and the choice of each input's digit."""
    if array.digits.passes == 1:
        return Cells()
    state = 2 * weight_address_bits * (array.digits.weight > 1) + 4 * index_bits(max(array.digits)) + 6
    counter = (family.gates(2) + registers(1)) * state
    return counter + family.multiplexer(array.digits.input, array.pixels * array.inputs * (DIGIT_BITS + 1)) * (
        array.digits.input > 1
    )


def _feed_cells(family: Family, engine: Engine, array: Array) -> Cells:
    """The buffers, the walker that reads them, and the drain from the array to the requantiser."""
    inputs, weights = engine.buffer("input"), engine.buffer("weights")
    sequencer = engine.sequencers["dot"]
    fields = {field.name: field.bits for field in sequencer.fields}
    cells = buffer_cells(
        family, inputs, array.inputs, "gap" in fields or bool(sequencer.constants.get("gap")), array.pixels
    )
    cells += family.gates(3 * array.inputs) * array.pixels
    cells += (family.adder(2) + registers(3)) * (index_bits(inputs.capacity) * array.pixels * (array.pixels > 1))
    cells += ram(family, weights.capacity, array.inputs * weights.element_bits) * array.outputs
    cells += total(buffer_cells(family, each) for each in engine.buffers if each.name in array.channel_buffers)

    addresses = sum(index_bits(engine.buffer(name).capacity) for name in ("input", "weights", "stage"))
    cells += (family.gates(_GATES_PER_ADDRESS_BIT) + registers(3)) * addresses
    settings = sum(bits for name, bits in fields.items() if name.startswith("setting_"))
    cells += (family.delay(1, 2 * READ_LATENCY + index_bits(array.inputs)) + registers(1)) * (addresses + settings)
    cells += _pass_cells(family, array, index_bits(weights.capacity))

    sums = array.requantizers * array.sum_bits
    waiting = ceil_div(array.outputs, array.requantizers) * sums
    cells += (registers(waiting) + family.multiplexer(2, waiting - sums)) * array.pixels
    cells += family.multiplexer(array.pixels, sums)
    if narrow := array.narrow:
        cells += family.multiplexer(array.requantizers // narrow.first, narrow.first * array.sum_bits)
        sums = narrow.first * array.sum_bits + (array.requantizers - narrow.first) * narrow.sum_bits
    if not array.partial_sums:
        return cells + family.delay(sums, READ_LATENCY)
    rows = 1 << max(index_bits(array.partial_sums), 1)
    return cells + ram(family, rows, sums) + family.adder(sums) + registers(4 * sums)


def _cells(family: Family, engine: Engine) -> dict[str, Cells]:
    assert engine.array is not None
    parts = {"array": _array_cells, "requantizer": _requantizer_cells, "dot": _feed_cells}
    return {name: cells(family, engine, engine.array) for name, cells in parts.items()}


def _latency(engine: Engine) -> int:
    """The sums, the drain and the count each take one more cycle. A command's drain steps come on top."""
    array = engine.array
    assert array is not None
    in_array = assign_stages([array.product]).latency + index_bits(array.inputs) + 3 * array.packed
    if array.intrinsic:
        in_array = array.intrinsic.latency - (array.intrinsic.reset != "always")
    return (
        TO_ARRAY
        + in_array
        + (array.pixels if array.pixels > 1 else 0)
        + READ_LATENCY
        + assign_stages(array.requantizer_formulas).latency
        + 3
    )


DOT = Unit(
    "dot",
    "Convolutions and matrix products. Flags and fields travel beside the data, so it never drains.",
    {
        "address": running("the first pixel's window in the input buffer"),
        "run": free("contiguous elements in the window"),
        "run_count": zeroed("loops over the window's runs"),
        "run_jump": free("their jumps"),
        "joined": zeroed("a step may finish one run and begin the next"),
        "gap": free("buffer rows between the end of a run and the start of the next"),
        "weight_address": running("the filters' first word"),
        "top_input_digit": zeroed("the number of the input's highest digit; each pair of digits takes a pass"),
        "top_weight_digit": zeroed("likewise for the weights"),
        "digit_words": free("words from one digit of the weights to the next"),
        "channel_address": running("the first output channel's bias, scale and shifts"),
        "stage_address": running("where the first pixel's results go"),
        "stage_pitch": free("elements from one pixel's results to the next"),
        "drain": free("cycles that the requantiser takes for a pixel"),
        "tail": free("requantiser lanes in use in the last of them"),
        "few_lanes": zeroed("the narrow requantisers stay idle"),
        "resume": zeroed("add the sums that an earlier command left"),
        "suspend": zeroed("leave the sums for a later command"),
        "sum_row": zeroed("where those sums lie"),
        "setting": free("choices and numbers in the product and requantiser formulas"),
        "to_length": zeroed("the run ends at the sequence's length"),
    }
    | AT_RUN_TIME
    | NEST,
    events={"multiplied": "its results are in the stage buffer"},
    outputs=("from_dot_*", "stage_claimed", "array_works"),
    cells=_cells,
    address_bits=lambda engine: index_bits(engine.buffer("input").capacity),
    latency=_latency,
    when_absent={"array_works": 0},
)
