"""Converters for the operators that compute each element on its own."""

from __future__ import annotations

from collections.abc import Callable

from ..operators import get_leaky_relu_op, relu, scaled_add
from ..operators.activation import Activation
from .builder import Builder, View
from .graph import Node, Unsupported
from .movement import aligned_operands, in_onnx_order

_SLOPE_BITS = 15


def _leaky_relu(node: Node) -> type[Activation]:
    alpha = node.take("alpha", 0.01)
    if not 0 <= alpha <= 1:
        raise Unsupported(f"alpha={alpha:g} is not supported, only a LeakyRelu with alpha from 0 to 1")
    return get_leaky_relu_op(round(alpha * 2**_SLOPE_BITS), _SLOPE_BITS)


ACTIVATIONS: dict[str, Callable[[Node], type[Activation]]] = {"Relu": lambda node: relu, "LeakyRelu": _leaky_relu}


def convert_activation(node: Node, builder: Builder) -> View:
    activation, view = ACTIVATIONS[node.op_type](node), builder.view(node.inputs[0])
    if isinstance(view.source, str):
        return View.of(activation(builder.tensor(view), name=node.output))
    return View(activation(view.source, name=node.output), view.layout)


def convert_add_or_sub(node: Node, builder: Builder) -> View:
    (a, b), order = aligned_operands(node, builder)
    total = scaled_add(a, b, 1, -1 if node.op_type == "Sub" else 1, 0, name=node.output)
    return in_onnx_order(total, order, builder)
