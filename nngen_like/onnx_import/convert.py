"""Build the operator graph, node by node, and list everything that stands in the way."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ..boundary import Port, Tail
from ..dtypes import DType
from ..errors import InputError
from ..operators.tensor import Tensor
from .builder import Builder, View
from .elementwise import ACTIVATIONS, convert_activation, convert_add_or_sub
from .graph import Graph, Node, Unsupported
from .linear import convert_conv, convert_gemm, convert_matmul
from .movement import convert_concat, convert_reshape, convert_transpose
from .pooling import convert_average_pool, convert_global_pool, convert_max_pool

CONVERTERS: dict[str, Callable[[Node, Builder], View]] = {
    "Add": convert_add_or_sub,
    "AveragePool": convert_average_pool,
    "Concat": convert_concat,
    "Conv": convert_conv,
    "Gemm": convert_gemm,
    "GlobalAveragePool": convert_global_pool,
    "GlobalMaxPool": convert_global_pool,
    "MatMul": convert_matmul,
    "MaxPool": convert_max_pool,
    "Reshape": convert_reshape,
    "Sub": convert_add_or_sub,
    "Transpose": convert_transpose,
    **dict.fromkeys(ACTIVATIONS, convert_activation),
}

_AFTER_LINEAR = "straight after a Conv, Gemm or MatMul whose result nothing else reads"
_ONLY_WHEN = {
    "BatchNormalization": f"in inference mode, {_AFTER_LINEAR}",
    "Cast": "to a float type",
    "Dropout": "in inference mode",
    **dict.fromkeys(("Mul", "Div"), f"by a constant for each channel, {_AFTER_LINEAR}"),
    **dict.fromkeys(("Softmax", "LogSoftmax"), "at the end of the model, where the host runs it"),
    **dict.fromkeys(("Flatten", "Squeeze", "Unsqueeze", "Identity"), "where the shape of its result is fixed"),
}
"""The operators that a pass removes, and when it can."""


@dataclass(frozen=True)
class FloatModel:
    """The hardware's part of a model, as the tensor behind each port, and the host's part."""

    inputs: Mapping[Port, Tensor]
    outputs: Mapping[Port, Tensor]
    tail: Tail

    @property
    def output_tensors(self) -> list[Tensor]:
        """Each once: outputs that differ only in layout share a tensor."""
        return list(dict.fromkeys(self.outputs.values()))

    def feeds(self, samples: Mapping[str, np.ndarray]) -> dict[Tensor, np.ndarray]:
        """The graph's inputs, from samples in the model's own layout."""
        return {tensor: port.arrangement.apply(samples[port.name]) for port, tensor in self.inputs.items()}


def convert(graph: Graph, activation_type: DType, weight_type: DType) -> FloatModel:
    builder = Builder(graph, activation_type, weight_type)
    blockers = []
    for node in graph.nodes:
        try:
            _convert_node(node, builder)
        except (Unsupported, InputError) as reason:
            # Later nodes see this one's result as an input, so they are still checked.
            blockers.append(f"  {node}: {reason}")
    if blockers:
        heading = f"{len(blockers)} of the model's nodes cannot be built; replace them, or cut the model before them:"
        raise InputError("\n".join([heading, *blockers]))

    on_host = {step.output for step in graph.tail}
    wanted = [*graph.outputs, *(name for step in graph.tail for name in step.inputs)]
    outputs = dict(_output(name, builder) for name in wanted if name not in on_host)
    inputs: dict[Port, Tensor] = {}
    for name in filter(builder.inputs.__contains__, graph.inputs):
        tensor, arrangement = builder.inputs[name]
        inputs[Port(name, graph.shapes[name], graph.types[name].name, arrangement)] = tensor
    return FloatModel(inputs, outputs, Tail(tuple(graph.tail), tuple(graph.outputs)))


def _convert_node(node: Node, builder: Builder) -> None:
    if node.op_type not in CONVERTERS and node.op_type not in _ONLY_WHEN:
        raise Unsupported(f"the operator {node.op_type} is not supported")
    if node.fault:
        raise Unsupported(node.fault)
    if node.output not in builder.graph.shapes:
        return  # an earlier node is at fault, and has been listed
    if node.op_type in _ONLY_WHEN:
        raise Unsupported(f"it is supported only {_ONLY_WHEN[node.op_type]}")
    if any(node.outputs[1:]):
        raise Unsupported(f"only its first output is supported, not {node.outputs[1:]}")
    view, expected = CONVERTERS[node.op_type](node, builder), builder.graph.shapes[node.output]
    if left := node.attributes | (node.activation.attributes if node.activation else {}):
        raise Unsupported(f"the attribute {', '.join(left)} is not supported")
    if view.shape != (expected or (1,)) and view.shape != expected:
        raise Unsupported(f"its result would have the shape {view.shape}, where ONNX infers {expected}")
    builder.views[node.output] = view.reshaped(expected)


def _output(name: str, builder: Builder) -> tuple[Port, Tensor]:
    view = builder.view(name)
    view = view.reshaped(view.shape or (1,))
    if isinstance(view.source, str):
        raise InputError(
            f"the hardware has nothing to compute for {name!r}, a copy of an input or a constant; remove it"
        )
    return Port(name, view.shape, builder.graph.types[name].name, view.layout.arrangement()), view.source
