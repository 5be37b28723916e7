"""Converters for pooling."""

from __future__ import annotations

from ..operators import avg_pool, max_pool
from .builder import Builder, View
from .graph import Node, Unsupported
from .windows import Sliding, image_operand, image_result, take_sliding


def convert_max_pool(node: Node, builder: Builder) -> View:
    image, window = image_operand(node, builder), _take_window(node, builder)
    node.take("storage_order")  # it orders the indices, an output that is refused
    return image_result(max_pool(image, window.size, window.strides, window.padding, name=node.output), node, builder)


def convert_average_pool(node: Node, builder: Builder) -> View:
    image, window = image_operand(node, builder), _take_window(node, builder)
    if window.overhangs:
        raise Unsupported("ceil_mode=1 is not supported where the last window overhangs the image")
    if not node.take("count_include_pad", 0) and any(window.padding):
        raise Unsupported("count_include_pad=0 is not supported with padding, only count_include_pad=1")
    return image_result(avg_pool(image, window.size, window.strides, window.padding, name=node.output), node, builder)


def convert_global_pool(node: Node, builder: Builder) -> View:
    image = image_operand(node, builder)
    pool, whole = max_pool if node.op_type == "GlobalMaxPool" else avg_pool, (1, *image.shape[1:3], 1)
    return image_result(pool(image, whole, whole, "VALID", name=node.output), node, builder)


def _take_window(node: Node, builder: Builder) -> Sliding:
    image = builder.graph.shapes[node.inputs[0]][2:]
    window = take_sliding(node, image, node.take("kernel_shape"), bool(node.take("ceil_mode", 0)))
    if max(window.padding[:2]) >= window.size[1] or max(window.padding[2:]) >= window.size[2]:
        raise Unsupported("its pads must be smaller than its kernel_shape")
    return window
