"""Fold batch normalization, and arithmetic with a constant for each channel, into the linear operator before it."""

from __future__ import annotations

from typing import Any

import numpy as np

from .graph import LINEAR, Graph, Node

Affine = tuple[Any, Any]
"""A gain and an offset: each a number, or one for each channel."""


def fold_affine(graph: Graph) -> None:
    for node in [node for node in graph.nodes if node.op_type in LINEAR and node.output in graph.shapes]:
        while (follower := graph.sole_reader(node.output)) and (affine := _as_affine(graph, node, follower)):
            gain, offset = affine
            node.gain, node.offset = node.gain * gain, node.offset * gain + offset
            graph.bypass(node, follower)


def _as_affine(graph: Graph, linear: Node, follower: Node) -> Affine | None:
    shape = graph.shapes[linear.output]
    axis = 1 if linear.op_type == "Conv" else len(shape) - 1
    others = [graph.constants.get(name) for name in follower.inputs if name != linear.output]
    constants = [value.astype(np.float64) for value in others if value is not None]
    if len(constants) != len(follower.inputs) - 1 or graph.shapes.get(follower.output) != shape:
        return None
    comes_first = follower.inputs[0] == linear.output
    if follower.op_type == "BatchNormalization" and comes_first and axis == 1:
        return _batch_normalization(follower, *constants)
    if follower.op_type in ("Add", "Sub", "Mul", "Div") and follower.has_only():
        value = constants[0].reshape((1,) * (len(shape) - constants[0].ndim) + constants[0].shape)
        if shape and value.size == value.shape[axis]:
            return _arithmetic(follower.op_type, value.reshape(-1), comes_first)
    return None


def _batch_normalization(node: Node, *constants: np.ndarray) -> Affine | None:
    # Momentum matters only in training.
    if not node.has_only("epsilon", "momentum", "training_mode") or node.attributes.get("training_mode"):
        return None
    scale, bias, mean, variance = constants
    gain = scale / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
    return gain, bias - mean * gain


def _arithmetic(op_type: str, value: np.ndarray, comes_first: bool) -> Affine | None:
    if op_type == "Div":
        return (1 / value, 0.0) if comes_first and value.all() else None
    return {"Add": (1.0, value), "Sub": (1.0, -value) if comes_first else (-1.0, value), "Mul": (value, 0.0)}[op_type]
