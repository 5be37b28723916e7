"""The vector unit's processor. It takes one vector at a time, while the walker waits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import veriloggen as vg

from nngen_like.core.bits import index_bits
from nngen_like.hardware.engine import Engine
from nngen_like.hardware.processor import STEP_BITS, Processor, alu
from nngen_like.hardware.units.unit import LOADER_NOTICE
from nngen_like.verilog.hdl.circuit import Circuit
from nngen_like.verilog.hdl.pipeline import formula_module
from nngen_like.verilog.hdl.wiring import Bits, Node, choose, equals, join, number
from nngen_like.verilog.hdl.write_port import WritePort, address_bits, input_port, output_port

from .descriptor import Descriptor
from .row_values import RowMemory

_TO_SETTLE = 3  # cycles from the results until all that they change can be read


class Processed(NamedTuple):
    results: list[Bits]
    flags: dict[str, Bits]  # for the packer
    done: Bits  # the walker may go on
    settled: Bits


def processed(
    descriptor: Descriptor,
    engine: Engine,
    takes: Bits,
    start: Bits,
    given: Mapping[str, Bits],
    operands: Sequence[Sequence[Bits]],
) -> Processed:
    """It keeps what is `given` when it `takes` a vector. The operands stand still from `start` on."""
    unit, vector, processor = descriptor.circuit, engine.vector, engine.vector.processor
    assert processor is not None
    unit.comment("The processor: what it keeps of the command, its inputs, and its ALU.")
    held = {name: unit.reg(f"held_{name}", len(bits)) for name, bits in given.items()}
    unit.clocked(vg.If(takes.v)(*(held[name].set(bits) for name, bits in given.items())))
    join(held.values()).discard()
    rows = RowMemory(unit, vector.rows, held["row"], descriptor.settings) if vector.rows else None
    row_values = rows.values(processor.row_values) if rows else [number(0, 1)] * processor.row_values
    result, gives, lane = _core(unit, engine, processor, start, held, operands, row_values)

    unit.comment("Its results come a lane at a time.")
    width = engine.buffer("stage").element_bits
    results = [unit.reg(f"processed_{n}", width).as_signed() for n in range(processor.lanes)]
    unit.clocked(
        *(vg.If(vg.Land(gives.v, equals(lane, n)))(each.set(result.fit(width))) for n, each in enumerate(results))
    )
    is_whole = unit.wire("processed_last", 1, vg.Land(gives.v, equals(lane, processor.lanes - 1)))
    soon = unit.delayed("soon", {"processed": is_whole}, 1, clear=True)
    now = unit.delayed("now", soon, LOADER_NOTICE, clear=True)
    done = unit.delayed("settles", now, _TO_SETTLE, clear=True)["processed"]
    valid, mask = now["processed"], held["mask"][: processor.lanes]
    if rows:
        reduces = unit.wire("processor_reduces", 1, vg.Uor(held["pass_number"].v))
        _store_row(unit, rows, held, mask, result, vg.Land(gives.v, reduces.v), lane)
        valid = unit.wire("processed_for_memory", 1, vg.Land(valid.v, vg.Ulnot(reduces.v)))
    if "handover" in held:
        buffer = engine.buffer("input")
        unit.output("input_claimed", 1, vg.Land(soon["processed"].v, held["hands_over"].v))
        unit.output("from_vector_valid", 1, vg.Land(now["processed"].v, held["hands_over"].v))
        data = join(each.fit(buffer.element_bits) for each in results).fit(buffer.lanes * buffer.element_bits)
        output_port(unit, "from_vector", WritePort(mask.fit(buffer.lanes), held["handover"], data))
    flags = {name: held[name] for name in ("mask", "ends_row", "format", "on_chip")} | {"valid": valid}
    return Processed(results, flags, done, unit.wire("processor_settled", 1, vg.Land(done.v, held["finish"].v)))


def _core(
    unit: Circuit,
    engine: Engine,
    processor: Processor,
    start: Bits,
    held: Mapping[str, Bits],
    operands: Sequence[Sequence[Bits]],
    row_values: Sequence[Bits],
) -> tuple[Bits, Bits, Bits]:
    """The ALU's result, whether it is the formula's, and its lane."""
    bits, steps, data = processor.bits, engine.buffer("steps"), engine.buffer("data")
    circuit = formula_module(unit.library, "alu", "One step of the processor.", alu(bits), data)
    written, value, result = (
        input_port(unit, "to_steps", steps),
        unit.reg("input_value", bits),
        unit.wire("alu_out", bits),
    )
    inputs, lane_bits = len(operands) + len(row_values) + 1, max(index_bits(processor.lanes), 1)
    core = unit.block(
        "processor",
        "processor",
        {"LANES": processor.lanes, "LANE_BITS": lane_bits, "PERIOD": processor.period, "BITS": bits}
        | {"ALU_LATENCY": circuit.latency, "STEP_BITS": address_bits(steps), "INPUT_BITS": index_bits(inputs)},
        {"clear": unit.clear, "start": start, "input_value": value, "result": result}
        | {"write_step": written.mask, "written_address": written.address, "written_step": written.data.fit(STEP_BITS)}
        | {name: held[name].fit(address_bits(steps)) for name in ("first_step", "last_step")},
        {"input_number": index_bits(inputs), "input_lane": lane_bits, "operation": 4, "a": bits, "b": bits}
        | {"gives": 1, "result_lane": lane_bits},
    )
    lane, channel = core["input_lane"], held["channel"]
    options = [
        unit.wire(f"operand_{n}_of_lane", len(each[0]), choose(lane, each[: processor.lanes])).as_signed()
        for n, each in enumerate(operands)
    ]
    options += [*row_values, unit.wire("channel_of_lane", len(channel), channel.v + lane.fit(len(channel)).v)]
    unit.clocked(value.set(choose(core["input_number"], [each.fit(bits) for each in options])))
    table = {f"table_{part}": each for part, each in input_port(unit, "to_data", data)._asdict().items()}
    ports = {"operation": core["operation"], "a": core["a"].as_signed(), "b": core["b"].as_signed()}
    unit.assign(result, circuit.place(unit, "alu", ports | table).fit(bits))
    return result.as_signed(), core["gives"], core["result_lane"]


def _store_row(
    unit: Circuit, rows: RowMemory, held: Mapping[str, Bits], mask: Bits, result: Bits, gives: Node, lane: Bits
) -> None:
    """Lane by lane, so it needs no tree."""
    here, following = (choose(lane, each.split(len(mask))) for each in (mask, join([mask[1:], number(0, 1)])))
    flags = {
        "valid": unit.wire("lane_is_for_row", 1, vg.Land(gives, here)),
        "ends_row": unit.wire("lane_ends_row", 1, vg.Land(held["ends_row"].v, vg.Ulnot(following))),
        "value": result,
    }
    late = dict(zip(flags, unit.registered(**{f"for_row_{name}": bits for name, bits in flags.items()}), strict=True))
    rows.store(
        [late.pop("value")],
        {name: held[name] for name in ("row_combine", "pass_number", "row")}
        | late
        | {"mask": number(1, 1), "row_resume": number(0, 1)},
    )
