"""Scalar registers: numbers that a run loads from memory. They guard commands, cut loops short and move addresses.

A scalar has a count and an offset. Both are the number that was loaded, except for a ragged batch's lengths, which are
the first scalars: their offsets are the tokens before them. The scalar after those counts all the tokens.
"""

from __future__ import annotations

import re

from nngen_like.core.bits import index_bits
from nngen_like.core.dtypes import DType
from nngen_like.core.formula import Expr, constant, equal, maximum, minimum, nodes, port, where, wrap
from nngen_like.core.formula.stages import assign_stages

from .engine import Engine, Sequencer, VectorUnit

PARTS_READ = {"tested": "count", "counted": "count", "offset": "offset"}
"""The fields that name a scalar, and the part of it that each reads."""


def run_time_fields(sequencer: Sequencer, engine: Engine) -> dict[str, Expr]:
    """What the unit takes in place of some fields, how far its address is `moved`, and whether the guard is `live`.

    The ports are the queued fields, and a scalar_NAME for each of those that name one.
    """
    queued = {name: constant(value) for name, value in sequencer.constants.items()}
    for each in sequencer.fields:
        stored = DType(each.bits, each.signed)
        queued[each.name] = port(each.name, stored.low, stored.high) << each.shift
    tested, offset = (port(f"scalar_{name}", 0, engine.largest_scalar) for name in ("tested", "offset"))
    length, zero = port("scalar_counted", 0, engine.lengths.tokens if engine.lengths else 0), constant(0)
    clipped, to_length = queued.get("clipped", zero), queued.get("to_length", zero)
    last_token = maximum(length - (queued.get("first_token", zero) + 1), 0)

    fields = dict(queued)
    for name, count in queued.items():
        if level := re.fullmatch(r"count_(\d+)", name):
            fields[name] = where(equal(clipped, int(level[1]) + 1), minimum(count, last_token), count)
    if "offset_bytes" in queued:
        fields["moved"] = where(queued["offset_bytes"], offset * queued["offset_bytes"], 0)
    if sequencer.unit == "dot":
        fields["run"] = where(to_length, minimum(queued["run"], length), queued["run"])
    elif sequencer.unit == "vector":
        shorter = _shorter_rows(queued, length, engine.vector)
        fields |= {name: where(to_length, cut, fields[name]) for name, cut in shorter}
    changed = {name: value for name, value in fields.items() if value is not queued.get(name)}
    return changed | ({"live": tested > queued["needs"]} if sequencer.has_guards else {})


def scalar_tables(sequencer: Sequencer, engine: Engine) -> dict[str, tuple[int, int]]:
    """For each field whose scalar the unit reads, the address bits and the width of the RAM that holds those."""
    ports = {node.detail: node for node in nodes(*run_time_fields(sequencer, engine).values()) if node.kind == "port"}
    bits = {name: value.bit_length() for name, value in sequencer.constants.items()}
    bits |= {each.name: each.bits + each.shift for each in sequencer.fields}
    read = ((name, ports.get(f"scalar_{name}")) for name in PARTS_READ)
    return {name: (max(bits[name], 1), scalar.high.bit_length()) for name, scalar in read if scalar is not None}


def settling_cycles(sequencer: Sequencer, engine: Engine) -> int:
    """From an instruction's update until those formulas show it. The first reads the scalars."""
    if not sequencer.reads_scalars:
        return 0
    return 1 + assign_stages(list(run_time_fields(sequencer, engine).values())).latency


def _shorter_rows(queued: dict[str, Expr], length: Expr, vector: VectorUnit) -> list[tuple[str, Expr]]:
    """Rows of scores end at the length. The jump to the next row makes up for the steps that are left out."""
    bits, count = index_bits(vector.lanes), queued.get("count_0", constant(0))
    last = minimum((count << bits) + queued["tail"], maximum(length - 1, 0))
    fields = [("count_0", last >> bits), ("tail", wrap(last, DType(bits, False)) if bits else constant(0))]
    for stream in *range(vector.operands), vector.handover_stream:
        if (name := f"jump_{stream}_1") in queued:
            fields.append((name, queued[name] + ((count - (last >> bits)) << bits)))
    return [(name, value) for name, value in fields if name in queued]
