"""QONNX's operators, as QuantizeLinear, Clip and DequantizeLinear, which keep a file's integers and their widths."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper

from .expansion import Expansion, Formulas, Results, nodes_in

QONNX, CHANNELS_LAST = "qonnx.custom_op.general", "qonnx.custom_op.channels_last"
_OLDER_DOMAINS = {
    "onnx.brevitas": QONNX,
    "finn.custom_op.general": QONNX,
    "finn.custom_op.channels_last": CHANNELS_LAST,
}
_WAY_OUT = "quantize the model in another way"
_HAIR = 2.0**-13  # of a step
# What makes rounding to the nearest do the same, for values that are not negative. The first four do for all.
_NUDGES = {"ROUND": 0, "HALF_EVEN": 0, "FLOOR": _HAIR - 0.5, "CEIL": 0.5 - _HAIR}
_NUDGES_BY_SIGN = {"DOWN": _HAIR - 0.5, "UP": 0.5 - _HAIR, "HALF_UP": _HAIR, "HALF_DOWN": -_HAIR}
_INTEGERS = np.int8, np.uint8, np.int16, np.uint16


class _Rounding(NamedTuple):
    """(mode(clip(x / scale + zero_point, low, high)) - result_zero_point) * result_scale"""

    scale: np.ndarray
    zero_point: np.ndarray
    low: int
    high: int
    mode: str
    result_scale: np.ndarray
    result_zero_point: np.ndarray


def declare_qonnx(model: onnx.ModelProto) -> bool:
    """Whether the model has any of its operators. Older files name other domains, and do not import them."""
    nodes = nodes_in(model.graph)
    for node in nodes:
        node.domain = _OLDER_DOMAINS.get(node.domain, node.domain)
    used = {node.domain for node in nodes if (node.domain, node.op_type) in QONNX_FORMULAS}
    model.opset_import.extend(helper.make_opsetid(each, 1) for each in used - {x.domain for x in model.opset_import})
    return bool(used)


def _constant(f: Expansion, index: int, role: str) -> np.ndarray:
    if (value := f.context.constant(f.inputs[index])) is None:
        raise f.refusal(f"a {role} that is computed", "fold the model's constants first, as qonnx-cleanup does")
    return value.astype(np.float32)


def _bits(f: Expansion, index: int) -> int:
    bits = _constant(f, index, "bit width")
    if bits.size != 1 or bits % 1 or not 1 <= bits <= 32:
        raise f.refusal(f"the bit width {bits.tolist()}", "give one whole number from 1 to 32")
    return int(bits.item())


def _ends(f: Expansion, bits: int) -> tuple[int, int]:
    is_signed, narrow = f.attributes.pop("signed", 1), f.attributes.pop("narrow", 0)
    return (narrow - (1 << bits - 1), (1 << bits - 1) - 1) if is_signed else (0, (1 << bits) - 1 - narrow)


def _mode(f: Expansion, usual: bytes) -> str:
    if (
        mode := f.attributes.pop("rounding_mode", usual).decode(errors="replace").upper()
    ) not in _NUDGES | _NUDGES_BY_SIGN:
        raise f.refusal(f"the rounding mode {mode!r}", _WAY_OUT)
    return mode


def _of_weights(f: Expansion, x: str, how: _Rounding) -> str:
    steps = f.of("Add", f.of("Div", x, how.scale), how.zero_point)
    rounded = {
        **dict.fromkeys(("ROUND", "HALF_EVEN"), lambda x: f.of("Round", x)),
        **dict.fromkeys(("FLOOR", "DOWN"), lambda x: f.of("Floor", x)),
        **dict.fromkeys(("CEIL", "UP"), lambda x: f.of("Ceil", x)),
        "HALF_UP": lambda x: f.of("Floor", f.of("Add", x, np.float32(0.5))),
        "HALF_DOWN": lambda x: f.of("Ceil", f.of("Sub", x, np.float32(0.5))),
    }[how.mode]
    by_sign = how.mode in _NUDGES_BY_SIGN
    whole = f.of("Mul", f.of("Sign", steps), rounded(f.of("Abs", steps))) if by_sign else rounded(steps)
    centred = f.of("Sub", f.of("Clip", whole, np.float32(how.low), np.float32(how.high)), how.result_zero_point)
    ends = how.low - how.result_zero_point.max(), min(how.high - how.result_zero_point.min(), 2**31 - 128)  # a float32
    return _stepped(f, f.of("Clip", centred, *map(np.float32, ends)), how.result_scale)


def _stepped(f: Expansion, whole: str, scale: Any) -> str:
    return f.of("Mul", f.of("DequantizeLinear", f.of("Cast", whole, to=TensorProto.INT32), np.float32(1)), scale)


def _of_activation(f: Expansion, x: str, how: _Rounding) -> str:
    if any(np.ptp(each) for each in (how.scale, how.zero_point, how.result_scale)):
        raise f.refusal("an activation with a scale for each channel", _WAY_OUT)
    if how.mode in _NUDGES_BY_SIGN and how.low < 0:
        raise f.refusal(f"the rounding mode {how.mode} on a signed activation", _WAY_OUT)
    scale, zero_point = how.scale.flat[0], how.result_zero_point.flat[0]
    holding = (each for each in _INTEGERS if np.iinfo(each).min <= min(how.low, zero_point))
    kind = next((each for each in holding if max(how.high, zero_point) <= np.iinfo(each).max), None)
    if kind is None:
        raise f.refusal("an activation of over 16 bits", _WAY_OUT)
    # Unlike QuantizeLinear, it adds its zero point before it rounds, which decides the ties.
    if offset := how.zero_point.flat[0] + (_NUDGES | _NUDGES_BY_SIGN)[how.mode]:
        if f.context.is_made_by(x, "Relu") and how.zero_point.flat[0] == how.low:  # which the clip does too
            x = f.context.makers[x].input[0]
        x = f.of("Add", x, np.float32(offset * scale))
    if np.dtype(kind).itemsize > 1:  # ONNX Runtime clips no such integers
        whole = f.of("QuantizeLinear", f.of("Clip", x, how.low * scale, how.high * scale), scale, kind(0))
    else:
        whole = f.of("Clip", f.of("QuantizeLinear", x, scale, kind(0)), kind(how.low), kind(how.high))
    return f.of("DequantizeLinear", whole, how.result_scale.flat[0], kind(zero_point))


def _rounded(f: Expansion, x: str, how: _Rounding) -> str:
    if np.any(how.result_zero_point % 1):
        raise f.refusal("a zero point that is not a whole number of steps", _WAY_OUT)
    return (_of_activation if f.inputs[0] in f.context.varying else _of_weights)(f, x, how)


def _signs(f: Expansion, scale: np.ndarray) -> str:
    """1 for 0 and above, else -1, times the scale."""
    x, one = f.inputs[0], np.float32(1)
    if x not in f.context.varying:
        return _stepped(f, f.of("Where", f.of("Less", x, np.float32(0)), -one, one), scale)
    zero, half = np.zeros(1, np.float32), np.full(1, 0.5, np.float32)
    twice_below = _of_activation(f, x, _Rounding(zero + 1, -half, -1, 0, "ROUND", zero + 2, zero))
    return _of_activation(f, twice_below, _Rounding(zero + 1, zero + 1, -1, 1, "ROUND", scale, zero))


def _quant(f: Expansion) -> Results:
    scale, zero_point, bits = _constant(f, 1, "scale"), _constant(f, 2, "zero point"), _bits(f, 3)
    how = _Rounding(scale, zero_point, *_ends(f, bits), _mode(f, b"ROUND"), scale, zero_point)
    if bits > 1 or how.low == 0 != how.high:
        return {0: _rounded(f, f.inputs[0], how)}
    if zero_point.any():
        raise f.refusal("one signed bit with a zero point", _WAY_OUT)
    return {0: _signs(f, scale)}


def _trunc(f: Expansion) -> Results:
    """Version 2 has the result's scale as a further operand, and clips."""
    scale, zero_point, bits = _constant(f, 1, "scale"), _constant(f, 2, "zero point"), _bits(f, 3)
    reach = (1 << min(bits, 15)) - 1  # the operand may be signed or not
    x = f.inputs[0]
    if bits <= 15:
        x = _rounded(f, x, _Rounding(scale, zero_point, -reach - 1, reach, "ROUND", scale, zero_point))
    if f.inputs[5]:
        result_scale = _constant(f, 4, "scale")
        ratio, ends = 2 ** np.rint(np.log2(result_scale / scale)), _ends(f, _bits(f, 5))
        result = result_scale, zero_point / ratio
    else:
        kept = _bits(f, 4)
        ratio, ends, result = np.float32(2.0 ** (bits - kept)), (-(1 << kept), (1 << kept) - 1), (scale, zero_point)
    return {0: _rounded(f, x, _Rounding(scale * ratio, zero_point / ratio, *ends, _mode(f, b"FLOOR"), *result))}


def _window(f: Expansion) -> Results:
    """A convolution's weights have their channels last too."""
    if "kernel_shape" not in f.attributes:
        raise f.refusal("a missing kernel_shape", "convert the model again")
    rank, moved = 2 + len(f.attributes["kernel_shape"]), 1 + (f.node.op_type == "Conv")
    operands = [f.of("Transpose", x, perm=[0, rank - 1, *range(1, rank - 1)]) for x in f.inputs[:moved]]
    result, f.attributes = f.of(f.node.op_type, *operands, *f.node.input[moved:], **f.attributes), {}
    return {0: f.of("Transpose", result, perm=[0, *range(2, rank), 1])}


def _batch_normalization(f: Expansion) -> Results:
    x, weight, bias, mean, variance = f.inputs[:5]
    f.attributes.pop("momentum", None)  # it matters only in training
    gain = f.of("Div", weight, f.of("Sqrt", f.of("Add", variance, np.float32(f.attributes.pop("epsilon", 1e-5)))))
    return {0: f.of("Add", f.of("Mul", f.of("Sub", x, mean), gain), bias)}


QONNX_FORMULAS: Formulas = {
    (QONNX, "Quant"): _quant,
    (QONNX, "IntQuant"): _quant,
    (QONNX, "BipolarQuant"): lambda f: {0: _signs(f, _constant(f, 1, "scale"))},
    (QONNX, "Trunc"): _trunc,
    (CHANNELS_LAST, "Conv"): _window,
    (CHANNELS_LAST, "MaxPool"): _window,
    (CHANNELS_LAST, "BatchNormalization"): _batch_normalization,
}
