"""The rule for a step at which a model was quantized elsewhere."""

from __future__ import annotations

from nngen_like.core.dtypes import int8
from nngen_like.operators import add_n, clip
from nngen_like.operators.prequantized import regrid
from nngen_like.operators.tensor import Tensor

from .context import Context
from .selection import bounded
from .terms import term_of, weighted_sum


def quantize_regrid(op: regrid, context: Context) -> Tensor:
    """It costs nothing where its operand is already on the grid that it reads."""
    x, source = context.integer[op.features], op.features
    kept, low, high = context.group[source].kept, op.dtype.low, op.dtype.high
    if kept and op.dtype.width == source.dtype.width == 2 and kept.scale == 2 * op.before.scale:  # signs, from one bit
        offset = context.stores.chosen(op, "offset", int8, op.before.zero_point - 2 * kept.zero_point)
        x = clip(add_n([x, x, offset], int8), True, op.dtype)
    elif kept != op.before:
        x = weighted_sum(op, context, [term_of(source, context)], onto=(op.before, op.dtype))
    elif source.dtype != op.dtype:
        x = clip(x, True, op.dtype)
    if op.low > low:
        x = bounded(op, x, lowest=context.stores.chosen(op, "lowest", op.dtype, op.low))
    if op.high < high:
        x = bounded(op, x, highest=context.stores.chosen(op, "highest", op.dtype, op.high))
    return x
