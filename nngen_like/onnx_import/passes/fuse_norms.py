"""Make one node of each layer, RMS or L2 norm that an exporter has spelled out, and fold its weight and bias in."""

from __future__ import annotations

import functools
import math

import numpy as np

from nngen_like.onnx_import.convert.affine import affine_of, then
from nngen_like.onnx_import.read.nodes import HYPOT, NORM, Graph, Node

from .drop_unused import drop_unused
from .writer import Writer

_TINY_LENGTH = 1.01e-6


def fuse_norms(graph: Graph) -> None:
    for node in graph.nodes:
        if node.op_type == "Add" and node.output in graph.shapes:
            _centre_first(graph, node)
    for node in graph.nodes:
        if node.op_type not in ("Mul", "Div") or node.output not in graph.shapes or graph.holds_integers(node.output):
            continue
        is_product = node.op_type == "Mul"
        for x, factor in (node.inputs, node.inputs[::-1]) if is_product else (node.inputs,):
            if node.has_only() and _fuse(graph, node, x, factor, -0.5 if is_product else 0.5):
                _fold_followers(graph, node)
                break
    drop_unused(graph)


def _centre_first(graph: Graph, node: Node) -> None:
    """TensorFlow writes (x - mean) * factor + bias as x * factor + (bias - mean * factor)."""
    for left, right in node.inputs, node.inputs[::-1]:
        product, rest = _made_by(graph, left, "Mul"), _made_by(graph, right, "Sub")
        shift = rest and _made_by(graph, rest.inputs[1], "Mul")
        if not (product and rest and shift and len(common := set(product.inputs) & set(shift.inputs)) == 1):
            continue
        x, mean = (next((name for name in each.inputs if name not in common), "") for each in (product, shift))
        if (_as_mean(graph, mean) or ("",))[0] == x != "":
            write, factor = Writer(graph, node, node.output, node), common.pop()
            weighted = _made_by(graph, factor, "Mul")
            factors = sorted(weighted.inputs, key=graph.constants.__contains__) if weighted else [factor]
            scaled = functools.reduce(lambda a, b: write("Mul", a, b), factors, write("Sub", x, mean))
            node.inputs = [scaled, rest.inputs[0]]
            return


def _fuse(graph: Graph, node: Node, x: str, factor: str, wanted: float) -> bool:
    factor, floor = _under_floor(graph, factor, _TINY_LENGTH) if wanted > 0 else (factor, 0.0)
    variance, power = _as_power(graph, factor)
    variance, epsilon = _under_floor(graph, variance, _TINY_LENGTH**2)
    if total := _made_by(graph, variance, "Add"):
        for value, other in total.inputs, total.inputs[::-1]:
            if (number := _number(graph, other)) is not None:
                variance, epsilon = value, number
    variance = _under_floor(graph, variance, 0)[0]
    variance, less_mean_of = _less_squared_mean(graph, variance)
    if power != wanted or not 0 <= epsilon < math.inf or not (mean := _as_mean(graph, variance)):
        return False
    (base, power), axes = _as_power(graph, mean[0]), mean[1]
    source = _uncentred(graph, x, axes)
    is_same = base == x or (source is not None and source == _uncentred(graph, base, axes))
    if less_mean_of:  # the variance as mean(a * a) - mean(a) ** 2, where a may be centred already
        is_same = source is not None and less_mean_of == (base, axes) and (is_same or base == source)
        is_same &= not _made_by_sum(graph, variance)
    if power != 2 or not is_same or graph.shapes[x] != graph.shapes[node.output]:
        return False
    node.op_type, node.inputs = NORM, [source or x]
    count = math.prod(graph.shapes[x][axis] for axis in axes) if _made_by_sum(graph, variance) else 1
    node.attributes = {"axes": axes, "epsilon": max(epsilon, floor**2) / count, "is_centred": source is not None}
    node.gain = count**-0.5
    return True


def fuse_lengths(graph: Graph) -> None:
    """Sqrt(a * a + b * b)"""
    for node in (node for node in graph.nodes if node.output in graph.shapes and not graph.holds_integers(node.output)):
        total, power = _as_power(graph, node.output)
        if power == 0.5 and (add := _made_by(graph, total, "Add")):
            bases, powers = zip(*(_as_power(graph, name) for name in add.inputs), strict=True)
            if powers == (2, 2) and graph.constants.keys().isdisjoint(bases):
                node.op_type, node.inputs, node.attributes = HYPOT, list(bases), {}
    drop_unused(graph)


def _less_squared_mean(graph: Graph, name: str) -> tuple[str, tuple[str, list[int]] | None]:
    """Of a - mean(b) ** 2: a, and b with the axes."""
    if node := _made_by(graph, name, "Sub"):
        base, power = _as_power(graph, node.inputs[1])
        if power == 2 and not _made_by_sum(graph, base) and (mean := _as_mean(graph, base)):
            return node.inputs[0], mean
    return name, None


def _made_by_sum(graph: Graph, name: str) -> bool:
    node = graph.producer(name)
    return node is not None and node.op_type == "ReduceSum"


def _under_floor(graph: Graph, name: str, most: float) -> tuple[str, float]:
    """The operand of a tiny lower bound, and that bound. It only keeps zeros from dividing, as an epsilon does."""
    node = _made_by(graph, name, "Clip", "Max")
    floor = _number(graph, node.inputs[1]) if node and len(list(filter(None, node.inputs))) == 2 else None
    return (node.inputs[0], floor) if node and floor is not None and 0 <= floor <= most else (name, 0.0)


def _made_by(graph: Graph, name: str, *op_types: str) -> Node | None:
    node = graph.producer(name)
    return node if node and node.op_type in op_types and node.has_only() else None


def _number(graph: Graph, name: str) -> float | None:
    value = graph.constants.get(name)
    return float(value.item()) if value is not None and value.size == 1 else None


def _as_power(graph: Graph, name: str) -> tuple[str, float]:
    """The value as a power of another. It does not look behind a square, which loses the sign."""
    node = _made_by(graph, name, "Sqrt", "Reciprocal", "Pow", "Div", "Mul")
    if node is None:
        return name, 1.0
    first, last = node.inputs[0], node.inputs[-1]
    base, power = {
        "Sqrt": (first, 0.5),
        "Reciprocal": (first, -1.0),
        "Pow": (first, _number(graph, last)),
        "Div": (last, -1.0 if _number(graph, first) == 1 else None),
        "Mul": (first, 2.0 if first == last else None),
    }[node.op_type]
    if power == -1:
        base, inner = _as_power(graph, base)
        return base, -inner
    return (name, 1.0) if power is None else (base, power)


def _as_mean(graph: Graph, name: str) -> tuple[str, list[int]] | None:
    """The operand and the axes of a mean or a sum that keeps them."""
    node = graph.producer(name)
    if (
        not node
        or node.op_type not in ("ReduceMean", "ReduceSum")
        or not node.has_only("axes", "keepdims", "noop_with_empty_axes")
    ):
        return None
    axes = graph.constants.get(node.inputs[1], []) if node.optional(1) else node.attributes.get("axes", [])
    if not len(axes) or not node.attributes.get("keepdims", 1):
        return None
    return node.inputs[0], sorted({int(axis) % len(graph.shapes[name]) for axis in axes})


def _uncentred(graph: Graph, name: str, axes: list[int]) -> str | None:
    """The x of x - mean(x)."""
    node = _made_by(graph, name, "Sub")
    if node and _made_by_sum(graph, node.inputs[1]):
        return None
    return node.inputs[0] if node and _as_mean(graph, node.inputs[1]) == (node.inputs[0], axes) else None


def _fold_followers(graph: Graph, node: Node) -> None:
    shape = graph.shapes[node.output]
    row = tuple(size if axis in node.attributes["axes"] else 1 for axis, size in enumerate(shape))
    while (follower := graph.sole_reader(node.output)) and (affine := affine_of(graph, follower)):
        if np.broadcast_shapes(row, *map(np.shape, affine)) != row:
            return
        node.gain, node.offset = then((node.gain, node.offset), affine)
        graph.bypass(node, follower)
