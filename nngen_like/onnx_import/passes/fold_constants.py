"""Find every value's shape, and compute the nodes that depend only on constants and shapes.

The two go together, because a Reshape's shape is often arithmetic on the shape of an earlier value.
"""

from __future__ import annotations

import contextlib
import math

import numpy as np
import onnx
from onnx import helper, numpy_helper

from nngen_like.core.errors import InputError
from nngen_like.onnx_import.read.branches import branch_of
from nngen_like.onnx_import.read.kernel_nodes import infer_by_meaning, kernel_for, meanings
from nngen_like.onnx_import.read.limits import MOST_WEIGHT_ELEMENTS, check_size
from nngen_like.onnx_import.read.nodes import Graph, Node
from nngen_like.onnx_import.read.read_graph import read_body
from nngen_like.runtime.host.evaluator import reference_evaluator
from nngen_like.runtime.host.windows import check_pool

_READS_ONLY_SHAPE = ("Shape", "Size")
_POOLS = ("MaxPool", "AveragePool", "LpPool")
_RANDOM = ("Random", "Bernoulli", "Multinomial")
_INFERRED_AS = {"LessOrEqual": "Less", "GreaterOrEqual": "Greater"}  # before opset 16, these have no inference
_SHAPED_AS_OPERAND = ("GroupNormalization", "com.microsoft.MoE")  # onnx infers nothing for them
_MAY_BE_EMPTY = ("Slice", "Split", "Gather")
_LARGEST_SHAPE_OPERAND = 64  # elements; shape inference needs the values of axes and sizes, not of weights


def fold_constants(graph: Graph) -> None:
    waiting = list(graph.nodes)[::-1]
    while waiting:
        node = waiting.pop()
        if node.op_type == "If" and node.inputs[0] in graph.constants:  # exporters branch on shapes
            waiting += reversed(_take_branch(graph, node))
            continue
        if not all(name in graph.shapes for name in node.inputs if name):
            continue  # an earlier node is at fault
        try:
            if settle(graph, node):
                graph.nodes.remove(node)
        except InputError:
            raise
        except Exception as error:  # onnx's operators raise whatever NumPy does
            node.fault = " ".join(str(error).split()) or type(error).__name__


def settle(graph: Graph, node: Node) -> bool:
    """Finds the shapes of its results, and their values if those are constant. Gives whether they are."""
    operands = [name for name in node.inputs if name]
    read = () if node.op_type in _READS_ONLY_SHAPE else operands[: 1 if node.op_type == "CastLike" else None]
    if all(name in graph.constants for name in read) and not node.op_type.startswith(_RANDOM):
        _check_result_size(graph, node, operands)
        _evaluate(graph, node, operands)
        graph.folded[node.output] = node
        return True
    infer_shapes(graph, node, operands)
    if any(all(graph.shapes[name]) for name in node.outputs if name):
        return False
    for name in filter(None, node.outputs):  # they are empty
        graph.add_constant(name, np.zeros(graph.shapes[name], graph.types[name]))
    return True


def _take_branch(graph: Graph, node: Node) -> list[Node]:
    """Put the nodes of the branch that runs in the If's place."""
    graph.branches[node.output] = bool(graph.constants[node.inputs[0]].all())
    if (body := branch_of(node.proto, graph.branches[node.output])) is None:
        raise InputError(f"{node} lacks a branch with its outputs; export the model again")
    nodes = read_body(body, graph)
    for each in nodes:
        graph.nodes.insert(each, before=node)
    graph.nodes.remove(node)
    return nodes


def _check_result_size(graph: Graph, node: Node, operands: list[str]) -> None:
    """A few bytes of ConstantOfShape or Tile can ask for any amount of memory."""
    with contextlib.suppress(Exception):  # only running the node tells the shape of some
        infer_shapes(graph, node, operands)
    check_size(f"the result of {node}", graph.shapes.pop(node.output, ()), MOST_WEIGHT_ELEMENTS)


def _evaluate(graph: Graph, node: Node, operands: list[str]) -> None:
    feeds = {
        name: graph.constants.get(name, np.broadcast_to(np.zeros((), graph.types[name]), graph.shapes[name]))
        for name in operands
    }
    names = [name for name in node.outputs if name]
    inputs, outputs = ([helper.make_empty_tensor_value_info(name) for name in each] for each in (feeds, names))
    evaluator = reference_evaluator(helper.make_graph([node.proto], "fold", inputs, outputs), graph.opsets, meanings())
    for name, value in zip(names, evaluator.run(None, feeds), strict=True):
        graph.add_constant(name, np.asarray(value))


def _check_window(graph: Graph, node: Node) -> None:
    """The host could not run such a pool either, so this ends the import."""
    try:
        check_pool(graph.shapes[node.inputs[0]], node.attributes)
    except ValueError as error:
        raise InputError(f"{node} has no result: {error}") from None


def infer_shapes(graph: Graph, node: Node, operands: list[str]) -> None:
    if kernel_for(node.proto):
        infer_by_meaning(graph, node)
        return
    types = {
        name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(graph.types[name]), graph.shapes[name])
        for name in operands
    }
    data = {
        name: numpy_helper.from_array(graph.constants[name], name)
        for name in operands
        if name in graph.constants and graph.constants[name].size <= _LARGEST_SHAPE_OPERAND
    }
    if node.op_type in _SHAPED_AS_OPERAND:
        graph.shapes[node.output], graph.types[node.output] = graph.shapes[operands[0]], graph.types[operands[0]]
        return
    domain = node.proto.domain
    schema = onnx.defs.get_schema(_INFERRED_AS.get(node.op_type, node.proto.op_type), graph.opsets[domain], domain)
    opsets = [helper.make_opsetid(*opset) for opset in graph.opsets.items()]
    found = onnx.shape_inference.infer_node_outputs(schema, node.proto, types, data, opset_imports=opsets)
    if node.op_type in _POOLS:
        _check_window(graph, node)
    for name in filter(None, node.outputs):
        tensor = found.get(name, onnx.TypeProto()).tensor_type
        shape = tuple(dim.dim_value for dim in tensor.shape.dim)
        if not tensor.HasField("shape") or not all(dim.HasField("dim_value") for dim in tensor.shape.dim):
            raise ValueError(f"the shape of its result {name!r} depends on the data")
        if min(shape, default=1) < (node.op_type not in _MAY_BE_EMPTY and all(all(graph.shapes[x]) for x in operands)):
            raise ValueError(f"its result {name!r} is empty")
        if node.op_type == "Reshape" and math.prod(shape) != math.prod(graph.shapes[operands[0]]):
            raise ValueError(f"it cannot turn the shape {graph.shapes[operands[0]]} into {shape}")
        graph.shapes[name], graph.types[name] = shape, helper.tensor_dtype_to_np_dtype(tensor.elem_type)
