"""The converter for ONNX Runtime's mixture of experts."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from nngen_like import operators as ops
from nngen_like.onnx_import.read.nodes import Node, Unsupported
from nngen_like.operators.rearranging import reshaped
from nngen_like.operators.tensor import Tensor

from .builder import Builder, View

Layer = Callable[[Tensor, Tensor, str], Tensor]
"""From rows, each row's expert and a name."""


def convert_experts(node: Node, builder: Builder) -> View:
    if node.optional(6) or node.optional(7):
        raise Unsupported(
            "fc3 is not supported, as ONNX Runtime cannot check it on a CPU; fuse it with swiglu_fusion=1"
        )
    node.require("use_sparse_mixer", 0)
    shape, scores_view = builder.graph.shapes[node.output], builder.view(node.inputs[1])
    tokens, experts, count = math.prod(shape[:-1]), scores_view.shape[-1], node.take("k", 1)
    x = builder.tensor(builder.view(node.inputs[0]).reshaped((tokens, 1, shape[-1])))
    scores = builder.tensor(scores_view.reshaped((tokens, experts)))
    up, down, activate = (
        _layer(node, builder, 2, experts),
        _layer(node, builder, 4, experts),
        _activation(node, builder),
    )

    chosen, terms = ops.top_k(scores, count, f"{node.output}.expert"), []
    for rank, (expert, share) in enumerate(zip(chosen, _shares(node, builder, scores, chosen), strict=True)):
        name = f"{node.output}.{rank}"
        result = reshaped(
            down(activate(up(x, expert, f"{name}.up"), name), expert, f"{name}.down"), (tokens, shape[-1])
        )
        terms.append(ops.multiply(result, share, builder.fine_type, f"{name}.share"))
    return View.of(ops.add_n(terms, builder.activation_type, node.output)).reshaped(shape)


def _shares(node: Node, builder: Builder, scores: Tensor, chosen: list[Tensor]) -> list[Tensor]:
    """Of each chosen expert: its softmax among all experts, or among the chosen."""
    fine, is_normalized = builder.fine_type, node.take("normalize_routing_weights", 0)
    one_hot = builder.variable(f"{node.output}.one_hot", fine, np.eye(scores.shape[1]))
    values = scores if is_normalized else ops.softmax(scores, dtype=fine)
    picked = [
        ops.reduce_sum(ops.multiply(values, ops.take_rows(one_hot, each), fine), -1, True, fine) for each in chosen
    ]
    if not is_normalized:
        return list(picked)
    return ops.split(ops.softmax(ops.concat(picked, 1) if picked[1:] else picked[0], dtype=fine), len(picked), 1)


def _layer(node: Node, builder: Builder, index: int, experts: int) -> Layer:
    """All experts share one grid, so each of their filters is scaled to fill it, and its result is scaled back."""
    name, weights = node.inputs[index], builder.constant(node.inputs[index], "weights")
    if weights.ndim != 3 or len(weights) != experts:
        raise Unsupported(f"its weights {name!r} must be (experts, outputs, inputs), not {weights.shape}")
    peaks = np.abs(weights).max(2, keepdims=True)
    table = builder.variable(name, builder.weight_type, weights / np.where(peaks > 0, peaks, 1))
    fine, gains = builder.fine_type, builder.variable(f"{name}.scale", builder.fine_type, peaks.swapaxes(1, 2))
    bias = builder.constant(node.inputs[index + 1], "bias") if node.optional(index + 1) else None
    biases = None if bias is None else builder.variable(node.inputs[index + 1], fine, bias.reshape(gains.shape))

    def layer(rows: Tensor, expert: Tensor, label: str) -> Tensor:
        sums = ops.matmul(rows, ops.take_rows(table, expert), transposed_b=True, dtype=fine, name=f"{label}.sums")
        offset = 0 if biases is None else ops.take_rows(biases, expert)
        return ops.multiply_add_rshift_clip(sums, ops.take_rows(gains, expert), offset, 0, dtype=fine, name=label)

    return layer


def _activation(node: Node, builder: Builder) -> Callable[[Tensor, str], Tensor]:
    kind, dtype = (
        node.choose("activation_type", ("relu", "gelu", "silu", "swiglu", "identity")),
        builder.activation_type,
    )
    node.require("swiglu_fusion", int(kind == "swiglu"))
    node.require("swiglu_limit_after_activation", 0)
    slope, offset = node.take("activation_alpha", 1.0), node.take("activation_beta", 0.0)
    limit = node.take("swiglu_limit", np.inf)
    functions: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "gelu": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
        "silu": lambda x: x / (1 + np.exp(-x)),
        "swiglu": lambda x: np.minimum(x, limit) / (1 + np.exp(-slope * np.minimum(x, limit))),
    }

    def activate(x: Tensor, name: str) -> Tensor:
        label = f"{name}.{kind}"
        if kind in ("relu", "identity"):
            return ops.relu(x, dtype, label) if kind == "relu" else ops.clip(x, dtype=dtype, name=label)
        if kind != "swiglu":
            return ops.real_function(x, functions[kind], dtype, label)
        gate, linear = (ops.take(x, range(first, x.shape[2], 2), 2) for first in (0, 1))
        gate = ops.real_function(gate, functions[kind], builder.fine_type)
        linear = ops.real_function(linear, lambda x: np.clip(x, -limit, limit) + offset, builder.fine_type)
        return ops.multiply(gate, linear, dtype, label)

    return activate
