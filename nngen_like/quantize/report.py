"""How far each layer of the integer graph is from the float graph, and how much of that is its own doing."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..dtypes import DType
from ..operators import conv2d, placeholder, scaled_dot_product_attention
from ..operators.batches import batches
from ..operators.graph import evaluate, walk
from ..operators.prequantized import regrid, stepped_variable
from ..operators.real_kernel_call import RealKernelCall
from ..operators.tensor import Operator, Tensor
from .driver import Quantized
from .float_model import evaluate_floats, float_result, has_weights
from .masks import masks_and_lengths
from .ragged_rows import rows_in_use
from .rules import data_of

# The figures steady long before the ranges do, so a large model is measured on few samples.
_MOST_SAMPLES, _FEWEST_SAMPLES, _MACS_TO_SPEND = 32, 4, 8e9

_SHORT_NAMES: dict[type, str] = {placeholder: "input", scaled_dot_product_attention: "attention"}

EXACT_DB = 120.0  # beyond this, the error is float32's

# A kernel is plainly not its meaning if it is this poor, and so far below what rounding its result costs.
_POOR_KERNEL_DB, _KERNEL_MARGIN_DB = 20, 12


@dataclass(frozen=True)
class LayerError:
    """Each figure is the power of the float result over that of an error, in decibels."""

    name: str | None
    operator: str
    shape: tuple[int, ...]
    dtype: DType
    weight_type: DType | None
    snr_db: float
    """With the errors of all earlier layers."""
    own_db: float
    """Against the float operator on the very operands that the integer one had."""
    result_db: float
    """The part of `own_db` that comes of holding the result in its type. The rest is from the weights."""
    is_kept: bool
    """Whether the model came with this layer quantized."""


def measure_errors(
    outputs: Sequence[Tensor], quantized: Quantized, samples: Mapping[Tensor, np.ndarray]
) -> list[LayerError]:
    """For each input and operator, on the first of the samples. Warns of a kernel that is not what it means."""
    tensors, masks = list(quantized.integer), masks_and_lengths(outputs)
    layers = [t for t in tensors if isinstance(t, Operator | placeholder) and not isinstance(t, regrid)]
    layers = [layer for layer in layers if layer not in masks]
    macs = sum(layer.macs for layer in layers if isinstance(layer, conv2d))
    count = int(np.clip(_MACS_TO_SPEND / max(macs, 1), _FEWEST_SAMPLES, _MOST_SAMPLES))
    powers = {layer: np.zeros(4) for layer in layers}
    for feeds in batches(outputs, {t: value[: count * t.shape[0]] for t, value in samples.items()}, "measuring errors"):
        twins, in_use = [quantized.integer[tensor] for tensor in tensors], rows_in_use(outputs, feeds)
        integers = dict(zip(tensors, evaluate(twins, quantized.integer_feeds(feeds)), strict=True))
        for layer, exact in zip(layers, evaluate_floats(layers, feeds), strict=True):
            operands = {x: quantized.to_reals(x, integers[x]) for x in data_of(layer)}
            alone = float_result(layer, operands) if isinstance(layer, Operator) else exact
            got, held = (quantized.to_reals(layer, x) for x in (integers[layer], quantized.to_integers(layer, alone)))
            low, high = (end / quantized.gains.get(layer, 1) for end in quantized.useful[layer])
            rows = in_use.get(layer, slice(None))
            exact, alone, got, held = (np.clip(x[rows], low, high) for x in (exact, alone, got, held))
            powers[layer] += [
                np.square(x, dtype=np.float64).sum() for x in (exact, got - exact, got - alone, held - alone)
            ]
    errors = [_layer_error(layer, layer in quantized.kept, *powers[layer]) for layer in layers]
    for layer, error in zip(layers, errors, strict=True):
        least_db = min(_POOR_KERNEL_DB, error.result_db - _KERNEL_MARGIN_DB)
        if isinstance(layer, RealKernelCall) and error.own_db < least_db:
            warnings.warn(
                f"{layer!r}: the kernel differs from its float meaning. On the calibration samples its signal to noise "
                f"is {error.own_db:.1f} dB, where rounding allows {min(error.result_db, EXACT_DB):.1f}; "
                "check its scale rule, and that each value fits the NumPy type that the rule gives it",
                stacklevel=3,
            )
    return errors


def has_kernels(outputs: Sequence[Tensor]) -> bool:
    """Whether the user's own code has a part in quantizing the graph, which only measuring can check."""
    return any(isinstance(tensor, RealKernelCall) for tensor in walk(outputs))


def _layer_error(layer: Tensor, is_kept: bool, signal: float, *noises: float) -> LayerError:
    weight_type = layer.filter.dtype if has_weights(layer) else None
    is_kept = is_kept or (isinstance(layer, conv2d) and isinstance(layer.filter, stepped_variable))
    running, own, result = (_decibels(signal, noise) for noise in noises)
    kind = _SHORT_NAMES.get(type(layer), layer.kind_name)
    return LayerError(layer.name, kind, layer.shape, layer.dtype, weight_type, running, own, result, is_kept)


def _decibels(signal: float, noise: float) -> float:
    return math.inf if not noise else 10 * math.log10(signal / noise) if signal else -math.inf
