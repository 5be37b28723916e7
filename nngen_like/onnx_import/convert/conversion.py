"""Build the operator graph, node by node, and list everything that stands in the way."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from nngen_like.core.boundary import Port
from nngen_like.core.dtypes import DType
from nngen_like.core.errors import InputError
from nngen_like.onnx_import.read.kernel_nodes import kernel_for
from nngen_like.onnx_import.read.nodes import Assignment, Graph, Node, Unsupported
from nngen_like.operators import reshape
from nngen_like.operators.tensor import Tensor
from nngen_like.runtime.host import Ends, HostGraph

from .builder import Builder, Rounding, View
from .converters import CONVERTERS, ONLY_WHEN
from .kernel_call import convert_kernel
from .quantized_values import UNKEEPABLE, keep_constant_grids

_WAY_FOR_CUSTOM_NODES = "; give it a kernel with register_onnx, which the command runs from --plugin FILE.py"


@dataclass(frozen=True)
class FloatModel:
    """The hardware's part of a model, as the tensor behind each port, and the host's part."""

    inputs: Mapping[Port, Tensor]
    outputs: Mapping[Port, Tensor]
    ends: Ends
    roundings: tuple[Rounding, ...] = ()
    original: HostGraph | None = None
    branches: Mapping[str, bool] = field(default_factory=dict)
    assignments: tuple[Assignment, ...] = ()
    unmasked: Mapping[str, float] = field(default_factory=dict)
    """For each input that an attention mask is made of, a value that the head's checks accept. Noise may not be."""

    @property
    def output_tensors(self) -> list[Tensor]:
        """Each once: outputs that differ only in layout share a tensor."""
        return list(dict.fromkeys(self.outputs.values()))

    def feeds(self, samples: Mapping[str, np.ndarray]) -> dict[Tensor, np.ndarray]:
        """The graph's inputs, from samples in the model's own layout."""
        samples = self.ends.before(samples)
        return {tensor: self.ends.to_hardware(port, samples, tensor.shape) for port, tensor in self.inputs.items()}


class Blocked(Exception):
    """The nodes that the hardware cannot do, and why."""

    def __init__(self, reasons: Mapping[Node, str]) -> None:
        self.reasons = reasons


def convert(graph: Graph, activation_type: DType, weight_type: DType) -> FloatModel:
    builder = Builder(graph, activation_type, weight_type)
    keep_constant_grids(builder)
    blockers, sizes = {}, {"", *graph.constants}
    for node in graph.nodes:
        is_unsized = not all(name in graph.shapes for name in node.inputs if name)
        if is_unsized and (node.op_type in ("Shape", "Size") or sizes.issuperset(node.inputs)):
            sizes.update(node.outputs)  # they would be constants, but for an earlier node that is listed
            continue
        try:
            _convert_node(node, builder)
        except (Unsupported, InputError) as reason:
            # Later nodes see this one's result as an input, so they are still checked.
            blockers[node] = str(reason)
    if blockers:
        raise Blocked(blockers)

    outputs = dict(_output(name, builder) for name in graph.outputs)
    inputs: dict[Port, Tensor] = {}
    for name in filter(builder.inputs.__contains__, graph.inputs):
        tensor, arrangement = builder.inputs[name]
        inputs[Port(name, graph.shapes[name] or (1,), graph.types[name].name, arrangement)] = tensor
    return FloatModel(inputs, outputs, graph.ends, tuple(builder.roundings))


def _convert_node(node: Node, builder: Builder) -> None:
    is_kernel, graph = kernel_for(node.proto), builder.graph
    if not is_kernel and node.op_type in UNKEEPABLE:
        raise Unsupported(UNKEEPABLE[node.op_type])
    if not is_kernel and node.op_type not in CONVERTERS and node.op_type not in ONLY_WHEN:
        raise Unsupported(
            f"the operator {node.op_type} is not supported{_WAY_FOR_CUSTOM_NODES * bool(node.proto.domain)}"
        )
    if not all(name in graph.shapes for name in node.inputs if name):
        return  # an earlier node is at fault, and has been listed
    if node.fault and node.op_type != "If":
        raise Unsupported(node.fault)
    if node.op_type in ONLY_WHEN:
        raise Unsupported(f"it is supported only {ONLY_WHEN[node.op_type]}")
    builder.activation_type = builder.fine_type if node.output in graph.steps else builder.usual_type
    result = (convert_kernel if is_kernel else CONVERTERS[node.op_type])(node, builder)
    views = result if isinstance(result, list) else [result]
    if any(node.outputs[len(views) :]):
        raise Unsupported(f"only its first output is supported, not {node.outputs[1:]}")
    if left := node.attributes | (node.activation.attributes if node.activation else {}):
        raise Unsupported(f"the attribute {', '.join(left)} is not supported")
    for name, view in (pair for pair in zip(node.outputs, views, strict=False) if pair[0]):
        expected = builder.graph.shapes[name]
        if view.shape != (expected or (1,)) and view.shape != expected:
            raise Unsupported(f"its result would have the shape {view.shape}, where ONNX infers {expected}")
        builder.views[name] = view.reshaped(expected)


def _output(name: str, builder: Builder) -> tuple[Port, Tensor]:
    view = builder.view(name)
    view = view.reshaped(view.shape or (1,))
    if isinstance(view.source, str):
        if view.source in builder.graph.constants:
            raise InputError(f"the hardware has nothing to compute for {name!r}, which is a constant; remove it")
        view = View.of(reshape(builder.tensor(view), view.shape, name=name))  # an output needs memory of its own
    assert isinstance(view.source, Tensor)
    return Port(name, view.shape, builder.graph.types[name].name, view.layout.arrangement()), view.source
