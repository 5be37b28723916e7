"""The vector unit's passes over rows: one leaves a value for each row, and later ones read it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence

import veriloggen as vg

from nngen_like.core.bits import index_bits
from nngen_like.core.dtypes import DType
from nngen_like.core.formula import Expr, balanced, equal, maximum, minimum, port, where, wrap
from nngen_like.hardware.engine import RowValues
from nngen_like.verilog.hdl.circuit import Circuit, Library
from nngen_like.verilog.hdl.pipeline import Pipeline, build_formulas, formula_inputs, formula_module
from nngen_like.verilog.hdl.wiring import Bits, choose, equals, join, number

_JOINS = {"sum": operator.add, "max": maximum, "min": minimum}
_WITH_THE_ROW = "ends_row", "row_combine", "pass_number", "row", "row_resume"


class RowMemory:
    """`shared` follow the read address and the settings by `read_latency`. `store` adds the writing side."""

    def __init__(
        self, unit: Circuit, rows: RowValues, address: Bits, settings: Callable[[Mapping[str, Bits]], dict[str, Bits]]
    ) -> None:
        self._unit, self._rows = unit, rows
        self._stored: dict[int, Bits] = {}
        self._address = address
        self.shared: dict[str, Bits] = {}
        self.read_latency = 0
        if not rows.shared:
            return
        circuit = Circuit(unit.library, "row_formulas", "What all lanes need of a row's values, worked out once.")
        results, latency = build_formulas(circuit, rows.shared, formula_inputs(circuit, rows.shared))
        for index, result in enumerate(results):
            circuit.output(f"shared_{index}", len(result), result)
        inputs = unit.delayed("at_rows", settings(circuit.inputs), 1)
        for name in circuit.inputs:
            if name.startswith("row_"):
                inputs[name] = self._stored[int(name[4:])] = unit.wire(name, rows.bits).as_signed()
        fitted = {name: bits.fit(len(circuit.inputs[name])) for name, bits in inputs.items()}
        outputs = unit.instance(circuit.finished(), "rows", fitted)
        self.shared = {name: bits.as_signed(r.signed) for (name, bits), r in zip(outputs.items(), results, strict=True)}
        self.read_latency = 1 + latency

    def values(self, count: int) -> list[Bits]:
        """Of the first passes, as they are, one cycle after the address."""
        self._stored = {n: self._unit.wire(f"row_{n}", self._rows.bits).as_signed() for n in range(1, count + 1)}
        return list(self._stored.values())

    def store(self, lanes: Sequence[Bits], flags: Mapping[str, Bits]) -> int:
        """`flags` has `valid`, `mask` and those that go with the row. Gives the cycles until it is written."""
        unit, rows = self._unit, self._rows
        if not self._stored:  # every reduction came out constant
            join([*flags.values(), self._address]).discard()
            return 1
        tree = _row_tree(unit.library, rows, len(lanes), len(lanes[0]), lanes[0].signed)
        operands = {f"lane_{i}": lane for i, lane in enumerate(lanes)} | {"how": flags["row_combine"]}
        operands |= {f"used_{i}": flags["mask"][i] for i in range(len(lanes))}
        join(operands.values()).discard()
        combined = tree.place(unit, "row_tree", operands).fit(rows.bits)
        latency = max(tree.latency, flags["row_resume"].value is None)  # in which an earlier value is read
        combined = unit.delayed("combined_row", {"value": combined}, latency - tree.latency)["value"]
        late = unit.delayed("combined_row", {"valid": flags["valid"]}, latency, clear=True)
        late |= unit.delayed("combined_row", {name: flags[name] for name in _WITH_THE_ROW}, latency)
        join(late.values()).discard()

        kept, starts = unit.reg("row_so_far", rows.bits), unit.reg("row_starts")
        ends = unit.wire("row_ends", 1, vg.Land(late["valid"].v, late["ends_row"].v))
        done, row, which = unit.registered(row_is_whole=ends, whole_row=late["row"], whole_pass=late["pass_number"])
        shape = {"WIDTH": rows.bits, "ADDRESS_BITS": index_bits(rows.capacity)}
        written = {"write": done, "write_address": row, "write_data": kept}
        before, is_new = kept, starts
        if flags["row_resume"].value is None:
            unit.comment("A long row comes in several commands, and each goes on from what the last one left.")
            asked = unit.delayed("asked", {"row": flags["row"]}, latency - 1)["row"]
            left = unit.block("ram", "left", shape, written | {"read_address": asked}, {"read_data": rows.bits})
            before = unit.wire("row_before", rows.bits, vg.Cond(starts.v, left["read_data"].v, kept.v))
            is_new = unit.wire("row_is_new", 1, vg.Land(starts.v, vg.Ulnot(late["row_resume"].v)))
        joined = {
            "sum": lambda: before.v + combined.v,
            "max": lambda: vg.Cond(vg.LessThan(before.s, combined.s), combined.v, before.v),
            "min": lambda: vg.Cond(vg.LessThan(combined.s, before.s), combined.v, before.v),
        }
        more = unit.wire("row_joined", rows.bits, choose(late["row_combine"], [joined[how]() for how in rows.combines]))
        unit.clocked(
            vg.If(late["valid"].v)(kept.set(vg.Cond(is_new.v, combined.v, more.v)), starts.set(late["ends_row"])),
            vg.If(unit.clear.v)(starts.set(number(1, 1))),
        )
        for pass_number, value in self._stored.items():
            unit.block(
                "ram",
                f"row_values_{pass_number}",
                shape,
                written | {"write": vg.Land(done.v, equals(which, pass_number)), "read_address": self._address},
                {"read_data": value},
            )
        return latency + 1


def _row_tree(library: Library, rows: RowValues, count: int, width: int, signed: bool) -> Pipeline:
    held = DType(rows.bits)
    given = DType(width, signed)
    lanes = [wrap(port(f"lane_{i}", given.low, given.high), held) for i in range(count)]

    def tree(how: str) -> Expr:
        others = (where(port(f"used_{i}", 0, 1), lanes[i], 0 if how == "sum" else lanes[0]) for i in range(1, count))
        return wrap(balanced(_JOINS[how], [lanes[0], *others]), held)

    choice = port("how", 0, len(rows.combines) - 1)
    result = tree(rows.combines[0])
    for index, how in enumerate(rows.combines[1:], 1):
        result = where(equal(choice, index), tree(how), result)
    return formula_module(library, "row_tree", f"Combines a pass's lanes: {', '.join(rows.combines)}.", result)
