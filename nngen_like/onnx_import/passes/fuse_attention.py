"""Make one node of each MatMul, Softmax and MatMul that amount to attention."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from nngen_like.core.boundary import Shape
from nngen_like.onnx_import.convert.affine import positive_gain, varying_input
from nngen_like.onnx_import.convert.masks import MASK
from nngen_like.onnx_import.read.nodes import ATTENTION, PRODUCT, Graph, Node

from .drop_unused import drop_unused
from .writer import Writer


class _Addend(NamedTuple):
    """What is added to the scores where they have this shape, and the gain from there on."""

    name: str
    gain: float
    shape: Shape


def fuse_attention(graph: Graph) -> None:
    for node in graph.nodes:
        weights = (graph.shapes[name] for name in node.inputs if name in graph.constants)
        if node.op_type == "MatMul" and all(math.prod(shape[:-2]) > 1 for shape in weights):
            node.op_type = PRODUCT
    for node in [node for node in graph.nodes if node.op_type == "Softmax" and node.output in graph.shapes]:
        _drop_guard(graph, node)
        _fuse(graph, node)
    drop_unused(graph)


def _drop_guard(graph: Graph, softmax: Node) -> None:
    """PyTorch's Where(IsNaN(p), 0, p) is for a query that sees no key, to which the hardware gives 0 anyway."""
    for test in graph.readers(softmax.output):
        guard = graph.sole_reader(test.output) if test.op_type == "IsNaN" else None
        if guard and guard.op_type == "Where" and guard.inputs[::2] == [test.output, softmax.output]:
            fill = graph.constants.get(guard.inputs[1])
            if fill is not None and not fill.any() and graph.shapes.get(guard.output) == graph.shapes[softmax.output]:
                guard.op_type, guard.inputs = "Reshape", [softmax.output]
                graph.nodes.remove(test)


def _fuse(graph: Graph, softmax: Node) -> None:
    shape, mask = graph.shapes[softmax.output], softmax.attributes.get(MASK)
    if not softmax.has_only("axis", MASK) or softmax.attributes.get("axis", -1) not in (-1, len(shape) - 1):
        return
    first, way, scale, addends = _scores_source(graph, softmax, softmax.inputs[0])
    last = softmax
    while (second := graph.sole_reader(last.output)) and second.op_type == "Reshape":
        last = second
    if not (first and second and _is_product(graph, first) and _is_product(graph, second)):
        return
    (q, k), (weights, v) = first.inputs, second.inputs
    scores = graph.shapes[first.output]
    if weights != last.output or v == weights or graph.shapes[weights][-2:] != scores[-2:] or shape[-1] != scores[-1]:
        return
    groups = _group(graph.shapes[q], graph.shapes[k]), _group(graph.shapes[weights], graph.shapes[v])
    if groups[0] is None or groups[0] != groups[1]:
        return
    if mask and (mask.frame[2:] != scores[-2:] or mask.frame[1] % groups[0]):
        return

    is_plain = len(scores) == 4 and groups[0] == 1 and (not mask or mask.frame == scores)
    bias = _total_bias(Writer(graph, second, second.output, softmax), addends, scores, is_plain) if addends else ""
    second.op_type, second.inputs = ATTENTION, [q, k, v, bias, *softmax.inputs[1:]]
    for node in first, *way:
        graph.nodes.remove(node)
    for index in 0, 1:
        steps, gain = _way_back(graph, second, second.inputs[index], ("Reshape", "Transpose"))
        scale *= gain
        for node in steps[1:]:
            if node.op_type != "Transpose":
                node.op_type, node.inputs = "Reshape", [varying_input(graph, node)]
    _drop_repeats(graph, second, mask.frame[1] // groups[0] if mask else None)
    second.attributes = {"scale": scale, MASK: mask}


def _scores_source(graph: Graph, reader: Node, name: str) -> tuple[Node | None, list[Node], float, list[_Addend]]:
    """The node that gives the scores, the way back to it, the gain on that way, and what is added on it."""
    way, gain = _way_back(graph, reader, name, ("Reshape",))
    source = _private_source(graph, way[-1], varying_input(graph, way[-1]) if len(way) > 1 else name)
    if source and source.op_type == "Add" and source.has_only():
        shape = graph.shapes[source.output]
        for scores, bias in source.inputs, source.inputs[::-1]:
            first, rest, more, addends = _scores_source(graph, source, scores)
            if first and first.op_type == PRODUCT and graph.shapes[scores] == shape:
                earlier = [each._replace(gain=each.gain * gain) for each in addends]
                return first, way + rest, gain * more, [_Addend(bias, gain, shape), *earlier]
    return source, way, gain, []


def _total_bias(write: Writer, addends: list[_Addend], scores: Shape, is_plain: bool) -> str:
    """With the scores' axes. Unless those are plainly (batch, heads, ...), its leading ones are all whole or all 1."""
    terms = []
    for name, gain, shape in addends:
        if shape != scores:
            name = write.reshape(write("Expand", name, np.array(shape)), scores)
        terms.append(name if gain == 1 else write("Mul", name, write.like(name, gain)))
    total = functools.reduce(lambda a, b: write("Add", a, b), terms)
    own = (1,) * (len(scores) - len(write.graph.shapes[total])) + write.graph.shapes[total]
    leading = own[:-2] if is_plain or math.prod(own[:-2]) == 1 else scores[:-2]
    wanted = (*leading, own[-2], scores[-1])
    return write.reshape(total, own) if wanted == own else write("Expand", total, np.array(wanted))


def _private_source(graph: Graph, reader: Node, name: str) -> Node | None:
    """The node that gives an operand, if it is needed nowhere else."""
    is_private = graph.sole_reader(name) is reader and reader.inputs.count(name) == 1
    return graph.producer(name) if is_private else None


def _way_back(graph: Graph, reader: Node, name: str, moves: tuple[str, ...]) -> tuple[list[Node], float]:
    """The reader and the nodes before an operand that only move it or scale it, and their gain."""
    way, gain = [reader], 1.0
    while node := _private_source(graph, way[-1], name):
        if not (factor := 1.0 if node.op_type in moves else positive_gain(graph, node)):
            break
        way.append(node)
        gain, name = gain * factor, varying_input(graph, node)
    return way, gain


def _is_product(graph: Graph, node: Node) -> bool:
    is_known = node.op_type == PRODUCT and node.has_only() and node.output in graph.shapes
    return is_known and not graph.holds_integers(node.output) and all(len(graph.shapes[x]) > 1 for x in node.inputs)


def _group(left: Shape, right: Shape) -> int | None:
    """How many of the left's matrices in a row meet each of the right's. None where they broadcast in another way."""
    rank = max(len(left), len(right))
    ours, theirs = ((1,) * (rank - len(shape)) + shape[:-2] for shape in (left, right))
    shared = next((axis for axis in range(rank - 2) if ours[axis] != theirs[axis]), rank - 2)
    return math.prod(ours[shared:]) if math.prod(theirs[shared:]) == 1 else None


def _drop_repeats(graph: Graph, attention: Node, heads: int | None) -> None:
    """Grouped heads are exported as an Expand of k and of v, which attention does not need."""
    found = [_repeat(graph, attention, name) for name in attention.inputs[1:3]]
    if found[0] is None or found[1] is None or found[0][1] != found[1][1] or (heads or 0) % found[0][1]:
        return
    for way, count in filter(None, found):
        way[-1].op_type, way[-1].inputs = "Reshape", way[-1].inputs[:1]
        for node in way:
            *batch, rows, columns = graph.shapes[node.output]
            graph.shapes[node.output] = math.prod(batch) // count, rows, columns
            if node.op_type == "Transpose":
                node.attributes["perm"] = [0, 2, 1]


def _repeat(graph: Graph, reader: Node, name: str) -> tuple[list[Node], int] | None:
    """The nodes from an operand back to an Expand that repeats each of its matrices, and how many times."""
    way: list[Node] = []
    while node := _private_source(graph, reader, name):
        way.append(node)
        before, after = graph.shapes[node.inputs[0]], graph.shapes[name]
        rank = len(after)
        if node.op_type == "Transpose":
            if node.attributes.get("perm") != [*range(rank - 2), rank - 1, rank - 2]:
                return None
        elif before[-2:] != after[-2:] or node.op_type not in ("Reshape", "Expand"):
            return None
        elif node.op_type == "Expand":
            return (way, count) if (count := _group(after, before)) else None
        reader, name = node, node.inputs[0]
    return None
