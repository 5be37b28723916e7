"""One lane of the vector unit's window: sums, extremes and their positions."""

from __future__ import annotations

import veriloggen as vg

from nngen_like.core.bits import index_bits, unsigned_bits
from nngen_like.hardware.engine import VectorUnit
from nngen_like.verilog.hdl.circuit import Circuit, Library
from nngen_like.verilog.hdl.wiring import Node, choose, equals, number


def reducer(library: Library, vector: VectorUnit, name: str = "reducer") -> Circuit:
    """`result` includes an element one cycle after it is `valid`. It is not touched otherwise."""
    lane = Circuit(library, name, f"Combines a window's elements: {', '.join(vector.combines)}.")
    width = vector.accumulator_bits
    element, first = lane.input("element", width), lane.input("first")
    combine = lane.input("combine", unsigned_bits(len(vector.combines) - 1))
    kept = lane.reg("kept", width)

    wins: dict[str, Node] = {"max": vg.GreaterThan, "min": vg.LessThan}
    takes = [
        wins[how[-3:]](element.s, kept.s) if how[-3:] in wins else number(1, 1).v  # the first of equals stays
        for how in vector.combines
    ]
    take = lane.wire("take", 1, vg.Lor(first.v, choose(combine, takes)))
    value = element.v
    if "sum" in vector.combines:
        adds = vg.Land(equals(combine, vector.combines.index("sum")), vg.Ulnot(first.v))
        value = value + vg.Cond(adds, kept.v, number(0, width).v)
    updates, result = [vg.If(take.v)(kept.set(value))], kept.v

    if finding := [index for index, how in enumerate(vector.combines) if how.startswith("arg")]:
        seen, position, gives_position = lane.reg("seen", width), lane.reg("position", width), lane.reg("finding")
        index = lane.wire("index", width, vg.Cond(first.v, number(0, width).v, seen.v))
        found, last = index.v, index.v
        if vector.across:  # the element is the best of several lanes
            found, last = (
                index.v + lane.input(n, index_bits(vector.lanes)).fit(width).v for n in ("lane", "last_lane")
            )
        updates += [
            seen.set(last + number(1, width).v),
            vg.If(take.v)(position.set(found)),
            gives_position.set(vg.Ors(*(equals(combine, code) for code in finding))),
        ]
        result = vg.Cond(gives_position.v, position.v, kept.v)
    lane.clocked(vg.If(lane.input("valid").v)(*updates))
    lane.output("result", width, result)
    return lane.finished()
