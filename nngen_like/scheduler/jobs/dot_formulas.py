"""Merges the arithmetic of every convolution into one product formula and one requantiser."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from nngen_like.core.bits import signed_bits
from nngen_like.core.formula import Expr, constant, port, wrap
from nngen_like.core.formula.stages import LATE_PORTS
from nngen_like.hardware.digits import Digits
from nngen_like.operators.convolution import CHANNEL_OPERANDS, conv2d

from .shared_formula import Range, SharedFormula, port_names
from .wide_layers import factor_ranges

_PORTS = {name: name if name == "rshift_mul" else LATE_PORTS + name for name in CHANNEL_OPERANDS}


class LayerBinding(NamedTuple):
    settings: Mapping[str, int]
    channel: Mapping[str, str | int]  # for each buffer: one of the layer's channel operands, or a number


@dataclass(frozen=True)
class DotFormulas:
    product: Expr
    requantize: Expr
    sum_bits: int
    settings: Mapping[conv2d, dict[str, int]]

    @cached_property
    def channel_operands(self) -> list[str]:
        """Those that need a buffer."""
        used = port_names(self.product) | port_names(self.requantize)
        return [name for name in _PORTS.values() if name in used]

    def binding(self, layer: conv2d) -> LayerBinding:
        tensors, used = layer.channel_tensors(), self.channel_operands
        given = {own: role if role in tensors else layer.neutral_operand(role) for role, own in _PORTS.items()}
        return LayerBinding(self.settings[layer], {name: given[name] for name in used})


def merge_formulas(layers: Mapping[conv2d, Digits]) -> DotFormulas:
    """The requantiser is merged in three stages, so that layers share its multiplier whatever their activation."""
    stages = {name: SharedFormula(name) for name in ("product", "wrap", "requantize", "activation")}
    sums = [_add_layer(layer, digits, stages) for layer, digits in layers.items()]
    total = port("total", min(low for low, _ in sums), max(high for _, high in sums))
    product = stages["product"].circuit()
    saturated = stages["requantize"].circuit({"total": stages["wrap"].circuit({"total": total})})
    requantize = stages["activation"].circuit({"saturated": saturated})
    settings = [stage.settings(product if name == "product" else requantize) for name, stage in stages.items()]
    merged = {layer: {name: value for each in settings for name, value in each[layer].items()} for layer in layers}
    return DotFormulas(product, requantize, signed_bits(total.low, total.high), merged)


def _add_layer(layer: conv2d, digits: Digits, stages: Mapping[str, SharedFormula]) -> Range:
    """Gives the range of the layer's sums."""

    def product(given: Mapping[str, Expr], number: Callable[[int], Expr]) -> Expr:
        return layer.product(given["x"], given["w"], given["rshift_mul"], number)

    def requantize(given: Mapping[str, Expr], number: Callable[[int], Expr]) -> Expr:
        return layer.requantize(given["total"], {name: given[own] for name, own in _PORTS.items()}, number)

    channel = {name: _range_of(layer, name) for name in CHANNEL_OPERANDS}
    total, on_array = sum_range(layer), dict(zip(("x", "w"), factor_ranges(layer, digits), strict=True))
    stages["product"].add(layer, product, on_array | {"rshift_mul": channel["rshift_mul"]})
    stages["wrap"].add(layer, lambda given, _: wrap(given["total"], layer.sum_dtype), {"total": total})
    wrapped = wrap(port("total", *total), layer.sum_dtype)
    stages["requantize"].add(
        layer, requantize, {"total": (wrapped.low, wrapped.high)} | {_PORTS[n]: each for n, each in channel.items()}
    )
    saturated = {"saturated": (layer.dtype.low, layer.dtype.high)}
    stages["activation"].add(layer, lambda given, number: layer.activate(given["saturated"], number), saturated)
    return total


def sum_range(layer: conv2d) -> Range:
    x, w = (port(name, each.dtype.low, each.dtype.high) for name, each in (("x", layer.input), ("w", layer.filter)))
    one = layer.product(x, w, port("rshift_mul", *_range_of(layer, "rshift_mul")), constant)
    return min(one.low, 0) * layer.terms_per_sum, max(one.high, 0) * layer.terms_per_sum


def _range_of(layer: conv2d, name: str) -> Range:
    operand = layer.channel_operand(name)
    return (operand, operand) if isinstance(operand, int) else (operand.dtype.low, operand.dtype.high)
