"""Sizes beyond which a model is refused before it can exhaust memory. docs/command.md states them."""

from __future__ import annotations

import math

from nngen_like.core.boundary import Shape
from nngen_like.core.errors import InputError

from .nodes import Graph

MOST_FILE_BYTES, MOST_BYTES_COPIED = 1 << 34, 1 << 30
MOST_PROTO_BYTES = 1 << 31  # protobuf's own limit, for the .onnx file itself
MOST_WEIGHT_ELEMENTS = 1 << 29
MOST_VALUE_ELEMENTS = 1 << 25


def check_size(what: str, shape: Shape, limit: int) -> None:
    if math.prod(shape) > limit:
        raise InputError(
            f"{what} has the shape {shape}, which is over the limit of {limit:,} elements; "
            "use a smaller model, or give a smaller batch or input with --shape"
        )


def check_value_sizes(graph: Graph) -> None:
    for name, shape in graph.shapes.items():
        check_size(repr(name), shape, MOST_WEIGHT_ELEMENTS if name in graph.constants else MOST_VALUE_ELEMENTS)
