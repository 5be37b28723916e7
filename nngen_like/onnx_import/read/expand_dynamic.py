"""Rewrite products of integers as float ones with quantized weights.

The hardware's scales are fixed, so a DynamicQuantizeLinear passes its floats on with a scale of 1. They are calibrated
like those of any float model, and the weights keep their integers.
"""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from .contrib_attention import projected_attention
from .expansion import CONTRIB, Expansion, Formulas, Results

_PRODUCTS = {"MatMulInteger", "ConvInteger", "MatMulIntegerToFloat", "QAttention"}


def _is_dynamic(f: Expansion, name: str) -> bool:
    return f.context.is_made_by(name, "DynamicQuantizeLinear") and f.context.readers.get(name, set()) <= _PRODUCTS


def _pass_on(f: Expansion) -> Results | None:
    if not _is_dynamic(f, f.node.output[0]):
        return None
    return {0: f.inputs[0], 1: f.of("Identity", np.float32(1)), 2: f.of("Identity", np.uint8(0))}


def _reals(f: Expansion, x: str, scale: str, zero_point: str, axis: int) -> str:
    if _is_dynamic(f, x):
        return x
    if not scale:
        scale = f.of("Expand", np.float32(1), f.of("Shape", zero_point) if zero_point else np.zeros(0, np.int64))
    return f.of("DequantizeLinear", x, scale, zero_point, axis=axis)


def _integer_product(f: Expansion) -> Results:
    x, weights, x_zero, weight_zero = f.inputs[:4]
    is_conv, own, f.attributes = f.node.op_type == "ConvInteger", f.attributes, {}
    is_cast = f.context.readers.get(f.node.output[0]) == {"Cast"}
    if _is_dynamic(f, x) and not is_cast:
        raise f.refusal("integer arithmetic on sums whose scale is chosen at run time", "build the float model")
    operands = _reals(f, x, "", x_zero, -2), _reals(f, weights, "", weight_zero, 0 if is_conv else -1)
    result = f.of("Conv" if is_conv else "MatMul", *operands, **own)
    f.nodes[-1].name = f.node.name
    return {0: result if is_cast else f.of("Cast", result, to=TensorProto.INT32)}


def _float_product(f: Expansion) -> Results:
    a, b, a_scale, b_scale, a_zero, b_zero = f.inputs[:6]
    return {0: f.plus(f.of("MatMul", _reals(f, a, a_scale, a_zero, -2), _reals(f, b, b_scale, b_zero, -1)), 6)}


def _dynamic_product(f: Expansion) -> Results:
    a, b, scale, zero_point = f.inputs[:4]
    return {0: f.plus(f.of("MatMul", a, _reals(f, b, scale, zero_point, -1)), 4)}


def _attention(f: Expansion) -> Results:
    x, weights, _, x_scale, weight_scale, mask, x_zero, weight_zero, past = f.inputs[:9]
    if past:
        raise f.refusal("its input past", "export the model with no cache")
    f.inputs[0] = f.like = _reals(f, x, x_scale, x_zero, -2)
    return projected_attention(f, _reals(f, weights, weight_scale, weight_zero, -1), mask, "")


def _four_bit_product(f: Expansion) -> Results:
    """Each byte holds two codes, the earlier in its lower half."""
    x, packed, scales, zero_points, groups = f.inputs[:5]
    terms, filters, block, bits = (f.attributes.pop(name, 4) for name in ("K", "N", "block_size", "bits"))
    f.attributes.pop("accuracy_level", None)  # it only allows ONNX Runtime to be less exact
    if bits != 4 or groups or f.attributes.pop("weight_prepacked", 0):
        raise f.refusal("any other form than 4 bits in their own order", "quantize it so, or build the float model")

    def codes(pairs: str, count: int) -> str:
        pairs = f.of("Reshape", pairs, [filters, -1, 1])
        halves = f.of("BitwiseAnd", pairs, np.uint8(15)), f.of("BitShift", pairs, np.uint8(4), direction="RIGHT")
        return f.of("Slice", f.of("Reshape", f.of("Concat", *halves, axis=2), [filters, -1]), [0], [count], [1])

    blocks = -(-terms // block)
    zeros = codes(zero_points, blocks) if zero_points else np.full((filters, blocks), 8, np.uint8)
    steps = f.of("Reshape", scales, [filters, blocks])
    weights = f.of("DequantizeLinear", codes(packed, terms), steps, zeros, axis=1, block_size=block)
    return {0: f.plus(f.of("MatMul", x, f.of("Transpose", weights, perm=[1, 0])), 5)}


DYNAMIC_FORMULAS: Formulas = {
    ("", "DynamicQuantizeLinear"): _pass_on,
    ("", "MatMulInteger"): _integer_product,
    ("", "ConvInteger"): _integer_product,
    (CONTRIB, "MatMulIntegerToFloat"): _float_product,
    (CONTRIB, "DynamicQuantizeMatMul"): _dynamic_product,
    (CONTRIB, "QAttention"): _attention,
    (CONTRIB, "MatMulNBits"): _four_bit_product,
}
