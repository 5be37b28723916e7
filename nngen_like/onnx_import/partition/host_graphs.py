"""Cut nodes out of the model as an ONNX graph that the host can run."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence

import onnx
from onnx import helper, numpy_helper

from nngen_like.onnx_import.read.kernel_nodes import kernel_for
from nngen_like.onnx_import.read.nodes import Graph, Node
from nngen_like.runtime.host import HostGraph
from nngen_like.runtime.host.evaluator import reference_evaluator
from nngen_like.runtime.host.runner import Runner

_MATRIX_PRODUCT = re.compile("Conv|Gemm|MatMul|Einsum|LSTM|GRU|RNN|Attention|MoE")
_ADDED = ("Cast 'attention mask'",)  # what a head comes to that has none of the file's nodes


def multiplies_matrices(node: onnx.NodeProto) -> bool:
    inner = (each for attribute in node.attribute for each in attribute.g.node)
    return bool(_MATRIX_PRODUCT.search(node.op_type)) or any(map(multiplies_matrices, inner))


def host_objection(graph: Graph, node: Node) -> str | None:
    """Why the host will not run the node."""
    if kernel_for(node.proto):
        return "a kernel is registered for it, and a bundle holds no Python to run its meaning"
    if multiplies_matrices(node.proto):
        return "the host never runs a convolution or a matrix product"
    if node.proto.op_type.startswith(("Random", "Bernoulli", "Multinomial")) or (
        node.proto.op_type == "Dropout" and any(graph.constants.get(name, True) for name in node.inputs[2:] if name)
    ):
        return "its result is random"
    if node.op_type == "GridSample" and node.attributes.get("padding_mode") == "border" and _is_cubic(node):
        return "onnx's reference evaluator, which the host uses, gets cubic sampling at a border wrong"
    domain, op_type = node.proto.domain, node.proto.op_type
    if not onnx.defs.has(op_type, graph.opsets.get(domain, 0), domain) or not _can_run(graph, node):
        return "neither ONNX Runtime nor onnx's evaluator, which the host uses, has this operator"
    schema = onnx.defs.get_schema(op_type, graph.opsets[domain], domain)
    if unknown := [attribute.name for attribute in node.proto.attribute if attribute.name not in schema.attributes]:
        return f"ONNX defines no attribute {', '.join(unknown)} for it"
    return None


def _can_run(graph: Graph, node: Node) -> bool:
    with contextlib.suppress(Exception):  # onnx's operators raise whatever they like
        return bool(reference_evaluator(helper.make_graph([node.proto], "trial", [], []), graph.opsets))
    if not all(name in graph.shapes for name in node.inputs if name):
        return False
    return Runner(host_graph(graph, [node], list(filter(None, node.outputs))).model, {}).session is not None


def _is_cubic(node: Node) -> bool:
    return node.attributes.get("mode") in ("cubic", "bicubic")


def operands_of(graph: Graph, nodes: Sequence[Node]) -> list[str]:
    """What the nodes need from outside, constants aside."""
    given = {"", *graph.constants, *(name for node in nodes for name in node.outputs)}
    return list(dict.fromkeys(name for node in nodes for name in node.inputs if name not in given))


def host_graph(graph: Graph, nodes: Sequence[Node], outputs: Sequence[str]) -> HostGraph:
    """The nodes must be as the file has them: no pass has rewritten them."""
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(graph.types[name]), graph.shapes[name])
        for name in operands_of(graph, nodes)
    ]
    read = dict.fromkeys([*(name for node in nodes for name in node.inputs), *outputs])
    constants = [numpy_helper.from_array(graph.constants[name], name) for name in read if name in graph.constants]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    body = helper.make_graph([node.proto for node in nodes], "host", inputs, results, constants)
    opsets = [helper.make_opsetid(*opset) for opset in graph.opsets.items()]
    version = helper.find_min_ir_version_for(opsets, ignore_unknown=True)
    model = helper.make_model(body, opset_imports=opsets, ir_version=version)
    return HostGraph(model.SerializeToString(), tuple(str(node) for node in nodes if not node.is_added) or _ADDED)
