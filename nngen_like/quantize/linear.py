"""The rule for conv2d and matmul: a step for each output channel's weights, and zero points folded into the bias."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..dtypes import int32, int64
from ..operators import conv2d, matmul, relu
from ..operators.storage import variable
from ..operators.tensor import Tensor
from .context import MULTIPLIER_TYPE, SHIFT_TYPE, Context, chosen, largest_shift, stored
from .float_model import affine_form, fixed_value, unfolded

_SHIFT_LIMIT = 48


def quantize_linear(op: conv2d, context: Context) -> Tensor:
    source, result = context.grids[op.input], context.grids[op]
    weight_type = op.filter.dtype
    if not weight_type.signed or weight_type.width < 2 or weight_type.point:
        raise op.refusal(f"weights are quantized to a signed integer of 2 bits or more, not to {weight_type}")
    bias_type = op.bias.dtype if op.bias else int32 if op.input.dtype.width + weight_type.width <= 16 else int64
    scale_type = op.scale.dtype if op.scale else MULTIPLIER_TYPE

    # From here on, weights and bias are in steps of the result for a step of the input.
    weights, bias = affine_form(op, fixed_value)
    weights, bias = weights * source.scale / result.scale, bias / result.scale + result.zero_point

    # A channel's step must hold its largest weight, and be coarse enough for the bias to fit its type.
    largest_bias = np.abs(bias) + np.abs(weights).sum(1) * max(-op.input.dtype.low, op.input.dtype.high)
    finest = np.maximum(np.abs(weights).max(1) / weight_type.high, largest_bias / (bias_type.high // 2))
    shift = largest_shift(op, finest.max(), scale_type, _SHIFT_LIMIT)
    # The weights are rounded to the step that the multiplier really gives, so its own rounding costs nothing.
    multipliers = np.clip(np.ceil(finest * 2.0**shift), 1, scale_type.high)
    steps = multipliers / 2.0**shift
    whole_weights = np.rint(weights / steps[:, None])

    # Rounding the weights moves each channel's mean, by an amount that the bias takes back.
    mean_window = unfolded(op, context.statistics[op.input].mean).mean(0) / source.scale
    bias += (weights - whole_weights * steps[:, None]) @ mean_window
    whole_bias = np.rint(bias / steps) - source.zero_point * whole_weights.sum(1)

    input_name, filter_name = ("a", "b") if isinstance(op, matmul) else ("input", "filter")
    changes: dict[str, Any] = {
        input_name: context.integer[op.input],
        filter_name: stored(variable, op, "weight", weight_type, whole_weights.reshape(op.filter.shape)),
        "bias": stored(variable, op, "bias", bias_type, whole_bias),
        "scale": chosen(op, "scale", scale_type, multipliers),
        "rshift_mul": None,
        "rshift_sum": None,
        "rshift_out": chosen(op, "shift", SHIFT_TYPE, shift),
        "asymmetric_clip": True,
    }
    if op.input not in context.symmetric and any(op.window.before + op.window.after):
        changes["pad_value"] = chosen(op, "pad_value", op.input.dtype, source.zero_point)
    if isinstance(op.act_func, relu) and op not in context.symmetric:
        changes["act_func"] = None  # zero is the type's lowest value, so saturation rectifies
    return type(op)(**op.arguments() | changes)
