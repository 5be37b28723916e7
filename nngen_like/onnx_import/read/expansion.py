"""Replace a node of the file by standard ones, before any shape is known."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from nngen_like.core.errors import InputError

from .nodes import label

CONTRIB = "com.microsoft"
_OPSET_OF_AXES_AS_INPUT = 18


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """It and the bodies of its nodes, the innermost first."""
    for attribute in (attribute for node in graph.node for attribute in node.attribute if attribute.HasField("g")):
        yield from graphs_in(attribute.g)
    yield graph


def nodes_in(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    return [node for each in graphs_in(graph) for node in each.node]


def set_nodes(graph: onnx.GraphProto, nodes: Sequence[onnx.NodeProto]) -> None:
    copies = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(copies.node)


class Context:
    """What an expansion may ask about the rest of the model."""

    def __init__(self, model: onnx.ModelProto) -> None:
        nodes = nodes_in(model.graph)
        self.opset = next(each.version for each in model.opset_import if not each.domain)
        self.makers = {name: node for node in nodes for name in node.output}
        self.readers: dict[str, set[str]] = {x.name: {""} for graph in graphs_in(model.graph) for x in graph.output}
        """Their operators, and "" for an output of a graph."""
        for node in nodes:
            for name in filter(None, node.input):
                self.readers.setdefault(name, set()).add(node.op_type)
        self.taken = {*self.makers, *self.readers}
        self._tensors = {tensor.name: tensor for graph in graphs_in(model.graph) for tensor in graph.initializer}
        self.varying = {value.name for value in model.graph.input} - self._tensors.keys()
        """The values that depend on an input."""
        for node in nodes:
            if node.op_type == "Constant" and node.attribute and node.attribute[0].HasField("t"):
                self._tensors[node.output[0]] = node.attribute[0].t
            elif node.op_type == "Identity" and node.input[0] in self._tensors:
                self._tensors[node.output[0]] = self._tensors[node.input[0]]
            elif not self.varying.isdisjoint(node.input) or any(each.HasField("g") for each in node.attribute):
                self.varying.update(node.output)

    def is_made_by(self, name: str, op_type: str) -> bool:
        return name in self.makers and self.makers[name].op_type == op_type

    def constant(self, name: str) -> np.ndarray | None:
        """If the file holds it as it is."""
        return numpy_helper.to_array(self._tensors[name]) if name in self._tensors else None


class Expansion:
    """The nodes that replace one. Whoever honours an attribute pops it, and any that are left are refused."""

    def __init__(self, node: onnx.NodeProto, context: Context) -> None:
        self.node, self.context = node, context
        self.inputs = [*node.input, *[""] * 10]
        self.attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        self.nodes: list[onnx.NodeProto] = []
        self.like = self.inputs[0]
        """Numbers take this value's type."""

    def refusal(self, what: str, way_out: str = "use the model from before optimizing") -> InputError:
        return InputError(f"{label(self.node)}: {what} is not supported; {way_out}")

    def name(self, role: str) -> str:
        name = f"{self.node.output[0]}.{role}"
        while name in self.context.taken:
            name += "'"
        self.context.taken.add(name)
        return name

    def add(self, op_type: str, inputs: Sequence[str], role: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op_type, inputs, [name := self.name(role)], **attributes))
        return name

    def of(self, op_type: str, *operands: Any, **attributes: Any) -> str:
        """An operand is a name, a number, or an array that keeps its type."""
        return self.add(op_type, list(map(self._operand, operands)), op_type.lower(), **attributes)

    def _operand(self, value: Any) -> str:
        if isinstance(value, int | float):
            return self.of("CastLike", np.float32(value), self.like)
        return (
            value if isinstance(value, str) else self.of("Constant", value=numpy_helper.from_array(np.asarray(value)))
        )

    def plus(self, x: str, index: int) -> str:
        return self.of("Add", x, self.inputs[index]) if self.inputs[index] else x

    def along_rows(self, reduction: str, x: str) -> str:
        if self.context.opset < _OPSET_OF_AXES_AS_INPUT:
            return self.of(reduction, x, axes=[-1])
        return self.of(reduction, x, [-1])

    def size(self, x: str, axis: int) -> str:
        """As a list of one."""
        return self.of("Gather", self.of("Shape", x), [axis])

    def by_rank(self, x: str, rank: int, then: Callable[[], str], otherwise: Callable[[], str]) -> str:
        """An If, which the importer resolves once it knows the shapes."""
        condition, outer, bodies = (
            self.of("Equal", self.of("Size", self.of("Shape", x)), np.int64(rank)),
            self.nodes,
            {},
        )
        for key, branch in ("then_branch", then), ("else_branch", otherwise):
            self.nodes = []
            result = helper.make_empty_tensor_value_info(self.of("Identity", branch()))
            bodies[key] = helper.make_graph(self.nodes, key, [], [result])
        self.nodes = outer
        return self.of("If", condition, **bodies)


Results = dict[int, str]
"""The value for each output that is supported, by its place."""
Formulas = Mapping[tuple[str, str], Callable[[Expansion], Results | None]]
"""By domain and operator. None leaves the node as it is."""


def expand(model: onnx.ModelProto, formulas: Formulas) -> None:
    context = Context(model)
    for graph in graphs_in(model.graph):
        if any((node.domain, node.op_type) in formulas for node in graph.node):
            set_nodes(graph, [each for node in graph.node for each in _expanded(node, context, formulas)])


def _expanded(node: onnx.NodeProto, context: Context, formulas: Formulas) -> list[onnx.NodeProto]:
    formula = formulas.get((node.domain, node.op_type))
    if not formula or not node.output or (results := formula(expansion := Expansion(node, context))) is None:
        return [node]
    used = {index: name for index, name in enumerate(node.output) if name in context.readers}
    left = [f"{name}={value}" for name, value in expansion.attributes.items()]
    if left := left + [f"the output {name!r}" for index, name in used.items() if index not in results]:
        raise expansion.refusal(", ".join(left))
    nodes = expansion.nodes
    for index, name in used.items():
        if nodes and list(nodes[-1].output) == [results[index]] and len(used) == 1:
            nodes[-1].output[0] = name
        else:
            nodes.append(helper.make_node("Identity", [results[index]], [name]))
    return nodes


def names_of(formulas: Formulas) -> list[str]:
    return [f"{domain}.{name}".lstrip(".") for domain, name in formulas]
