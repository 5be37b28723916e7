"""Turn the file's graph into ours, with a modern opset and inputs of fixed shape."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, version_converter

from ..boundary import Shape
from ..errors import InputError
from .graph import Graph, Node

OLDEST_OPSET = 15
"""Older files go through onnx's version converter, so that the passes know one meaning of each operator.

onnx's reference evaluator needs that too: it misreads Softmax before opset 13, and BatchNormalization before 14.
"""


def read_graph(model: onnx.ModelProto) -> Graph:
    model = upgraded(model)
    outputs = [value.name for value in model.graph.output]
    graph = Graph(_opsets(model), [_node(proto) for proto in model.graph.node], [], outputs, {}, {}, {})
    for tensor in model.graph.initializer:
        try:
            graph.add_constant(tensor.name, numpy_helper.to_array(tensor))
        except (ValueError, TypeError) as error:
            raise InputError(f"the weight {tensor.name!r} is damaged ({error}); export the model again") from None
    for name, (shape, dtype) in model_inputs(model).items():
        graph.inputs.append(name)
        graph.shapes[name], graph.types[name] = shape, dtype
    _check_order(graph)
    return graph


def model_inputs(model: onnx.ModelProto) -> dict[str, tuple[Shape, np.dtype]]:
    """The shape and type of each input. A dynamic batch is 1."""
    weights = {tensor.name for tensor in model.graph.initializer}  # old files list these as inputs too
    return {value.name: _input_form(value) for value in model.graph.input if value.name not in weights}


def _input_form(value: onnx.ValueInfoProto) -> tuple[Shape, np.dtype]:
    tensor = value.type.tensor_type
    if tensor.elem_type not in (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE):
        kind = onnx.TensorProto.DataType.Name(tensor.elem_type).lower()
        raise InputError(f"the input {value.name!r} has the type {kind}; export the model with float inputs")
    sizes = [dim.dim_value for dim in tensor.shape.dim]
    if not sizes or min(sizes[1:], default=1) < 1:
        shape = [dim.dim_value or dim.dim_param or "?" for dim in tensor.shape.dim]
        raise InputError(
            f"the input {value.name!r} has the shape {shape}; "
            "export the model with a batch axis first and a fixed size on every other axis"
        )
    return (max(sizes[0], 1), *sizes[1:]), helper.tensor_dtype_to_np_dtype(tensor.elem_type)


def _opsets(model: onnx.ModelProto) -> dict[str, int]:
    return {_domain(opset.domain): opset.version for opset in model.opset_import}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    version = _opsets(model).get("", OLDEST_OPSET)
    if version >= OLDEST_OPSET:
        return model
    try:
        return version_converter.convert_version(model, OLDEST_OPSET)
    except (RuntimeError, version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
        raise InputError(
            f"cannot convert the model from opset {version} ({error}); export it with opset {OLDEST_OPSET} or later"
        ) from None


def _node(proto: onnx.NodeProto) -> Node:
    op_type = f"{proto.domain}.{proto.op_type}" if _domain(proto.domain) else proto.op_type
    attributes = {attribute.name: _attribute_value(attribute) for attribute in proto.attribute}
    return Node(proto, op_type, list(proto.input), list(proto.output), attributes)


def _attribute_value(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _check_order(graph: Graph) -> None:
    known = {"", *graph.shapes}
    for node in graph.nodes:
        for name in node.inputs:
            if name not in known:
                raise InputError(f"{node} reads {name!r}, which no earlier node gives; export the model again")
        known.update(node.outputs)
    for name in graph.outputs:
        if name not in known:
            raise InputError(f"no node gives the output {name!r}; export the model again")
