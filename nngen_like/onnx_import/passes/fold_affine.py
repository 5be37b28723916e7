"""Fold batch normalization, and arithmetic with a constant for each channel, into the linear operator before it."""

from __future__ import annotations

from typing import Any

import numpy as np

from nngen_like.onnx_import.convert.affine import affine_of, then
from nngen_like.onnx_import.convert.movement import transpose_order
from nngen_like.onnx_import.read.nodes import LINEAR, Graph, Node


def fold_affine(graph: Graph) -> None:
    for node in [node for node in graph.nodes if node.op_type in LINEAR and graph.shapes.get(node.output)]:
        shape = graph.shapes[node.output]
        axis = channel_axis(graph, node)
        if axis is None:
            continue
        # The channel of each element, which is followed through the transposes that exporters put in between.
        channels = np.broadcast_to(np.arange(shape[axis]).reshape(-1, *(1,) * (len(shape) - 1 - axis)), shape)
        last = node
        while (follower := graph.sole_reader(last.output)) and follower.output in graph.shapes:
            result = graph.shapes[follower.output]
            if follower.op_type == "Reshape":
                last, channels = follower, channels.reshape(result)
            elif follower.op_type == "Transpose":
                last, channels = follower, channels.transpose(transpose_order(follower.attributes.get("perm"), result))
            elif result == channels.shape and (affine := affine_of(graph, follower)):
                gain, offset = (_for_each_channel(each, channels, shape[axis]) for each in affine)
                if gain is None or offset is None:
                    break
                node.gain, node.offset = then((node.gain, node.offset), (gain, offset))
                graph.bypass(last, follower)
            else:
                break


def channel_axis(graph: Graph, node: Node) -> int | None:
    """The axis of the result along which the node's weights differ."""
    if node.op_type in ("Conv", "ConvTranspose"):
        return 1
    rank, (first, second) = len(graph.shapes[node.output]), (graph.shapes[name] for name in node.inputs[:2])
    if node.inputs[1] in graph.constants:
        return rank - 1 if len(second) > 1 else None
    return rank - min(len(second), 2) if len(first) > 1 else None


def _for_each_channel(value: Any, channels: np.ndarray, count: int) -> Any:
    """None if the value can differ within a channel."""
    if np.size(value) == 1:
        return np.reshape(value, ())
    places = np.broadcast_to(np.arange(value.size).reshape(value.shape), channels.shape)
    chosen = np.zeros(count, int)
    chosen[channels] = places
    return value.reshape(-1)[chosen] if (chosen[channels] == places).all() else None
