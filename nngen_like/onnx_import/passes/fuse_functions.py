"""Make one node of each group of elementwise nodes that depends on one value, such as x * Sigmoid(x)."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

import numpy as np

from nngen_like.onnx_import.convert.affine import affine_of
from nngen_like.onnx_import.convert.elementwise import is_activation
from nngen_like.onnx_import.convert.functions import FUNCTIONS, Function, function_of
from nngen_like.onnx_import.read.nodes import Graph, Node, Unsupported

_WITH_JUMPS = (
    "Round",
    "Floor",
    "Ceil",
    "Sign",
    "Shrink",
    "ThresholdedRelu",
    "Less",
    "LessOrEqual",
    "Greater",
    "GreaterOrEqual",
    "Equal",
)


@dataclass(frozen=True)
class _Step:
    """An operand is the name of a value, a number, or None where an optional one is left out."""

    function: Function
    operands: tuple[str | np.float32 | None, ...]
    output: str
    number: int  # in the order that they run
    jumps: bool

    @property
    def reads(self) -> list[str]:
        return [operand for operand in self.operands if isinstance(operand, str)]


def fuse_functions(graph: Graph) -> None:
    steps: dict[str, _Step] = {}
    roots: dict[str, str] = {}
    for node in graph.nodes:
        if (step := _as_step(graph, node, len(steps))) and len(
            sources := {roots.get(name, name) for name in step.reads}
        ) == 1:
            steps[node.output], roots[node.output] = step, sources.pop()
    needed = set(graph.outputs)
    needed.update(name for node in graph.nodes if node.output not in steps for name in node.inputs)
    for node in [node for node in graph.nodes if node.output in steps]:
        if node.output not in needed:
            graph.nodes.remove(node)
            continue
        group, sources = _group(node.output, steps, needed)
        if len(sources) > 1:  # it cannot start from a value that is computed anyway
            group, sources = _group(node.output, steps, set())
        if len(group) > 1 or not (is_activation(node) or affine_of(graph, node)):  # those are cheaper than a table
            (source,) = sources
            node.op_type, node.inputs = "Function", [source]
            node.attributes = {
                "function": functools.partial(_run, group, source),
                "has_jumps": any(step.jumps for step in group),
            }


def _as_step(graph: Graph, node: Node, number: int) -> _Step | None:
    if node.op_type not in FUNCTIONS or node.output not in graph.shapes or graph.holds_integers(node.output):
        return None
    if any(graph.constants[name].size != 1 for name in node.inputs if name in graph.constants):
        return None
    if node.op_type == "Equal" and any(
        graph.types[x].kind != "f" or np.any(graph.constants.get(x)) for x in node.inputs
    ):
        return None  # 0 is the one number that every grid holds exactly
    operands = (np.float32(graph.constants[x].item()) if x in graph.constants else x or None for x in node.inputs)
    try:
        return _Step(function_of(node), tuple(operands), node.output, number, node.op_type in _WITH_JUMPS)
    except Unsupported:  # its converter will say why
        return None


def _group(output: str, steps: Mapping[str, _Step], stops: Set[str]) -> tuple[list[_Step], set[str]]:
    """The steps that lead to the output, in order, and the values that they start from."""
    group, wanted = [], {output}
    while inner := [name for name in wanted if name in steps and (name == output or name not in stops)]:
        group.append(steps[latest := max(inner, key=lambda name: steps[name].number)])
        wanted = wanted - {latest} | set(steps[latest].reads)
    return group[::-1], wanted


def _run(steps: Sequence[_Step], source: str, x: np.ndarray) -> np.ndarray:
    values = {source: x}
    for step in steps:
        operands = (values[each] if isinstance(each, str) else each for each in step.operands)
        values[step.output] = np.asarray(step.function(*operands), x.dtype)
    return values[steps[-1].output]
