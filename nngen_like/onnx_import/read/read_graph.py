"""Turn the file's graph into ours."""

from __future__ import annotations

from typing import Any

import onnx
from onnx import helper

from nngen_like.core.errors import InputError

from .inputs import model_inputs
from .limits import MOST_WEIGHT_ELEMENTS, check_size
from .mapped import to_array
from .nodes import Graph, Node, Nodes
from .upgrade import captured, opsets_of


def read_graph(model: onnx.ModelProto) -> Graph:
    """The model must have been upgraded."""
    outputs = [value.name for value in model.graph.output]
    graph = Graph(opsets_of(model), Nodes(), [], outputs, {}, {}, {})
    graph.nodes = Nodes(read_body(model.graph, graph))
    for name, (shape, dtype) in model_inputs(model).items():
        graph.inputs.append(name)
        graph.shapes[name], graph.types[name] = shape, dtype
    return graph


def read_body(body: onnx.GraphProto, graph: Graph) -> list[Node]:
    """Gives the body's nodes, and adds its weights to `graph`."""
    for tensor in body.initializer:
        check_size(f"the weight {tensor.name!r}", tuple(tensor.dims), MOST_WEIGHT_ELEMENTS)
        try:
            graph.add_constant(tensor.name, to_array(tensor))
        except (ValueError, TypeError, KeyError, OSError, onnx.checker.ValidationError) as error:
            raise InputError(f"the weight {tensor.name!r} is damaged ({error}); export the model again") from None
    return [read_node(proto) for proto in body.node]


def read_node(proto: onnx.NodeProto) -> Node:
    op_type = f"{proto.domain}.{proto.op_type}" if proto.domain else proto.op_type
    attributes = {attribute.name: _attribute_value(attribute) for attribute in proto.attribute}
    return Node(proto, op_type, [*proto.input, *captured(proto)], list(proto.output), attributes)


def _attribute_value(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value
