"""The rule for conv2d and matmul: a step for each output channel's weights, and zero points folded into the bias."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nngen_like.core.bits import unsigned_bits
from nngen_like.core.dtypes import DType, int32, int64, uint1
from nngen_like.core.grid import Grid
from nngen_like.operators import conv2d, leaky_relu_base, matmul, relu, scaled_add, variable
from nngen_like.operators.coded_weights import binary_weight_conv2d, binary_weight_matmul
from nngen_like.operators.prequantized import blocked_variable, regrid, stepped_variable
from nngen_like.operators.tables import Tabulated
from nngen_like.operators.tensor import Tensor
from nngen_like.quantize.float_model import fixed_value

from .context import INNER_TYPE, MULTIPLIER_TYPE, SHIFT_TYPE, Context, bias_type_for, largest_shift, used_part
from .functions import activation_grids
from .rounding import finest_steps, rounded_together
from .thresholds import centred_offsets, exact_rounding

_SHIFT_LIMIT = 48
_FINE_MULTIPLIER_TYPE = DType(25)  # a DSP's wider factor
_SPARE_BIAS_BITS = 8  # beyond a product's; a bias with fewer is added to a shifted sum
_LEAK_BITS = 8  # beyond the result's, for the negative values that a leak is about to shrink
_COARSEST_BIAS_STEP, _BIAS_FRACTION_BITS = 1 / 8, 12
_WINDOWS_FOR_A_MEAN = 16  # the mean of fewer is mostly noise, and correcting for it would add error


@dataclass(frozen=True)
class _Layer:
    """Weights and bias have the scale worked in, and are in steps of the result for a step of the input."""

    weights: np.ndarray
    bias: np.ndarray
    gains: np.ndarray
    bias_type: DType
    scale_type: DType
    shifts_sum: bool
    one_bias: bool
    one_scale: bool
    kept_steps: np.ndarray | None
    """Of weights that are already quantized."""


@dataclass(frozen=True)
class _Steps:
    multipliers: np.ndarray
    sum_shift: int
    out_shift: int

    @property
    def of_weights(self) -> np.ndarray:
        return self.multipliers / 2.0 ** (self.sum_shift + self.out_shift)

    @property
    def of_bias(self) -> np.ndarray:
        return self.multipliers / 2.0**self.out_shift


def is_leaky(op: Tensor) -> bool:
    return isinstance(op, conv2d) and isinstance(op.act_func, leaky_relu_base)


def _leaks_first(op: conv2d, context: Context) -> bool:
    """Around a true zero, and adds its zero point afterwards."""
    return is_leaky(op) and op not in context.symmetric


def sum_grid(op: conv2d, context: Context) -> Grid:
    """The grid of what the act_func reads."""
    if isinstance(op.act_func, Tabulated | leaky_relu_base) and not op.dtype.signed:
        raise op.refusal(f"it saturates to {op.dtype} before its act_func sees a negative value; give a signed dtype")
    if around_activation := activation_grids(op, context.statistics[op]):
        return around_activation[0]
    return Grid(context.grids[op].scale) if _leaks_first(op, context) else context.grids[op]


def quantize_linear(op: conv2d, context: Context) -> Tensor:
    source, result = context.grids[op.input], sum_grid(op, context)
    layer = _read_layer(op, context, source, result)
    steps = _choose_steps(op, layer, source)
    rounding = exact_rounding(op, context) if layer.kept_steps is not None and not is_leaky(op) else None
    is_low_bit = rounding or (
        layer.kept_steps is not None and op.filter.dtype.width < 8 and not getattr(op.filter, "block", None)
    )
    bias_type = _exact_bias_type(op, layer, steps) if is_low_bit else _with_fraction(layer, steps)
    weights = _whole_weights(op, context, layer, steps)
    bias = _whole_bias(op, context, layer, steps, weights, bias_type)
    if rounding:
        bias = _exact_bias(rounding, op, context, layer, steps, weights, bias_type)

    # A channel that its scale turns off stays off, even where it cannot have a bias of its own.
    multipliers = np.where((layer.gains == 0) & (layer.bias == 0) & (not layer.one_scale), 0, steps.multipliers)
    weight_factors = layer.gains * np.max(source.scale) / result.scale / steps.of_weights
    bias_factors = layer.gains / result.scale / steps.of_bias
    scale_factors = np.divide(multipliers, layer.gains, out=np.ones_like(layer.gains), where=layer.gains != 0)
    loudest = int(np.abs(multipliers).argmax())
    biases, scales = (slice(loudest, loudest + 1) if one else slice(None) for one in (layer.one_bias, layer.one_scale))

    def store(role: str, dtype: DType, value: Any, original: Tensor | None, factor: Any = 1.0) -> Tensor:
        return context.stores.chosen(op, role, dtype, value, original, factor)

    filter_factors = np.broadcast_to(weight_factors[:, None], weights.shape).reshape(op.filter.shape)
    # A channel that its gain turns off has weights of 0, and a multiplier so small that any would do.
    is_binary = getattr(op.filter, "is_binary", False) and np.all((np.abs(weights) == 1) | (layer.weights == 0))
    weight_type, codes = (uint1, weights > 0) if is_binary else (op.filter.dtype, weights)
    input_name, filter_name = ("a", "b") if isinstance(op, matmul) else ("input", "filter")
    changes: dict[str, Any] = {
        input_name: context.integer[op.input],
        filter_name: store("weight", weight_type, codes.reshape(op.filter.shape), op.filter, filter_factors),
        "bias": store("bias", bias_type, bias[biases], op.bias, bias_factors[biases]),
        "scale": store("scale", layer.scale_type, multipliers[scales], op.scale, scale_factors[scales]),
    }
    changes |= {"ties_to_even": True} if rounding else {}
    if isinstance(op.filter, variable) and not context.stores.keeps_layout:
        changes[filter_name].block = op.filter.block
    if op.input not in context.symmetric and any(op.window.before + op.window.after):
        changes["pad_value"] = store("pad_value", op.input.dtype, source.zero_point, None)
    return finished_layer(op, context, changes, steps.out_shift, steps.sum_shift if layer.shifts_sum else None)


def finished_layer(
    op: conv2d, context: Context, operands: dict[str, Any], out_shift: int, sum_shift: int | None = None
) -> Tensor:
    """The layer on `operands` whose shifted result lies on `sum_grid`, with its shifts and its act_func."""
    store = functools.partial(context.stores.chosen, op)
    changes = operands | dict.fromkeys(("rshift_mul", "rshift_sum", "mul_dtype", "sum_dtype"))
    changes |= {"rshift_out": store("shift", SHIFT_TYPE, out_shift, op.rshift_out), "asymmetric_clip": True}
    if context.stores.keeps(op.rshift_mul):
        changes["rshift_mul"] = store("product_shift", SHIFT_TYPE, 0, op.rshift_mul)
    if sum_shift is not None or context.stores.keeps(op.rshift_sum):
        changes["rshift_sum"] = store("sum_shift", SHIFT_TYPE, sum_shift or 0, op.rshift_sum)
    if around_activation := activation_grids(op, context.statistics[op]):
        changes["act_scale_factor"] = 1 / around_activation[0].scale
    elif isinstance(op.act_func, relu):
        # Saturation caps a relu6, whose grid ends at 6 or below. It rectifies too, where zero is the lowest value.
        changes["act_func"] = relu if op in context.symmetric else None
    is_binary = operands["b" if op.is_matmul else "filter"].dtype == uint1 and hasattr(op.filter, "is_binary")
    kind: Callable[..., Tensor] = (
        (binary_weight_matmul if op.is_matmul else binary_weight_conv2d) if is_binary else type(op)
    )
    if not _leaks_first(op, context):
        return kind(**op.arguments() | changes)
    changes |= {"dtype": DType(op.dtype.width + _LEAK_BITS), "name": op.name and f"{op.name}.leaked"}
    wide = kind(**op.arguments() | changes)
    zero_point = store("zero_point", op.dtype, context.grids[op].zero_point, None)
    absent: Any = 0
    return scaled_add(wide, absent, 1, 0, 0, offset=zero_point, asymmetric_clip=True, dtype=op.dtype, name=op.name)


def _read_layer(op: conv2d, context: Context, source: Grid, result: Grid) -> _Layer:
    weight_type, channels = op.filter.dtype, op.filter_shape[0]
    if not weight_type.signed or weight_type.width < 2 or weight_type.point:
        raise op.refusal(f"weights are quantized to a signed integer of 2 bits or more, not to {weight_type}")
    product_bits = op.input.dtype.width + used_part(weight_type).width
    bias_type = op.bias.dtype if op.bias else bias_type_for(product_bits)
    one_bias, one_scale = (t is not None and context.stores.keeps(t) and t.length == 1 for t in (op.bias, op.scale))
    gains = fixed_value(op.channel_operand("scale")) * np.ones(channels)
    if one_bias and result.zero_point and np.ptp(gains):
        raise op.refusal(f"its bias must hold an offset for each channel's act_func; give it the shape ({channels},)")
    filters = _times_input(op, fixed_value(op.filter), source.scale / np.max(source.scale))
    in_steps = gains * np.max(source.scale) / result.scale
    kept_steps = op.filter.steps * np.abs(in_steps) if isinstance(op.filter, stepped_variable) else None
    # Kept weights cannot make up for a multiplier's rounding, so it must be finer than the result.
    fine_type = _FINE_MULTIPLIER_TYPE if op.dtype.width <= INNER_TYPE.width else int32
    multiplier_type = (
        fine_type if kept_steps is not None and (op.dtype.width > 8 or exact_rounding(op, context)) else MULTIPLIER_TYPE
    )
    return _Layer(
        filters * in_steps[:, None],
        fixed_value(op.channel_operand("bias")) * gains / result.scale + result.zero_point,
        gains,
        bias_type,
        op.scale.dtype if op.scale else multiplier_type,
        bias_type.width < product_bits + _SPARE_BIAS_BITS,
        one_bias,
        one_scale,
        kept_steps,
    )


def _times_input(op: conv2d, weights: np.ndarray, factors: Any) -> np.ndarray:
    """A row for each filter, with each weight times the factor of the input channel that it reads."""
    by_channel = np.broadcast_to(factors, op.input_shape[3]).reshape(op.groups, 1, 1, -1)
    spread = weights.reshape(op.groups, op.filters_per_group, -1, op.filter_shape[3])
    return (spread * by_channel).reshape(op.filter_shape[0], -1)


def _with_fraction(layer: _Layer, steps: _Steps) -> DType:
    """The bias's type. Weights that are kept can leave a step of the sum too coarse for the result's."""
    coarsest = float(np.abs(steps.of_bias).max())
    if layer.kept_steps is None or coarsest <= _COARSEST_BIAS_STEP:
        return layer.bias_type
    return DType(min(layer.bias_type.width + _BIAS_FRACTION_BITS, int64.width), point=_BIAS_FRACTION_BITS)


def _largest_sum(op: conv2d) -> int:
    return op.terms_per_sum << op.input.dtype.width - op.input.dtype.signed + op.filter.dtype.width - 1


def _exact_bias_type(op: conv2d, layer: _Layer, steps: _Steps) -> DType:
    """Few bits reach beyond all sums, unless the result's levels span far more than the sums do."""
    needed = np.abs(layer.bias / steps.of_bias)[layer.weights.any(1)].max(initial=0) + _largest_sum(op)
    bits = unsigned_bits(_largest_sum(op)) + 3
    bits = bits if needed < 1 << bits - 1 and layer.weights.any(1).all() else layer.bias_type.width
    return DType(min(bits + _BIAS_FRACTION_BITS, int64.width), point=_BIAS_FRACTION_BITS)


def _exact_bias(
    rounding: regrid, op: conv2d, context: Context, layer: _Layer, steps: _Steps, weights: np.ndarray, dtype: DType
) -> np.ndarray:
    assert layer.kept_steps is not None
    is_kept = np.isclose(layer.kept_steps, np.abs(steps.of_bias), rtol=0.01, atol=0)
    gains = np.where(is_kept, layer.kept_steps * np.sign(steps.of_bias), steps.of_bias)
    offsets = layer.bias / gains - _times_input(op, weights, context.grids[op.input].zero_point).sum(1)
    centred = centred_offsets(rounding, gains, offsets, steps.of_bias, 2.0**-dtype.point)
    return np.rint(np.where(is_kept, centred, offsets) * 2**dtype.point)


def _choose_steps(op: conv2d, layer: _Layer, source: Grid) -> _Steps:
    """A channel's step must hold its largest weight, and be coarse enough for the bias to fit its type."""
    magnitudes, gains = np.abs(layer.weights), np.abs(layer.gains)
    is_kept, limit = layer.kept_steps is not None, used_part(op.filter.dtype).high
    finest = finest_steps(layer.weights, limit) if layer.kept_steps is None else layer.kept_steps
    # Rounding can double a weight, and with it the zero point's share of the bias.
    for_bias = (
        np.abs(layer.bias) + 2 * _times_input(op, magnitudes, np.abs(source.zero_point)).sum(1)
    ) / layer.bias_type.high
    sum_shift = 0
    if layer.shifts_sum and 0 < finest.max() < for_bias.max():
        sum_shift = min(math.ceil(math.log2(for_bias.max() / finest.max())), shift_limit(op.rshift_sum))
    finest = np.maximum(finest * 2.0**sum_shift, for_bias)
    if (layer.one_bias or layer.one_scale) and gains.any():  # all channels' weights then need one factor
        finest = gains * (finest[gains > 0] / gains[gains > 0]).max()
    out_shift = largest_shift(op, finest.max(), layer.scale_type, shift_limit(op.rshift_out))
    multipliers = np.maximum(
        (np.rint if is_kept else np.ceil)(finest * 2.0**out_shift), np.ceil(for_bias * 2.0**out_shift)
    )
    multipliers = np.clip(multipliers, 1, layer.scale_type.high)
    return _Steps(np.where(layer.gains < 0, -multipliers, multipliers), sum_shift, out_shift)


def shift_limit(holder: Tensor | None) -> int:
    return min(_SHIFT_LIMIT, (holder.dtype if holder else SHIFT_TYPE).high)


def _whole_weights(op: conv2d, context: Context, layer: _Layer, steps: _Steps) -> np.ndarray:
    if layer.kept_steps is not None:
        # Where a large bias has made the step much coarser, the same integers would be too loud.
        is_near = steps.of_weights - layer.kept_steps <= steps.of_weights / steps.multipliers
        divisors = np.where(is_near & (layer.kept_steps > 0), layer.kept_steps, steps.of_weights)
        if isinstance(op.filter, blocked_variable):
            return _with_whole_scales(op.filter, layer.kept_steps / divisors)
        return np.rint(layer.weights / divisors[:, None])
    # The weights are rounded to the step that the multiplier really gives, so its own rounding costs nothing.
    exact, limit = layer.weights / steps.of_weights[:, None], used_part(op.filter.dtype).high
    scales = np.broadcast_to(context.grids[op.input].scale, op.input_shape[3])
    return rounded_together(
        op, exact, limit, context.moments[op], scales.max() / scales, _corrects_mean(op, context, layer)
    )


def _with_whole_scales(weights: blocked_variable, gains: np.ndarray) -> np.ndarray:
    """`gains` is each row's step in that of the layer."""
    gains = np.divide(gains, weights.steps, np.zeros(len(gains)), where=weights.steps > 0)
    scales = np.rint(weights.block_steps * gains[:, None])
    return weights.codes * np.repeat(scales, weights.block or 1, 1)[:, : weights.shape[1]]


def _corrects_mean(op: conv2d, context: Context, layer: _Layer) -> bool:
    seen = context.statistics[op.input]
    windows = math.prod(op.image_shape[:3]) * seen.count
    # A mean that is large beside the spread around it shows in fewer windows.
    stands_out = (windows - 1) * np.square(seen.centres).sum() > _WINDOWS_FOR_A_MEAN * np.square(seen.deviations).sum()
    return (windows >= _WINDOWS_FOR_A_MEAN or bool(stands_out)) and not layer.one_bias and layer.kept_steps is None


def _whole_bias(
    op: conv2d, context: Context, layer: _Layer, steps: _Steps, weights: np.ndarray, dtype: DType
) -> np.ndarray:
    source = context.grids[op.input]
    bias = layer.bias / steps.of_bias - _times_input(op, weights, source.zero_point).sum(1) / 2**steps.sum_shift
    if not _corrects_mean(op, context, layer) or np.rint(bias).min() < dtype.low:
        return np.rint(bias * 2**dtype.point)
    # Rounding the weights moves each channel's mean, by an amount that the bias takes back.
    rounding = layer.weights - weights * steps.of_weights[:, None]
    mean = context.statistics[op.input].mean / source.scale
    mean_window = op.unfold(mean.reshape(-1, *op.input_shape[1:]), 0).mean(1, keepdims=True)
    return np.clip(np.rint(bias + op.contract(mean_window, rounding)[0] / steps.of_bias), dtype.low, dtype.high)
