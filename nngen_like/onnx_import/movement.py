"""Converters for the operators that move elements."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..boundary import Shape
from ..operators import concat
from ..operators.tensor import Tensor
from .builder import Builder, View
from .graph import Node


def transpose_order(perm: Sequence[int] | None, shape: Shape) -> tuple[int, ...]:
    return tuple(reversed(range(len(shape))) if perm is None else perm)


def convert_transpose(node: Node, builder: Builder) -> View:
    view = builder.view(node.inputs[0])
    return builder.transposed(view, transpose_order(node.take("perm"), view.shape))


def convert_reshape(node: Node, builder: Builder) -> View:
    return builder.view(node.inputs[0]).reshaped(builder.graph.shapes[node.output])


def convert_concat(node: Node, builder: Builder) -> View:
    tensors, order = aligned_operands(node, builder)
    axis = order.index(node.take("axis") % len(order))
    return in_onnx_order(concat(tensors, axis, name=node.output), order, builder)


def aligned_operands(node: Node, builder: Builder) -> tuple[list[Tensor], tuple[int, ...]]:
    """The node's operands with their axes in one order, and that order: the one that the largest already has."""
    rank = max(len(builder.graph.shapes[node.output]), 1)
    views = [view.reshaped((1,) * (rank - len(view.shape)) + view.shape) for view in map(builder.view, node.inputs)]
    orders = (view.stored_order() for view in sorted(views, key=lambda view: -np.prod(view.shape)))
    order = next(filter(None, orders), tuple(range(rank)))
    return [builder.tensor(builder.transposed(view, order)) for view in views], order


def in_onnx_order(tensor: Tensor, order: Sequence[int], builder: Builder) -> View:
    """The value whose axes the tensor holds in the given order."""
    return builder.transposed(View.of(tensor), [order.index(axis) for axis in range(len(order))])
