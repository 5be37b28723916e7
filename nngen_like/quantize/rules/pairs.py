"""The rule for a matmul whose two operands both lie on grids, so that neither can hold a step for each channel."""

from __future__ import annotations

import numpy as np

from nngen_like.operators import matmul
from nngen_like.operators.tensor import Tensor
from nngen_like.quantize.float_model import fixed_value

from .context import MULTIPLIER_TYPE, Context, bias_type_for, largest_shift
from .linear import finished_layer, shift_limit, sum_grid
from .terms import factor_of


def quantize_pair(op: matmul, context: Context) -> Tensor:
    (a, b), result = (factor_of(op, x, context) for x in (op.input, op.filter)), sum_grid(op, context)
    step, gains = a.grid.scale * b.grid.scale, fixed_value(op.channel_operand("scale"))
    scale_type = op.scale.dtype if op.scale and context.stores.keeps(op.scale) else MULTIPLIER_TYPE
    shift = largest_shift(op, np.abs(gains).max() * step / result.scale, scale_type, shift_limit(op.rshift_out))
    factor = step / result.scale * 2.0**shift
    multipliers, bias = np.rint(gains * factor), fixed_value(op.channel_operand("bias")) / step
    if result.zero_point or op not in context.symmetric:
        if context.stores.keeps(op.bias) and bias.size < gains.size:
            raise op.refusal(f"its bias must hold an offset for each channel; give it the shape {gains.shape}")
        multipliers = np.where(multipliers == 0, 1, multipliers)  # or the zero point would be lost
        bias = bias + result.zero_point * 2.0**shift / multipliers
    # The channels share a shift, so one with a small multiplier needs a larger bias for the same zero point.
    bias_type = bias_type_for(
        a.bits + b.bits + MULTIPLIER_TYPE.width * (gains.size > 1 and op not in context.symmetric)
    )
    changes = {
        "a": a.integers,
        "b": b.integers,
        "bias": context.stores.chosen(op, "bias", bias_type, np.rint(bias), op.bias, 1 / step),
        "scale": context.stores.chosen(op, "scale", scale_type, multipliers, op.scale, factor),
    }
    return finished_layer(op, context, changes, shift)
