"""Nodes that multiply a value by one constant and add another."""

from __future__ import annotations

from typing import Any

import numpy as np

from nngen_like.onnx_import.read.nodes import Graph, Node

_AFFINE = ("Add", "Sub", "Mul", "Div", "Neg", "BatchNormalization")
Affine = tuple[Any, Any]
"""A gain and an offset. Each is an array that broadcasts against the value, or a number that no weight decides."""


def affine_of(graph: Graph, node: Node) -> Affine | None:
    if node.op_type not in _AFFINE or node.output not in graph.shapes or graph.holds_integers(node.output):
        return None
    constants = [graph.constants[name].astype(np.float64) for name in node.inputs if name in graph.constants]
    if len(constants) != len(node.inputs) - 1:
        return None
    comes_first = node.inputs[0] not in graph.constants
    if node.op_type == "BatchNormalization" and comes_first:
        return _batch_normalization(node, len(graph.shapes[node.output]), *constants)
    if not node.has_only():
        return None
    if node.op_type == "Neg":
        return -1.0, 0.0
    return None if node.op_type == "BatchNormalization" else _arithmetic(node.op_type, constants[0], comes_first)


def positive_gain(graph: Graph, node: Node) -> float | None:
    """The factor of a node that only multiplies its operand by one number above 0."""
    if node.op_type not in ("Mul", "Div") or not (affine := affine_of(graph, node)) or affine[0].size != 1:
        return None
    keeps_shape = graph.shapes[node.output] == graph.shapes[varying_input(graph, node)]
    return affine[0].item() if keeps_shape and 0 < affine[0].item() < np.inf else None


def varying_input(graph: Graph, node: Node) -> str:
    return next(name for name in node.inputs if name not in graph.constants)


def then(first: Affine, second: Affine) -> Affine:
    (gain, offset), (later_gain, later_offset) = first, second
    has_offset = isinstance(offset, np.ndarray) or offset != 0
    return gain * later_gain, offset * later_gain + later_offset if has_offset else later_offset


def _batch_normalization(node: Node, rank: int, *constants: np.ndarray) -> Affine | None:
    # Momentum matters only in training.
    if not node.has_only("epsilon", "momentum", "training_mode") or node.attributes.get("training_mode"):
        return None
    scale, bias, mean, variance = (value.reshape(-1, *(1,) * (rank - 2)) for value in constants)
    with np.errstate(all="ignore"):  # the converter refuses what is not finite
        gain = scale / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
        return gain, bias - mean * gain


def _arithmetic(op_type: str, value: np.ndarray, comes_first: bool) -> Affine | None:
    value = np.atleast_1d(value)
    if op_type == "Div":
        return (1 / value, 0.0) if comes_first and value.all() else None
    return {"Add": (1.0, value), "Sub": (1.0, -value) if comes_first else (-1.0, value), "Mul": (value, 0.0)}[op_type]
