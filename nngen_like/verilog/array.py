"""The dot-product array, behind a matrix-vector port of fixed latency."""

from __future__ import annotations

from dataclasses import dataclass

import veriloggen as vg

from ..formula import Expr, port, rewrite
from ..scheduler.plan import Array
from .circuit import Circuit, Library
from .pipeline import build_formula, formula_inputs
from .wiring import Bits, join, number


@dataclass(frozen=True)
class MatrixVector:
    """A module that, in each `valid` cycle, adds `w` times `x` to `sums`, which `first` restarts.

    `sums` holds a cycle's products `latency` cycles later. Its other inputs are the product formula's.
    """

    circuit: Circuit
    latency: int


def dot_array(library: Library, array: Array, x_bits: int, w_bits: int, shift_bits: int) -> MatrixVector:
    lane, latency = _dot_lane(library, array, x_bits, w_bits)
    circuit = Circuit(library, "array", f"{array.outputs} dot products of {array.inputs} terms a cycle.")
    flags = circuit.delayed("at_sum", {name: circuit.input(name) for name in ("valid", "first")}, latency)
    shared = {name: circuit.input(name, len(bits)) for name, bits in lane.inputs.items() if name.startswith("setting_")}
    shared["x"] = circuit.input("x", array.inputs * x_bits)
    filters = circuit.input("w", array.outputs * array.inputs * w_bits).split(array.outputs)
    sums = circuit.output("sums", array.outputs * array.sum_bits).split(array.outputs)
    for index in range(array.outputs):
        own = {"w": filters[index]}
        if "rshift_mul" in lane.inputs:
            shifts = circuit.input("rshift_mul", array.outputs * shift_bits).as_signed().split(array.outputs)
            own["rshift_mul"] = shifts[index].fit(len(lane.inputs["rshift_mul"]))
        circuit.instance(lane, f"lane_{index}", flags | shared | own, {"sum": sums[index]})
    return MatrixVector(circuit.finished(), latency + 1)


def _dot_lane(library: Library, array: Array, x_bits: int, w_bits: int) -> tuple[Circuit, int]:
    lane = Circuit(library, "dot_lane", "One filter's products, their adder tree and the sum.")
    terms = [_product(array.product, index) for index in range(array.inputs)]
    while len(terms) > 1:
        terms = [sum(terms[i + 1 : i + 2], terms[i]) for i in range(0, len(terms), 2)]
    factors: dict[str, Bits] = {}
    for name, width in ("x", x_bits), ("w", w_bits):
        elements = lane.input(name, array.inputs * width).as_signed().split(array.inputs)
        join(elements).discard()
        factors |= {f"{name}{index}": element for index, element in enumerate(elements)}
    tree, latency = build_formula(lane, terms[0], formula_inputs(lane, terms[0], factors))
    total = lane.reg("total", array.sum_bits)
    so_far = vg.Cond(lane.input("first").v, number(0, array.sum_bits).v, total.v)
    lane.clocked(vg.If(lane.input("valid").v)(total.set(so_far + tree.fit(array.sum_bits).v)))
    lane.output("sum", array.sum_bits, total)
    return lane.finished(), latency


def _product(formula: Expr, index: int) -> Expr:
    def of_this_lane(node: Expr) -> Expr:
        is_factor = node.kind == "port" and node.detail in ("x", "w")
        return port(f"{node.detail}{index}", node.low, node.high) if is_factor else node

    return rewrite(formula, of_this_lane)
