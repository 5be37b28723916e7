"""Binds a job to the processor."""

from __future__ import annotations

from dataclasses import replace

from nngen_like.core.bits import previous_power_of_two, signed_bits
from nngen_like.core.dtypes import int32, uint32
from nngen_like.core.formula import Expr, constant, known_within, nodes, port, wrap
from nngen_like.hardware.engine import Engine
from nngen_like.operators.gather import Index
from nngen_like.scheduler.jobs.binding import Binding, Microcode
from nngen_like.scheduler.jobs.job import WIDEST_CHANNEL_TILE, Job, Operand, Stored
from nngen_like.scheduler.jobs.row_passes import Passes

from .microcode import Numbers, Place, routine


def on_processor(job: Job, engine: Engine) -> Job | str:
    """Or what the engine lacks. The binding's lanes are the most that the job may use."""
    vector, processor = engine.vector, engine.vector.processor
    if not processor or job.sliding:
        return "a chain for this formula"
    ports = {name: port(name, *bounds) for name, bounds in job.operand_ranges.items()}
    job = _in_halves(job.with_tables_at(0), ports)
    passes = Passes()
    formulas = [job.result_of(ports, constant, passes), *(each.value for each in passes.reductions)]
    if (bits := max(signed_bits(node.low, node.high) for node in nodes(*formulas))) > processor.bits:
        return f"arithmetic of {bits} bits, where it has {processor.bits}"
    rows = (node for node in nodes(*formulas) if node.kind == "port" and node.detail.startswith("row_"))
    row_bits = max((signed_bits(node.low, node.high) for node in rows), default=0)
    if job.passes and not (vector.rows and len(job.passes) <= processor.row_values and row_bits <= vector.rows.bits):
        return f"room for {len(job.passes)} values of {row_bits} bits for each row"

    scalars, channels = ([name for name in job.side if name.startswith(kind)] for kind in ("scalar", "channel"))
    tables_end = max((each.address + each.source.shape[0] for each in job.tables.values()), default=0)
    side = {name: address for address, name in enumerate(scalars, tables_end)}
    start, capacity = tables_end + len(side), engine.buffer("data").capacity
    places = {f"operand_{n}": Place(n, None, False) for n in range(vector.operands)}
    places |= {f"row_{n + 1}": Place(vector.operands + n, None, True) for n in range(processor.row_values)}
    places |= {name: Place(None, address, True) for name, address in side.items()}
    if len(job.operands) > vector.operands:
        return f"room for {len(job.operands)} operands, where it has {vector.operands}"

    # The channel operands lie at the top, and share the room that the numbers leave.
    widest = WIDEST_CHANNEL_TILE
    while widest >= max(processor.lanes, engine.config.bus_bits // job.result.placement.dtype.stored_width):
        side |= {name: capacity - widest * n for n, name in enumerate(channels, 1)}
        places |= {name: Place(vector.operands + processor.row_values, side[name], False) for name in channels}
        numbers, steps, entries = Numbers(start), list[int](), {}
        for number, formula in enumerate(formulas):
            if (own := routine(formula, places, numbers, processor)) is None:
                return "registers for this formula"
            entries[number] = {"row_step": len(steps), "first_step": len(steps) + own.first}
            steps += (step.word for step in own.steps)
            entries[number]["last_step"] = len(steps) - 1
        if len(steps) > engine.buffer("steps").capacity:
            return f"room for a formula of {len(steps)} steps"
        if (room := capacity - start - len(numbers.values)) >= widest * len(channels):
            code = Microcode(tuple(steps), entries, start, tuple(numbers.values), side)
            lanes = processor.lanes
            return replace(job, binding=Binding(lanes, widest if channels else None, {"computes": 1}, {}, code, lanes))
        widest = previous_power_of_two(max(room // max(len(channels), 1), 1))
    return f"room for this formula's tables, where it has {capacity:,} entries"


def _in_halves(job: Job, ports: dict[str, Expr]) -> Job:
    """An operand of 64 bits passes through the stage buffer as two of 32. Its port becomes their sum."""
    operands = list(job.operands)
    for slot, operand in enumerate(job.operands):
        source = operand.source
        if operand.dtype.stored_width == 64 and source and not (job.passes or source.flat or (job.window and not slot)):
            halves = replace(source, shape=_doubled(source.shape), dtype=int32, parts=tuple(map(_halved, source.parts)))
            *outer, last = operand.indices
            terms = tuple((loop, 2 * by) for loop, by in last.terms)
            low, high = (Operand(halves, (*outer, Index(terms, 2 * last.offset + n)), int32) for n in (0, 1))
            upper, lower = (port(f"operand_{n}", int32.low, int32.high) for n in (slot, len(operands)))
            if source.parts and isinstance(source.fill, int) and source.fill == 0:
                whole = (upper << 32) + wrap(lower, uint32)
                ports[f"operand_{slot}"] = known_within(whole, (operand.dtype.low, operand.dtype.high))
                operands[slot : slot + 1] = [high]
                operands.append(low)
    return replace(job, operands=tuple(operands))


def _doubled(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape[:-1], 2 * shape[-1])


def _halved(part: Stored) -> Stored:
    placed, span = part.placement, part.window[-1]
    placement = replace(placed, dtype=int32, shape=_doubled(placed.shape), row_length=2 * placed.row_length)
    window = (*part.window[:-1], range(2 * span.start, 2 * span.stop))
    return replace(part, placement=placement, corner=_doubled(part.corner), window=window)
