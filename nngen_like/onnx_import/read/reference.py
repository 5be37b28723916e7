"""Run the original file, to hold the imported graph against."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import onnx
from onnx import helper

from nngen_like.runtime.host import HostGraph
from nngen_like.runtime.host.evaluator import reference_evaluator

from .branches import take_branches
from .kernel_nodes import has_claimed_nodes, meanings
from .mapped import is_mapped, to_array
from .upgrade import upgraded


def reference_graph(file: onnx.ModelProto, names: Iterable[str], branches: Mapping[str, bool]) -> HostGraph:
    """It gives the model's outputs, and those of the named values that it has. A kernel's node runs as its meaning."""
    graph = (model := upgraded(file)).graph
    take_branches(graph, branches)
    given = {name for node in graph.node for name in node.output}
    outputs = dict.fromkeys([*(value.name for value in graph.output), *filter(given.__contains__, names)])
    del graph.output[:]
    graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
    mapped = [tensor for tensor in graph.initializer if is_mapped(tensor)]
    weights, listed = {tensor.name: to_array(tensor) for tensor in mapped}, {value.name for value in graph.input}
    for tensor in mapped:
        graph.input.extend(
            [helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)] * (tensor.name not in listed)
        )
        graph.initializer.remove(tensor)
    return HostGraph(model.SerializeToString(), meanings=meanings(), weights=weights)


def without_user_code(file: onnx.ModelProto, model: onnx.ModelProto, branches: Mapping[str, bool]) -> HostGraph | None:
    """The float model for a bundle, if it can run with no plugin, and fits a file. `model` is the file, upgraded."""
    if any(map(is_mapped, model.graph.initializer)):
        return None
    if has_claimed_nodes(model):
        try:
            reference_evaluator(model := upgraded(file, with_kernels=False))
        except Exception:  # onnx's operators raise whatever they like
            return None
    take_branches(model.graph, branches)
    return HostGraph(model.SerializeToString())
