"""Turns a formula into a pipeline that takes new operands every cycle."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import veriloggen as vg

from nngen_like.core.formula import BITWISE, Expr, nodes
from nngen_like.core.formula.stages import Stages, assign_stages, is_rewired, is_wiring, own_latency, width_of
from nngen_like.hardware.area.families import FAMILIES
from nngen_like.hardware.engine import Buffer

from .circuit import Circuit, Library
from .tables import constant_table, loaded_table
from .wiring import Bits, Node, number

_NOUNS = {
    "add": "sum", "subtract": "difference", "multiply": "product", "divide": "quotient", "less": "is_less",
    "equal": "is_equal", "select": "chosen", "maximum": "floored", "minimum": "capped", "absolute": "magnitude",
    "shift_left": "raised", "shift_right": "shifted", "saturated_shift": "shifted",
    "lookup": "entry", "fetch": "entry", "wrap": "low_bits",
}  # fmt: skip


@dataclass(frozen=True)
class Pipeline:
    """A module with an input for each port of a formula, and the output `result`."""

    circuit: Circuit
    latency: int
    signed: bool
    arrivals: Mapping[str, int]  # the cycles after the first that each port is read

    def place(self, parent: Circuit, name: str, operands: Mapping[str, Bits]) -> Bits:
        """Operands may be of any width that holds their values."""
        fitted = {port: operands[port].fit(len(bits)) for port, bits in self.circuit.inputs.items() if port != "clk"}
        return parent.instance(self.circuit, name, fitted)["result"].as_signed(self.signed)


def formula_module(
    library: Library, name: str, purpose: str, formula: Expr | Stages, table: Buffer | None = None
) -> Pipeline:
    """A formula that fetches from the `table` buffer also gets that buffer's write port."""
    circuit, stages = (
        Circuit(library, name, purpose),
        formula if isinstance(formula, Stages) else assign_stages([formula]),
    )
    (result,) = _Builder(circuit, formula_inputs(circuit, stages.roots), table, stages).build()
    circuit.output("result", len(result), result)
    return Pipeline(circuit.finished(), stages.latency, result.signed, stages.arrivals)


def formula_inputs(
    circuit: Circuit, formulas: Sequence[Expr], given: Mapping[str, Bits] | None = None
) -> dict[str, Bits]:
    """An input for each port that is not `given`, wide enough for every use of it."""
    inputs, uses = dict(given or {}), defaultdict(list)
    for node in nodes(*formulas):
        if node.kind == "port" and node.detail not in inputs:
            uses[node.detail].append(node)
    for name, ports in sorted(uses.items()):
        span = Expr("port", (), min(port.low for port in ports), max(port.high for port in ports))
        inputs[name] = circuit.input(name, width_of(span)).as_signed(span.low < 0)
    return inputs


def build_formulas(circuit: Circuit, formulas: Sequence[Expr], ports: Mapping[str, Bits]) -> tuple[list[Bits], int]:
    """The results, straight from registers, and their latency. The ports should come straight from registers too."""
    stages = assign_stages(formulas)
    return build_stages(circuit, stages, ports), stages.latency


def build_stages(circuit: Circuit, stages: Stages, ports: Mapping[str, Bits]) -> list[Bits]:
    return _Builder(circuit, ports, None, stages).build()


class _Builder:
    def __init__(self, circuit: Circuit, ports: Mapping[str, Bits], table: Buffer | None, stages: Stages) -> None:
        self._circuit, self._ports, self._table = circuit, ports, table
        self._stages, self._stage = stages, stages.stage
        self._values: dict[tuple[Expr, int], Bits] = {}
        self._subjects: dict[Expr, str] = {}
        self._names_given: Counter[str] = Counter()
        self._statements: dict[int, list[Node]] = defaultdict(list)  # by stage

    def build(self) -> list[Bits]:
        order, roots, latency = list(self._stage), self._stages.roots, self._stages.latency
        needed: dict[Expr, set[int]] = defaultdict(set, {root: {latency} for root in roots})
        for node in reversed(order):  # wiring is free, so it is repeated at each stage that needs it
            for arg in node.args:
                needed[arg] |= needed[node] if is_rewired(node) else {self._reads_at(node)}
        for node in order:
            self._emit(node, needed[node])
        for stage, statements in sorted(self._statements.items()):
            self._circuit.comment(f"Stage {stage} of {latency}.")
            self._circuit.clocked(*statements)
        return [self._values[root, latency] for root in roots]

    def _reads_at(self, node: Expr) -> int:
        return self._stage[node] - own_latency(node)

    def _emit(self, node: Expr, stages: set[int]) -> None:
        width, signed, first = width_of(node), node.low < 0, self._stage[node]
        subjects = [node.detail] if node.kind == "port" else [self._subjects[arg] for arg in node.args]
        self._subjects[node] = min(subjects, key=lambda name: (not name, name.startswith("setting_")), default="")
        if node.kind == "constant" or is_rewired(node):
            self._values |= {(node, stage): self._wiring(node, stage) for stage in stages}
            return
        name = self._name(node)
        value = self._wiring(node, first) if is_wiring(node) else self._logic(node, name)
        if node.kind == "multiply" and width >= FAMILIES["xc7"].dsp.least_product_bits:
            self._circuit.verbatim('(* use_dsp = "yes" *)')  # else Vivado builds a small product of LUTs
        if first in stages and not isinstance(value, Bits):
            value = self._circuit.wire(name, width, value).as_signed(signed)
        self._values[node, first] = value
        for stage in range(first + 1, max(stages) + 1):
            register = self._circuit.reg(f"{name}_at{stage}", width).as_signed(signed)
            self._statements[stage].append(register.set(value))
            value = self._values[node, stage] = register

    def _name(self, node: Expr) -> str:
        """After the operand that the value comes from, and its last step: total_product, total_product_v2."""
        name = self._subjects[node].removeprefix("setting_")
        name += "" if node.kind == "port" else f"_{_NOUNS.get(node.kind, node.kind)}"
        self._names_given[name] += 1
        return f"{name}_v{self._names_given[name]}" if self._names_given[name] > 1 else name

    def _wiring(self, node: Expr, stage: int) -> Bits:
        if node.kind == "constant":
            return number(node.low, width_of(node))
        value = self._ports[node.detail] if node.kind == "port" else self._values[node.args[0], stage]
        if node.kind == "less":
            value = value.shifted(-len(value))
        elif node.kind == "shift_left":
            value = value.shifted(node.args[1].low)
        elif node.kind == "shift_right":
            count = node.args[1].low
            value = value.shifted(-count if 0 <= count < len(value) else -len(value))
        return value.fit(width_of(node)).as_signed(node.low < 0)

    def _logic(self, node: Expr, name: str) -> Bits | Node:
        args, width = [self._values[arg, self._reads_at(node)] for arg in node.args], width_of(node)
        a, b = args[0], args[-1]
        match node.kind:
            case "add":
                return a.fit(width).v + b.fit(width).v
            case "subtract":
                return a.fit(width).v - b.fit(width).v
            case "and" | "or" | "xor":
                return BITWISE[node.kind](a.fit(width).v, b.fit(width).v)
            case "multiply":
                return _product(a, b, width)
            case "less":
                return vg.LessThan(*_comparable(a, b))
            case "equal":
                return vg.Eq(*_comparable(a, b))
            case "select":
                return vg.Cond(a.v if len(a) == 1 else vg.Uor(a.v), args[1].fit(width).v, b.fit(width).v)
            case "maximum":
                return vg.Cond(vg.LessThan(*_comparable(a, b)), b.fit(width).v, a.fit(width).v)
            case "minimum":
                return vg.Cond(vg.LessThan(*_comparable(a, b)), a.fit(width).v, b.fit(width).v)
            case "absolute":
                return vg.Cond(a[-1].v, vg.Uminus(a.fit(width).v), a.fit(width).v)
            case "shift_left":
                return vg.Sll(a.fit(width).v, b.v)
            case "shift_right" | "saturated_shift":
                return self._shift_right(name, a, b, node)
            case "divide":
                sizes, operands = {"DIVIDEND_BITS": len(a), "DIVISOR_BITS": len(b)}, {"dividend": a, "divisor": b}
                return self._circuit.block("divider", name, sizes, operands, {"quotient": len(a)})["quotient"].fit(
                    width
                )
            case "lookup":
                entries = node.detail[: node.args[0].high + 1]
                return constant_table(self._circuit, name, a, entries, width).as_signed(node.low < 0)
        assert node.kind == "fetch" and self._table is not None
        return loaded_table(self._circuit, name, a, self._table, width).as_signed(node.low < 0)

    def _shift_right(self, name: str, x: Bits, count: Bits, node: Expr) -> Bits | Node:
        # The longest step comes first, so that each keeps only the bits that the later ones can still bring down.
        bits, sign, lost = node.detail or width_of(node), x.shifted(-len(x)), []
        if node.detail and len(out_of_reach := x[bits - 1 + (1 << len(count)) - 1 :]) > 1:
            lost.append(vg.NotEq(out_of_reach.v, sign.fit(len(out_of_reach)).v))
        for power in reversed(range(len(count))):
            step, kept = 1 << power, bits + (1 << power) - 1
            if node.detail and len(dropped := x[kept - 1 : kept - 1 + step]):
                lost.append(vg.Land(vg.Ulnot(count[power].v), vg.NotEq(dropped.v, sign.fit(len(dropped)).v)))
            width = min(kept, len(x))
            chosen = vg.Cond(count[power].v, x.shifted(-step).fit(width).v, x.fit(width).v)
            x = self._circuit.wire(f"{name}_by{step}", width, chosen).as_signed(x.signed)
        result = x.fit(width_of(node)).as_signed(node.low < 0)
        if not lost:
            return result
        limit = vg.Cond(sign[0].v, number(node.low, len(result)).v, number(node.high, len(result)).v)
        return vg.Cond(vg.Ors(*lost), limit, result.v)


def _comparable(a: Bits, b: Bits) -> tuple[Node, Node]:
    if not (a.signed or b.signed):
        return a.fit(max(len(a), len(b))).v, b.fit(max(len(a), len(b))).v
    width = max(len(x) + (not x.signed) for x in (a, b))
    return _signed(a.fit(width)), _signed(b.fit(width))


def _signed(x: Bits) -> Node:
    """A constant reads as the number that it is."""
    if x.value is None:
        return x.s
    is_negative = x.value >> (len(x) - 1)
    magnitude = vg.Int((1 << len(x)) - x.value if is_negative else x.value, len(x), signed=True)
    return vg.Uminus(magnitude) if is_negative else magnitude


def _product(a: Bits, b: Bits, width: int) -> Node:
    if not (a.signed or b.signed):
        return a.v * b.v
    a, b = (x.fit(min(len(x) + (not x.signed), width)) for x in (a, b))
    return a.s * b.s
