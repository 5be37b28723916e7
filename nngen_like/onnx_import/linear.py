"""Converters for convolutions and matrix products."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..dtypes import int32, int64
from ..operators import conv2d, matmul
from ..operators.tensor import Tensor
from .builder import Builder, View
from .elementwise import ACTIVATIONS
from .graph import Node, Unsupported
from .layout import Layout
from .windows import NHWC, as_planes, image_operand, image_result, take_sliding


def convert_conv(node: Node, builder: Builder) -> View:
    image, weights = image_operand(node, builder), builder.constant(node.inputs[1], "weight")
    node.require("group", 1)
    node.require("kernel_shape", list(weights.shape[2:]))
    window = take_sliding(node, builder.graph.shapes[node.inputs[0]][2:], weights.shape[2:])
    filters = weights.reshape(as_planes(weights.shape)).transpose(NHWC)
    stored, options = _layer(node, builder, filters, _bias(node, builder, len(filters)))
    return image_result(conv2d(image, stored, window.strides, padding=window.padding, **options), node, builder)


def convert_gemm(node: Node, builder: Builder) -> View:
    rows, weights = builder.view(node.inputs[0]), builder.constant(node.inputs[1], "second operand")
    if node.take("transA", 0):
        rows = builder.transposed(rows, (1, 0))
    weights = (weights if node.take("transB", 0) else weights.T) * node.take("alpha", 1.0)
    return _product(node, builder, rows, weights, _bias(node, builder, len(weights)) * node.take("beta", 1.0))


def convert_matmul(node: Node, builder: Builder) -> View:
    view, weights = builder.view(node.inputs[0]), builder.constant(node.inputs[1], "second operand")
    if weights.ndim != 2:
        raise Unsupported(f"its second operand has the shape {weights.shape}, and only a matrix is supported")
    rows = view.reshaped((math.prod(view.shape[:-1]), view.shape[-1]))
    product = _product(node, builder, rows, weights.T, np.zeros(weights.shape[1]))
    return product.reshaped((*view.shape[:-1], weights.shape[1]))


def _product(node: Node, builder: Builder, rows: View, weights: np.ndarray, bias: np.ndarray) -> View:
    """rows @ weights.T + bias"""
    count, length = rows.shape
    if length != weights.shape[1]:
        raise Unsupported(f"its first operand has rows of {length} elements, but its second takes {weights.shape[1]}")
    positions = rows.layout.positions() - length * np.arange(count)[:, None]
    if isinstance(rows.source, Tensor) and (positions == positions[0]).all():
        # Every row is stored in the same shuffled order, as after flattening an image: shuffle the weights to match.
        rows, weights = View(rows.source, Layout.row_major(rows.shape)), weights[:, np.argsort(positions[0])]
    stored, options = _layer(node, builder, weights, bias)
    return View.of(matmul(builder.tensor(rows), stored, transposed_b=True, **options))


def _bias(node: Node, builder: Builder, channels: int) -> np.ndarray:
    if not any(node.inputs[2:]):
        return np.zeros(channels)
    bias = np.atleast_1d(builder.constant(node.inputs[2], "bias"))
    if bias.size != bias.shape[-1] or bias.size not in (1, channels):
        raise Unsupported(f"its bias has the shape {bias.shape}, and only one value for each channel is supported")
    return np.broadcast_to(bias.reshape(-1), channels)


def _layer(node: Node, builder: Builder, weights: np.ndarray, bias: np.ndarray) -> tuple[Tensor, dict[str, Any]]:
    """The weights, and the options that conv2d and matmul share, with all that was folded into the node."""
    weights, bias = (weights.T * node.gain).T, bias * node.gain + node.offset
    bias_type = int32 if builder.activation_type.width + builder.weight_type.width <= 16 else int64
    return builder.variable(node.inputs[1], builder.weight_type, weights), {
        "bias": builder.variable(f"{node.output}.bias", bias_type, bias),
        "act_func": node.activation and ACTIVATIONS[node.activation.op_type](node.activation),
        "dtype": builder.activation_type,
        "name": node.output,
    }
