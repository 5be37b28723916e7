"""QuantizeLinear and DequantizeLinear on values that depend on an input.

The hardware holds them as signed integers: an unsigned one is stored less half its range, which moves its zero point.
"""

from __future__ import annotations

import contextlib
import re
from dataclasses import dataclass, replace

import numpy as np

from nngen_like.core.bits import signed_bits, unsigned_bits
from nngen_like.core.boundary import Arrangement
from nngen_like.core.dtypes import DType, int8, int16
from nngen_like.core.grid import Grid
from nngen_like.onnx_import.read.nodes import Graph, Node, Unsupported
from nngen_like.operators.prequantized import regrid
from nngen_like.operators.tensor import Tensor

from .affine import affine_of, then, varying_input
from .builder import Builder, Finish, Rounding, View

_REAL_BOUNDS, _INTEGER_BOUNDS = "(real bounds)", "(integer bounds)"  # as attributes
_AFFINE, _TRUE_TYPE = "(gain and whole offset)", "(true type)"
FILES_VALUE = "(file's value)"
"""The attribute that names what the file calls the result of a QuantizeLinear that a pass has written."""
_UNBOUNDED = (-np.inf, np.inf)
_BUILD_FLOAT = "build the float model instead"

UNKEEPABLE = {
    "DynamicQuantizeLinear": "it chooses a scale at run time, and the hardware's are fixed. That is supported only "
    f"where integer products alone read the result; {_BUILD_FLOAT}",
    **dict.fromkeys(
        ("com.microsoft.MatMulNBits", "com.microsoft.MatMulBnb4", "com.microsoft.GatherBlockQuantized"),
        f"quantization in blocks cannot be kept; {_BUILD_FLOAT}, with --weight-type int4",
    ),
}
"""Why each of these operators is refused."""


@dataclass(frozen=True)
class Coding:
    """A QuantizeLinear's or DequantizeLinear's type, scales and zero points."""

    dtype: DType
    scales: np.ndarray
    zero_points: np.ndarray
    least_bits: int = int8.width

    @property
    def stored_type(self) -> DType:
        return DType(max(self.dtype.width, self.least_bits))

    @property
    def offset(self) -> int:
        """What is added to the file's integer to store it."""
        return min(self.stored_type.high - self.dtype.high, 0)

    @property
    def grid(self) -> Grid:
        return Grid(float(self.scales.flat[0]), int(self.zero_points.flat[0]) + self.offset)


def read_coding(graph: Graph, node: Node, takes_blocks: bool = False) -> Coding:
    kind = graph.types[node.output if node.op_type == "QuantizeLinear" else node.inputs[0]].name
    if not (parts := re.fullmatch(r"(u?)int(\d+)", kind)):
        raise Unsupported(f"the type {kind} cannot be kept, as the hardware computes on integers; {_BUILD_FLOAT}")
    if node.attributes.get("block_size") and not takes_blocks:
        raise Unsupported(f"quantization in blocks (block_size) is kept only for weights; {_BUILD_FLOAT}")
    if not all(name in graph.constants for name in node.inputs[1:] if name):
        raise Unsupported(UNKEEPABLE["DynamicQuantizeLinear"])
    scales = graph.constants[node.inputs[1]].astype(np.float64)
    zero_points = graph.constants[node.inputs[2]].astype(np.int64) if any(node.inputs[2:]) else np.zeros((), np.int64)
    return Coding(DType(int(parts[2]), not parts[1]), scales, zero_points)


def absorb_clamps(graph: Graph) -> None:
    """A Relu or Clip next to a QuantizeLinear only narrows its saturation, and mostly not even that."""
    producers = {node.output: node for node in graph.nodes}
    for node in [node for node in graph.nodes if node.op_type == "QuantizeLinear"]:
        if (clamp := graph.sole_reader(node.output)) and (bounds := clamp_bounds(graph, clamp)):
            node.attributes[_INTEGER_BOUNDS] = bounds
            graph.bypass(node, clamp)
            _declare_width(graph, node, bounds)
        clamp = producers.get(node.inputs[0])
        if clamp and graph.sole_reader(clamp.output) is node and (bounds := clamp_bounds(graph, clamp)):
            node.inputs, node.attributes[_REAL_BOUNDS] = [clamp.inputs[0], *node.inputs[1:]], bounds
            graph.nodes.remove(clamp)


def _declare_width(graph: Graph, node: Node, bounds: tuple[float, float]) -> None:
    """The integers between a Clip and its DequantizeLinears have the type of its bounds, if that holds their zero."""
    readers = graph.readers(node.output)
    if not graph.keeps_widths or node.output in graph.outputs or not np.isfinite(bounds).all():
        return
    if all(each.op_type == "DequantizeLinear" and graph.constants.keys() >= {*each.inputs[1:]} for each in readers):
        zeros = (graph.constants[x] for each in readers for x in each.inputs[2:])
        low, high = (int(pick([*bounds, *map(pick, map(np.ravel, zeros))])) for pick in (min, max))
        dtype = DType(signed_bits(low, high)) if low < 0 else DType(max(unsigned_bits(high), 1), False)
        for each in node, *readers:
            each.attributes[_TRUE_TYPE] = dtype


def absorb_affines(graph: Graph) -> None:
    """One gain and one offset of whole steps, on an input or on integers, only move the grid of a QuantizeLinear."""
    for node in [node for node in graph.nodes if node.op_type == "QuantizeLinear" and _TRUE_TYPE in node.attributes]:
        name, chain, affine = node.inputs[0], list[Node](), (1.0, 0.0)
        while (step := graph.producer(name)) and graph.sole_reader(name) and (own := affine_of(graph, step)):
            name, chain, affine = varying_input(graph, step), [*chain, step], then(own, affine)
        while step and step.op_type in ("Reshape", "Transpose"):
            step = graph.producer(step.inputs[0])
        steps = np.divide(affine[1], graph.constants.get(node.inputs[1], np.nan))
        is_plain = np.size(affine[0]) == steps.size == 1 and affine[0] > 0 and abs(steps - np.rint(steps)) < 1e-5
        is_first = step is None or step.op_type == "DequantizeLinear"
        if chain and is_plain and is_first and graph.shapes[name] == graph.shapes[node.output]:
            node.inputs = [name, *node.inputs[1:]]
            node.attributes[_AFFINE] = np.asarray(affine[0]).item(), round(steps.item())
            for each in chain:
                graph.nodes.remove(each)


def clamp_bounds(graph: Graph, node: Node) -> tuple[float, float] | None:
    if node.op_type not in ("Relu", "Clip") or not node.has_only():
        return None
    names = [*node.inputs[1:], "", ""]
    if any(name and (name not in graph.constants or graph.constants[name].size != 1) for name in names):
        return None
    low = graph.constants[names[0]].item() if names[0] else 0.0 if node.op_type == "Relu" else -np.inf
    return low, graph.constants[names[1]].item() if names[1] else np.inf


def convert_quantize(node: Node, builder: Builder) -> View:
    has_true_type, (gain, offset) = _TRUE_TYPE in node.attributes, node.take(_AFFINE, (1, 0))
    coding, view = _take_coding(node, builder.graph), builder.view(node.inputs[0])
    grid = Grid(coding.grid.scale / gain, coding.grid.zero_point + offset)
    keeps_ties = has_true_type or (builder.graph.keeps_widths and coding.dtype.width > int8.width)
    ends = np.rint(np.divide(node.take(_REAL_BOUNDS, _UNBOUNDED), coding.grid.scale)) + coding.zero_points.flat[0]
    ends = np.clip(ends, *node.take(_INTEGER_BOUNDS, _UNBOUNDED))
    low, high = (int(end) + coding.offset for end in np.clip(ends, coding.dtype.low, coding.dtype.high))
    to_source = view.to_source()

    name = node.take(FILES_VALUE, node.output)

    def quantized(tensor: Tensor, arrangement: Arrangement | None) -> Tensor:
        result = regrid(tensor, grid, Grid(1.0, coding.offset), low, high, coding.stored_type, keeps_ties=keeps_ties)
        builder.roundings.append(Rounding(name, result, (to_source, *filter(None, [arrangement]))))
        return result

    return _elementwise(node, builder, quantized)


def convert_dequantize(node: Node, builder: Builder) -> View:
    return _elementwise(node, builder, _dequantizer(_take_coding(node, builder.graph)))


def keep_constant_grids(builder: Builder) -> None:
    """A quantized constant that becomes an operand is stored as the file's own integers."""
    for name, node in builder.graph.folded.items():
        if node.op_type == "DequantizeLinear":
            with contextlib.suppress(Unsupported):  # any other coding gives reals, like those of a float model
                builder.deferred[name] = node.inputs[0], _dequantizer(_per_tensor_coding(builder.graph, node))


def _dequantizer(coding: Coding) -> Finish:
    dtype = coding.stored_type
    return lambda tensor, _: regrid(tensor, Grid(1.0, coding.offset), coding.grid, dtype.low, dtype.high, dtype)


def _elementwise(node: Node, builder: Builder, finish: Finish) -> View:
    view = builder.view(node.inputs[0])
    if isinstance(view.source, Tensor):
        return View(finish(view.source, None), view.layout)
    builder.deferred[node.output] = view.source, finish
    return View(node.output, view.layout)


def _take_coding(node: Node, graph: Graph) -> Coding:
    coding = _per_tensor_coding(graph, node)
    for attribute in "axis", "block_size", "saturate", "output_dtype", "precision":  # the types have honoured them
        node.take(attribute)
    dtype = node.take(_TRUE_TYPE)
    return replace(coding, dtype=dtype, least_bits=2) if dtype else coding


def _per_tensor_coding(graph: Graph, node: Node) -> Coding:
    coding = read_coding(graph, node)
    if np.ptp(coding.scales) or np.ptp(coding.zero_points):
        raise Unsupported(f"per-axis scales are kept for weights, but an activation must have one; {_BUILD_FLOAT}")
    if coding.dtype.width > int16.width:
        raise Unsupported(f"a quantized activation may have up to 16 bits, not {coding.dtype}; {_BUILD_FLOAT}")
    if not 0 < coding.grid.scale < np.inf:
        raise Unsupported(f"its scale is {coding.grid.scale}, and must be a positive number; quantize the model again")
    return coding
