"""Keep the integers of weights that a DequantizeLinear gives."""

from __future__ import annotations

import copy
from collections.abc import Callable

import numpy as np

from nngen_like.core.bits import signed_bits
from nngen_like.core.block_codes import BLOCK_SIZES, HIGHEST_CODE
from nngen_like.core.dtypes import DType, int2, int4, int8, int16
from nngen_like.onnx_import.read.nodes import Graph, Node, Unsupported
from nngen_like.operators import conv2d
from nngen_like.operators.graph import walk
from nngen_like.operators.prequantized import blocked_variable, stepped_variable
from nngen_like.operators.tensor import Tensor

from .builder import Builder, View
from .quantized_values import clamp_bounds, read_coding

Converter = Callable[[Node, Builder], View]

_KEEPING_ORDER = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Cast")
_SIGNS = DType(1)  # stands for weights of -1 and 1


def keeping_weights(convert: Converter) -> Converter:
    """From the converter of a convolution or a matrix product, one that marks such weights with their steps."""

    def converted(node: Node, builder: Builder) -> View:
        graph, side = builder.graph, int(node.inputs[1] in builder.graph.constants)
        name = node.inputs[side]
        if (found := _steps_of(graph, name)) is None:
            return convert(node, builder)
        # Converting the steps as if they were the weights takes them through the same reordering and gains.
        (steps, dtype), twin = found, copy.deepcopy(node)
        twin.inputs[side] = f"{name}.steps"
        graph.add_constant(twin.inputs[side], steps)
        filter_steps = np.abs(_filters(_layer_of(convert(twin, builder))))
        del graph.constants[twin.inputs[side]]
        view, largest = convert(node, builder), filter_steps.max(1)
        layer, is_uneven = _layer_of(view), np.any((filter_steps != 0) & (filter_steps != largest[:, None]))
        if is_uneven and layer.is_matmul and (blocked := _in_blocks(layer, filter_steps)):
            layer.filter = blocked
            return view
        if is_uneven:
            raise Unsupported(
                f"the scales of its weight {name!r} differ within an output channel, which cannot be kept; "
                f"quantize it per tensor or per output channel, or to 4 bits in blocks of {BLOCK_SIZES[0]} or a higher "
                "power of two along a MatMul's sums, or build the float model instead"
            )
        kept = stepped_variable(int2 if dtype == _SIGNS else dtype, layer.filter.shape, layer.filter.name, largest)
        kept.is_binary = dtype == _SIGNS
        kept.set_value(_filters(layer))
        layer.filter = kept
        return view

    return converted


def _in_blocks(layer: conv2d, steps: np.ndarray) -> blocked_variable | None:
    """The layer's weights, if the `steps` are even within blocks that each use at most 16 codes."""
    weights, length = _filters(layer), steps.shape[1]
    for block in reversed(BLOCK_SIZES):
        if np.array_equal(np.repeat(steps[:, ::block], block, 1)[:, :length], steps):
            codes = np.pad(np.rint(weights / np.where(steps > 0, steps, 1)), ((0, 0), (0, -length % block))).reshape(
                -1, block
            )
            fits = (np.maximum(codes.max(1), 0) - np.minimum(codes.min(1), 0)).max() <= HIGHEST_CODE
            return blocked_variable(layer.filter.name, weights, steps[:, ::block], block) if fits else None
    return None


def is_quantized(graph: Graph, name: str) -> bool:
    try:
        return _steps_of(graph, name) is not None
    except Unsupported:
        return True


def _steps_of(graph: Graph, name: str) -> tuple[np.ndarray, DType] | None:
    """The step of each element of a constant, and the type that holds its integers less their zero points."""
    if (node := graph.folded.get(name)) is None:
        return None
    shape = graph.shapes[name]
    if node.op_type == "DequantizeLinear":
        coding, block = read_coding(graph, node, takes_blocks=True), node.attributes.get("block_size")
        axis, dtype = node.attributes.get("axis", 1) % max(len(shape), 1), coding.dtype
        if block:
            steps = np.abs(coding.scales).take(np.arange(shape[axis]) // block, axis)
        else:
            steps = np.broadcast_to(np.abs(coding.scales).reshape(-1, *(1,) * (len(shape) - 1 - axis)), shape)
        # The array multiplies by plain integers, so a zero point that is off centre costs a wider type.
        bits = dtype.width + bool(np.any(coding.zero_points != (dtype.low + dtype.high + 1) // 2))
        bits = (narrow := _declared_bits(graph, node.inputs[0], coding.zero_points)) or bits
        usual = next((each for each in (int4, int8, int16) if each.width >= bits), DType(bits))
        return steps, DType(bits) if narrow and graph.keeps_widths and bits < int8.width else usual
    if node.op_type == "Mul" and (maker := graph.folded.get(node.inputs[0])) and maker.op_type == "DequantizeLinear":
        found = _steps_of(graph, node.inputs[0])
        return found and (found[0] * np.abs(graph.constants[node.inputs[1]]), found[1])
    if node.op_type not in ("Transpose", *_KEEPING_ORDER) or (found := _steps_of(graph, node.inputs[0])) is None:
        return None
    steps = found[0].transpose(node.attributes.get("perm")) if node.op_type == "Transpose" else found[0]
    return steps.reshape(shape), found[1]


def _declared_bits(graph: Graph, integers: str, zero_points: np.ndarray) -> int | None:
    """Where a Clip bounds them, or a Where picks their signs."""
    node = graph.folded.get(integers)
    node = graph.folded.get(node.inputs[0]) if node and node.op_type == "Cast" else node
    if node and node.op_type == "Where" and np.all(np.abs(graph.constants[integers] - zero_points) == 1):
        return _SIGNS.width
    if node and (bounds := clamp_bounds(graph, node)) and np.isfinite(bounds).all():
        return max(signed_bits(int(bounds[0] - zero_points.max()), int(bounds[1] - zero_points.min())), 2)
    return None


def _layer_of(view: View) -> conv2d:
    assert isinstance(view.source, Tensor)
    if isinstance(view.source, conv2d):  # spares a deep model a walk for each layer
        return view.source
    return [tensor for tensor in walk([view.source]) if isinstance(tensor, conv2d)][-1]


def _filters(layer: conv2d) -> np.ndarray:
    value = getattr(layer.filter, "value", None)
    assert value is not None
    return value.reshape(layer.filter_shape[0], -1).astype(np.float64)
