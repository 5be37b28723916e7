"""Converters for the operators that compute each element on its own."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from nngen_like import operators as ops
from nngen_like.core.dtypes import int16
from nngen_like.onnx_import.read.nodes import Node, Unsupported
from nngen_like.operators.activation import Activation
from nngen_like.operators.hypot import hypot
from nngen_like.operators.tensor import Tensor

from .builder import Builder, Rounding, View
from .functions import function_of
from .orders import Order, aligned_operands, in_onnx_order, stored_operand

_SLOPE_BITS = 15
_COEFFICIENT_TYPE = int16


def is_activation(node: Node) -> bool:
    """Whether a linear operator can apply the node to its result."""
    if node.op_type == "LeakyRelu":
        return node.has_only("alpha") and 0 <= node.attributes.get("alpha", 0.01) <= 1
    return node.op_type in ("Relu", "Relu6") and node.has_only()


def take_activation(node: Node) -> type[Activation]:
    if node.op_type == "LeakyRelu":
        return ops.get_leaky_relu_op(round(node.take("alpha", 0.01) * 2**_SLOPE_BITS), _SLOPE_BITS)
    return ops.relu6 if node.op_type == "Relu6" else ops.relu


def convert_activation(node: Node, builder: Builder) -> View:
    builder.require_reals(node)
    return _of_each_element(node, builder, take_activation(node))


def convert_function(node: Node, builder: Builder) -> View:
    view = _of_each_element(node, builder, functools.partial(ops.real_function, func=node.take("function")))
    if node.take("has_jumps"):
        assert isinstance(view.source, Tensor)
        builder.roundings.append(Rounding(node.output, view.source, (view.to_source(),)))
    return view


def _of_each_element(node: Node, builder: Builder, operator: Any) -> View:
    view, options = builder.view(node.inputs[0]), {"dtype": builder.activation_type, "name": node.output}
    if isinstance(view.source, str):
        x, order = stored_operand(node, builder)
        result = in_onnx_order(operator(x, **options), order, builder)
    else:
        result = View(operator(view.source, **options), view.layout)
    return result.reshaped(builder.graph.shapes[node.output])  # a constant of one element may have added axes


def refuse_function(node: Node, builder: Builder) -> View:
    """For an elementwise node that `fuse_functions` has left."""
    builder.require_reals(node)
    function_of(node)
    raise Unsupported("it is supported only where it depends on one value and on constants of one element")


def convert_affine(node: Node, builder: Builder) -> View:
    (x,), order = aligned_operands(node, builder, node.inputs, len(builder.graph.shapes[node.output]))
    return in_onnx_order(affine(node, builder, x, node.gain, node.offset, order), order, builder)


def affine(node: Node, builder: Builder, x: Tensor, gain: Any, offset: Any, order: Order | None = None) -> Tensor:
    """x * gain + offset, as the node's result. With an `order`, the constants have ONNX's axes, and x has that one."""

    def coefficient(role: str, value: Any) -> Tensor | int:
        if isinstance(value, float) and value in (-1, 0, 1):
            return int(value)
        return _coefficient(builder, f"{node.output}.{role}", value, order or tuple(range(len(x.shape))))

    gain, offset = coefficient("gain", gain), coefficient("offset", offset)
    return ops.normalize(x, gain, offset, 0, dtype=builder.activation_type, name=node.output)


def _coefficient(builder: Builder, name: str, value: Any, order: Order) -> Tensor:
    return builder.variable(name, _COEFFICIENT_TYPE, np.array(value, ndmin=len(order)).transpose(order))


def convert_arithmetic(node: Node, builder: Builder) -> View:
    builder.require_reals(node)
    (a, b), order = aligned_operands(node, builder, node.inputs)
    options: dict[str, Any] = {"dtype": builder.activation_type, "name": node.output}
    if node.op_type in ("Add", "Sub"):
        return in_onnx_order(ops.scaled_add(a, b, 1, -1 if node.op_type == "Sub" else 1, 0, **options), order, builder)
    if node.op_type == "Div" and node.inputs[1] in builder.graph.constants:
        raise Unsupported(f"its divisor {node.inputs[1]!r} holds a zero")
    operator = ops.scaled_multiply if node.op_type == "Mul" else ops.scaled_div
    return in_onnx_order(operator(a, b, 0, **options), order, builder)


def convert_sum_or_mean(node: Node, builder: Builder) -> View:
    builder.require_reals(node)
    terms, order = aligned_operands(node, builder, node.inputs)
    if node.op_type == "Sum":
        return in_onnx_order(ops.add_n(terms, builder.activation_type, node.output), order, builder)
    total = ops.add_n(terms, builder.fine_type, f"{node.output}.total")
    return in_onnx_order(affine(node, builder, total, 1 / len(terms), 0.0), order, builder)


def convert_max_or_min(node: Node, builder: Builder) -> View:
    builder.require_reals(node)
    (result, *others), order = aligned_operands(node, builder, node.inputs)
    choose = ops.maximum if node.op_type == "Max" else ops.minimum
    for left, other in zip(reversed(range(len(others))), others, strict=True):
        result = choose(result, other, builder.activation_type, f"{node.output}.{left}" if left else node.output)
    return in_onnx_order(result, order, builder)


def convert_hypot(node: Node, builder: Builder) -> View:
    (x, y), order = aligned_operands(node, builder, node.inputs)
    return in_onnx_order(hypot(x, y, builder.activation_type, node.output), order, builder)


def convert_prelu(node: Node, builder: Builder) -> View:
    builder.require_reals(node)
    slope, (x, order) = builder.constant(node.inputs[1], "slope"), stored_operand(node, builder)
    result = ops.prelu(x, _coefficient(builder, node.inputs[1], slope, order), name=node.output)
    return in_onnx_order(result, order, builder)
