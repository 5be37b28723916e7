"""The vector unit: stage buffer -> window -> elementwise chain -> bus words."""

from __future__ import annotations

from nngen_like.core.bits import index_bits, next_power_of_two
from nngen_like.core.formula.stages import assign_stages
from nngen_like.hardware.area.buffers import buffer_cells
from nngen_like.hardware.area.cells import Cells, registers, total
from nngen_like.hardware.area.families import Family
from nngen_like.hardware.area.memories import ram
from nngen_like.hardware.area.pipelines import PipelineCells, pipeline
from nngen_like.hardware.engine import NARROW_BITS, Engine, RowValues, VectorUnit
from nngen_like.hardware.processor import REGISTER_BITS, alu

from .unit import AT_RUN_TIME, NEST, READ_LATENCY, STEP, Unit, free, running, zeroed
from .window import SLIDING, window_cells, window_latency

OPERAND_LATENCY = READ_LATENCY + 2  # the splat multiplexer, then the operand registers
TO_QUEUE = 4  # from the chain's result: the packer, the queue, and the way back of its level
_PASS_FLAGS = 24  # a row's address and a hand-over's travel beside the chain
_PROCESSOR_CONTROL = 150
_AROUND_THE_STEPS = 17
QUEUE_SLACK = 12  # results that the queue holds beyond those under way


def _chain_cells(family: Family, engine: Engine) -> Cells:
    tops = engine.vector.chain_lanes
    lanes = (_chain(family, engine, n).lane * (top - (0, *tops)[n]) for n, top in enumerate(tops))
    return total(lanes) + _chain(family, engine).shared


def _vector_cells(family: Family, engine: Engine) -> Cells:
    """All but the chains."""
    vector, stage, chain = engine.vector, engine.buffer("stage"), _chain(family, engine)
    address_bits, bits = index_bits(stage.capacity), stage.moved_bits(vector.lanes)
    cells = buffer_cells(family, stage, vector.lanes)
    cells += family.multiplexer(1 + bool(engine.array), stage.moved_bits(stage.lanes) + stage.lanes + address_bits)
    cells += family.multiplexer(vector.operands, address_bits) + family.adder(address_bits) + registers(address_bits)
    wide = min(stage.wide_lanes or vector.lanes, _live_lanes(vector))
    cells += registers(bits + wide * chain.bits_of("operand_")) + _reducers(family, vector, wide, stage.element_bits)
    if stage.wide_lanes:
        cells += _reducers(family, vector.narrowed, vector.lanes - wide, NARROW_BITS)
    if engine.sequencers["vector"].varies("splat"):
        cells += family.multiplexer(2, bits - stage.element_bits)
    cells += family.delay(chain.bits_of("setting_"), OPERAND_LATENCY)
    cells += total(buffer_cells(family, engine.buffer(name)) for name in vector.side_buffers)
    cells += _row_values(family, vector, vector.rows, bits, chain.latency) if vector.rows else Cells()
    if vector.rows and engine.sequencers["vector"].varies("row_resume"):
        cells += ram(family, vector.rows.capacity, vector.rows.bits) + family.multiplexer(2, vector.rows.bits)
    return cells + _packer(family, engine, chain.latency)


def _live_lanes(vector: VectorUnit) -> int:
    """Where results are wider than operands, the packer leaves the upper lanes unread."""
    return vector.chain_lanes[-1]


def _chain(family: Family, engine: Engine, index: int = 0) -> PipelineCells:
    stored_bits = max(format.dtype.stored_width for format in engine.vector.formats)
    stored_bits = max(stored_bits, engine.vector.rows.bits if engine.vector.rows and engine.vector.rows.shared else 0)
    table_depth = next((next_power_of_two(each.capacity) for each in engine.buffers if each.name == "table"), 0)
    return pipeline(family, engine.vector.chains, stored_bits, table_depth, index)


def _row_values(family: Family, vector: VectorUnit, rows: RowValues, vector_bits: int, chain_latency: int) -> Cells:
    if not rows.shared:
        return Cells()
    shared = pipeline(family, rows.shared)
    stored = total(ram(family, rows.capacity, bits) for name, bits in shared.ports if name.startswith("row_"))
    trees = (_joining(family, rows.bits) + registers(rows.bits)) * (len(rows.combines) * vector.lanes)
    waiting = family.delay(vector_bits, max(shared.latency + 1 - OPERAND_LATENCY, 0))
    flags = family.delay(_PASS_FLAGS, shared.latency + chain_latency) + registers(shared.latency + chain_latency) * 3
    return shared.times(1) + stored + trees + waiting + flags


def _processor_cells(family: Family, engine: Engine) -> dict[str, Cells]:
    vector, stage = engine.vector, engine.buffer("stage")
    if not (processor := vector.processor):
        return {}
    bits, vector_bits = processor.bits, processor.lanes * stage.element_bits
    cells = pipeline(family, alu(bits), bits, engine.buffer("data").capacity).times(1)
    cells += ram(family, processor.lanes << REGISTER_BITS, bits) * 2 + buffer_cells(family, engine.buffer("steps"))
    cells += family.multiplexer(vector.operands * processor.lanes, stage.element_bits)
    cells += family.multiplexer(3 + processor.row_values, bits) + family.gates(_PROCESSOR_CONTROL)
    cells += registers((vector.operands + 1) * vector_bits + 3 * bits) + family.multiplexer(2, vector_bits)
    if rows := vector.rows:
        cells += ram(family, rows.capacity, rows.bits) * processor.row_values + _joining(family, rows.bits) * 3
    return {"processor": cells}


def _reducers(family: Family, vector: VectorUnit, lanes: int, element_bits: int) -> Cells:
    bits = vector.accumulator_bits
    reducer = _joining(family, bits) + family.gates(bits / 2) * (len(vector.combines) - 2)
    reducer = reducer if vector.combines[1:] else Cells()
    if any(how.startswith("arg") for how in vector.combines):
        reducer += family.gates(bits) + registers(2 * bits)
    key_bits = element_bits + index_bits(vector.lanes)
    branch = _joining(family, key_bits) + family.gates(key_bits) + registers(2 * key_bits)
    return reducer * lanes + branch * (len(vector.across) * (vector.lanes - 1))


def _joining(family: Family, bits: int) -> Cells:
    """A sum or an extreme of two values."""
    return family.adder(bits) + family.gates(bits / 2)


def _packer(family: Family, engine: Engine, chain_latency: int) -> Cells:
    formats = engine.vector.formats
    word = max(engine.config.bus_bits, *(format.bits for format in formats))
    queue = ram(
        family, next_power_of_two(OPERAND_LATENCY + chain_latency + TO_QUEUE + QUEUE_SLACK), word, clocked=False
    )
    flags = family.delay(engine.vector.lanes + 2, OPERAND_LATENCY + chain_latency) + registers(chain_latency)
    return family.multiplexer(min(1 + len(formats), 3 + len(formats) // 2), word) + registers(word) + queue + flags


def _latency(engine: Engine) -> int:
    """Until a result is in the queue. A row's shared values are worked out while the operands are read."""
    vector = engine.vector
    operands = OPERAND_LATENCY + max(
        bool(vector.across) * (2 + index_bits(vector.lanes)), window_latency(vector.window)
    )
    if vector.rows and vector.rows.shared:
        operands = max(operands, 1 + assign_stages(vector.rows.shared).latency)
    return operands + assign_stages(vector.chains).latency + TO_QUEUE


def processor_cycles(engine: Engine, vectors: int, row_steps: int) -> int:
    """Beside their own steps. A vector reaches the processor through the chain's delay, and the next one waits."""
    assert engine.vector.processor is not None
    waiting = OPERAND_LATENCY + window_latency(engine.vector.window) + assign_stages(engine.vector.chains).latency
    return vectors * (waiting + _AROUND_THE_STEPS) + row_steps * engine.vector.processor.period


VECTOR = Unit(
    "vector",
    "Windows, elementwise chains and copies. Every result passes through it on its way to memory.",
    {
        "step": STEP,
        "address": running("each operand's first vector; then the first row's values, and where to hand over"),
        "splat": zeroed("a bit for each operand whose first lane serves all lanes"),
        "narrow": zeroed("the operands are bytes, and the rest of each element in the stage buffer means nothing"),
        "last_operand": zeroed("operands read for each result"),
        "scalar_address": running("the operands that have one value, in their buffers"),
        "channel_address": running("those that have one for each channel"),
        "channel_step": free("channels in a vector"),
        "window_count": zeroed("loops over the first operand's window"),
        "window_jump": free("their jumps"),
        "across": zeroed("the innermost of them takes a vector a step, and its lanes are combined"),
        "across_tail": free("lanes in use in its last step"),
        "combine": zeroed("how the window's elements are combined"),
        "resume": zeroed("go on with the previous command's window"),
        "suspend": zeroed("the window goes on in the next command"),
        "format": free("the result's element format"),
        "on_chip": zeroed("the results are for the scratchpad"),
        "tail": free("lanes in use in a row's last vector"),
        "open": zeroed("the row goes on in the next command"),
        "setting": free("choices and numbers in the chain's formula"),
        "pass_number": zeroed("which of each row's values the pass finds, from 1; 0 gives results"),
        "idle_lanes": zeroed("a bit for each lane that lacks the pass's chain"),
        "row_combine": free("how it combines a row"),
        "row_resume": zeroed("it combines each row with the value that an earlier command left"),
        "hands_over": zeroed("what it combines also goes to the input buffer"),
        "computes": zeroed("the processor takes the place of the chains"),
        "row_step": free("its first step for the first vector of a row"),
        "first_step": free("that for the other vectors"),
        "last_step": free("the step that gives the result"),
        "to_length": zeroed("a row ends at the sequence's length"),
    }
    | SLIDING
    | AT_RUN_TIME
    | NEST,
    events={
        "started": "it has begun",
        "gathered": "it has read all its operands",
        "settled": "the chain is through with it, and its row values and what it hands over are in place",
    },
    outputs=(
        "result_word",
        "result_last_part",
        "result_valid",
        "result_to_keep",
        "from_vector_*",
        "input_claimed",
        "vector_works",
        "step",
    ),
    cells=lambda family, engine: (
        {"chains": _chain_cells(family, engine), "vector": _vector_cells(family, engine)}
        | window_cells(family, engine)
        | _processor_cells(family, engine)
    ),
    address_bits=lambda engine: index_bits(engine.buffer("stage").capacity),
    latency=_latency,
    when_absent={"step": 0},
)
