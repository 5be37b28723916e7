"""The load unit, which unpacks bus words into elements and places them in the buffers."""

from __future__ import annotations

from dataclasses import replace
from enum import IntEnum

from nngen_like.core.bits import index_bits
from nngen_like.core.block_codes import CODE_BITS
from nngen_like.core.formula.stages import assign_stages
from nngen_like.hardware.area.buffers import buffer_cells
from nngen_like.hardware.area.cells import Cells, registers, total
from nngen_like.hardware.area.families import Family
from nngen_like.hardware.area.pipelines import pipeline
from nngen_like.hardware.digits import DIGIT_BITS
from nngen_like.hardware.engine import Array, Buffer, Engine

from .unit import AT_RUN_TIME, LOADER_NOTICE, NEST, READ_LATENCY, Unit, free, on_port, running, zeroed


class Origin(IntEnum):
    """Where a load command's elements come from."""

    BUS = 0
    LITERAL = 1
    HELD = 2


_WALKER_GATES = 30


def _cells(family: Family, engine: Engine) -> Cells:
    bus_bits, lanes = engine.load_bits, max(buffer.lanes for buffer in engine.buffers)
    chunks = {format.bits for buffer in engine.buffers for format in buffer.formats}
    cells = registers(max([bus_bits, *chunks]) + lanes) + family.gates(_WALKER_GATES + 3 * lanes)
    cells += total(family.multiplexer(bus_bits // chunk, chunk) for chunk in chunks if chunk < bus_bits)
    cells += family.multiplexer(1 + engine.sequencers["load"].varies("on_chip"), bus_bits)
    address_bits = [index_bits(buffer.capacity) for buffer in engine.buffers]
    cells += family.multiplexer(len(engine.buffers), sum(address_bits) / len(address_bits))
    # A fill that never changes is the reset value of the port's register.
    has_fill = engine.sequencers["load"].varies("literal") or any(each.name == "held" for each in engine.buffers)
    for buffer in engine.buffers:
        bits = buffer.moved_bits(max((format.lanes for format in buffer.formats), default=1))
        if buffer.name == "scratchpad":
            cells += registers(engine.config.bus_bits)
            continue
        ways = len(buffer.formats) + (has_fill and buffer.is_filled)  # many formats have bits in common
        cells += family.multiplexer(min(ways, 2 + ways // 2), bits) + registers(bits + buffer.lanes)
        if buffer.name == "weights" and engine.array:
            cells += _weight_packer(family, buffer, engine.array)
            carried = (each.lanes * each.digit.place for each in buffer.formats if each.digit)
            cells += family.adder(sum(carried) * (DIGIT_BITS + 1)) + _unpackers(family, buffer, engine)
    return cells + registers(2 * max(address_bits))


def chain_delay(engine: Engine) -> int:
    """What a chain adds to the way into the input buffer: the read of its operands, and its own stages."""
    return READ_LATENCY + assign_stages([engine.load_chain.formula]).latency if engine.load_chain else 0


def _chain_cells(family: Family, engine: Engine) -> dict[str, Cells]:
    if not (chain := engine.load_chain):
        return {}
    buffer = engine.buffer("input")
    operands = total(buffer_cells(family, each) for each in engine.buffers if each.name.startswith("operand_"))
    beside = family.delay(buffer.lanes * (buffer.element_bits + 1) + index_bits(buffer.capacity), chain_delay(engine))
    beside += (family.multiplexer(2, 1) + family.delay(1, READ_LATENCY)) * (chain.lanes * buffer.element_bits)
    return {"load chain": pipeline(family, chain.formula, buffer.element_bits).times(chain.lanes) + operands + beside}


def _unpackers(family: Family, buffer: Buffer, engine: Engine) -> Cells:
    gearbox = registers(engine.config.bus_bits * 7 / 8) + family.shifter(3, engine.config.bus_bits)
    return gearbox * any(each.is_tight for each in buffer.formats) + _block_scaler(family, buffer, engine)


def _block_scaler(family: Family, buffer: Buffer, engine: Engine) -> Cells:
    """A word of scales, and a short product in each lane."""
    products = sum(each.lanes * each.dtype.width for each in buffer.formats if each.block)
    scales = registers(engine.config.bus_bits) + family.multiplexer(2, engine.config.bus_bits)
    return scales + family.adder(CODE_BITS * products) if products else Cells()


def _weight_packer(family: Family, buffer: Buffer, array: Array) -> Cells:
    word, chunk = array.inputs * buffer.element_bits, buffer.lanes * buffer.element_bits
    state = array.outputs + 2 * index_bits(array.inputs) + index_bits(buffer.capacity)
    placing = family.shifter(index_bits(array.inputs), (word + chunk) / 2) + family.multiplexer(2, 2 * word)
    if array.transposed_lanes:
        placing += registers(word) * array.outputs + family.multiplexer(2, word)
    return placing + registers(2 * word + state + array.outputs) + family.gates(state)


LOAD = Unit(
    "load",
    "Fills the buffers, with words from the bus or the scratchpad, or with padding.",
    {
        "buffer": free("which buffer to write"),
        "format": free("which of its element formats"),
        "origin": zeroed("the bus, `literal`, or the value last loaded into the held register"),
        "on_chip": zeroed("the bus words come from the scratchpad"),
        "literal": free("the value to fill with"),
        "address": running("for each buffer, where the first chunk goes"),
        "lanes": free("elements in a chunk"),
        "last_part": free("chunks in a bus word"),
        "first_part": zeroed("chunks to skip at the start of a row"),
        "head": zeroed("lanes to skip in a row's first chunk"),
        "tail": free("lanes in a row's last chunk"),
        "wide": zeroed("an element takes two bus words"),
        "indent": zeroed("array inputs from one group's weights to the next's"),
        "spill": zeroed("the weight packer needs an extra cycle after each run"),
        "chained": zeroed("the elements go through the chain"),
        "channel": free("that of a row's first lane, for the chain's operands"),
        "setting": free("choices and numbers in the chain's formula"),
        "most": free("the largest that a scalar may be"),
        "block_chunks": zeroed("chunks that share a scale; 0 where the weights have none"),
        "spare_eighths": zeroed("of a bus word, which tight weights save against padded ones"),
        "transposed": zeroed("each column is a filter, not each row"),
    }
    | AT_RUN_TIME
    | NEST,
    events={"loaded": "its elements are in their buffer"},
    outputs=("bus_taken", "scratchpad_taken", "scratchpad_claimed", "to_*"),
    cells=lambda family, engine: {"load": _cells(family, engine)} | _chain_cells(family, engine),
    address_bits=lambda engine: max(index_bits(buffer.capacity) for buffer in engine.buffers),
    latency=lambda engine: LOADER_NOTICE + 1 + chain_delay(engine),
)


def weights_from_memory(engine: Engine) -> Buffer:
    """The weight buffer, as a loader sees it that never reads the scratchpad."""
    buffer, bus_bits = engine.buffer("weights"), engine.config.bus_bits
    formats = tuple(replace(f, lanes=min(f.lanes, max(bus_bits // f.stored_width, 1))) for f in buffer.formats)
    return replace(buffer, lanes=min(buffer.lanes, max((each.lanes for each in formats), default=1)), formats=formats)


def weight_load_unit(port: int) -> Unit:
    name = on_port("load", port)

    def cells(family: Family, engine: Engine) -> dict[str, Cells]:
        assert engine.array is not None
        buffer, bus_bits = weights_from_memory(engine), engine.config.bus_bits
        own = replace(engine.array, outputs=len(engine.weight_shares.get(port, ())), transposed_lanes=0)
        chunk, word = (lanes * buffer.element_bits for lanes in (buffer.lanes, own.inputs))
        walker = registers(bus_bits + chunk) + family.gates(_WALKER_GATES + 3 * buffer.lanes)
        walker += family.multiplexer(len({*buffer.formats}), chunk) + _unpackers(family, buffer, engine)
        return {name: walker + _weight_packer(family, buffer, own) + family.multiplexer(2, word)}

    return replace(
        LOAD,
        name=name,
        purpose="Fills its share of the weight buffer, from an AXI master of its own.",
        events={on_port("loaded", port): "its weights are in their buffer"},
        outputs=(on_port("bus_taken", port), "to_*"),
        cells=cells,
        latency=lambda engine: LOADER_NOTICE + 1,
        address_bits=lambda engine: index_bits(engine.buffer("weights").capacity),
    )
