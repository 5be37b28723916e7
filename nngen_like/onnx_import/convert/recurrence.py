"""The converter for LSTM, GRU and RNN."""

from __future__ import annotations

import numpy as np

from nngen_like import operators as ops
from nngen_like.core.dtypes import int32, int64
from nngen_like.onnx_import.read.nodes import Node, Unsupported
from nngen_like.operators.rearranging import cut
from nngen_like.operators.recurrent import GATES, recurrent
from nngen_like.operators.tensor import Tensor

from .builder import Builder, View

MOST_STEPS = 2048
_USUAL_FUNCTIONS = {"LSTM": ["sigmoid", "tanh", "tanh"], "GRU": ["sigmoid", "tanh"]}
_SWAP = 1, 0, 2


def convert_recurrence(node: Node, builder: Builder) -> list[View]:
    direction = node.choose("direction", ("forward", "reverse", "bidirectional"))
    backwards = (False, True) if direction == "bidirectional" else (direction == "reverse",)
    is_batch_first, x = node.take("layout", 0), builder.view(node.inputs[0])
    frames = builder.tensor(x if is_batch_first else builder.transposed(x, _SWAP))
    node.require("hidden_size", builder.graph.shapes[node.inputs[2]][2])
    _check(node, builder, frames.shape[1])
    kinds, names = _kinds(node, len(backwards)), [*node.outputs, "", ""]
    is_wanted = [bool(name) and builder.graph.is_needed(name) for name in names[:3]]

    sides = [
        _one_direction(node, builder, frames, side, kinds[side], backward, is_batch_first, is_wanted)
        for side, backward in enumerate(backwards)
    ]
    views = []
    for number, name in enumerate(node.outputs):
        if not is_wanted[number]:  # nothing reads it
            views.append(builder.view(name) if name else x)
            continue
        parts = [each[number] for each in sides]
        joined = View.of(ops.concat(parts, 2 - bool(number), name=name) if parts[1:] else parts[0])
        batch, steps, size = parts[0].shape
        joined = joined if number else joined.reshaped((batch, steps, len(parts), size))
        views.append(joined if is_batch_first else builder.transposed(joined, _SWAP if number else (1, 2, 0, 3)))
    return views


def _check(node: Node, builder: Builder, steps: int) -> None:
    if steps > MOST_STEPS:
        raise Unsupported(f"it has {steps:,} steps, over the limit of {MOST_STEPS:,}; cut the input, and use --state")
    if node.optional(4) and set(builder.integers(node, 4, "sequence_lens")) != {steps}:
        raise Unsupported("its sequence_lens must be constant, and equal to the number of steps")
    if node.optional(7) and builder.constant(node.inputs[7], "peepholes").any():
        raise Unsupported("peepholes are not supported")
    node.require("input_forget", 0)


def _kinds(node: Node, directions: int) -> list[str]:
    usual = _USUAL_FUNCTIONS.get(node.op_type, ["tanh"]) * directions
    given = [name.decode().lower() for name in node.take("activations", [])] or usual
    if node.op_type == "RNN" and set(given) <= {"tanh", "relu", "sigmoid"} and len(given) >= directions:
        return given
    if given != usual:
        raise Unsupported(
            f"activations={given} are not supported, only the default ones, or in an RNN Relu and Sigmoid"
        )
    return [
        "lstm" if node.op_type == "LSTM" else "gru" if node.take("linear_before_reset", 0) else "gru_reset_first"
    ] * directions


def _one_direction(
    node: Node,
    builder: Builder,
    frames: Tensor,
    side: int,
    kind: str,
    backward: bool,
    is_batch_first: bool,
    is_wanted: list[bool],
) -> list[Tensor]:
    """All hidden states, the last one, and the last cell."""
    inward, onward = (builder.constant(node.inputs[index], "weights")[side] for index in (1, 2))
    size, stem = onward.shape[1], f"{next(filter(None, node.outputs))}{'.backward' * side}"
    biases = builder.constant(node.inputs[3], "bias")[side] if node.optional(3) else np.zeros(2 * GATES[kind] * size)
    own, of_state = np.split(biases, 2)
    summed, fine = (2 if GATES[kind] == 3 else GATES[kind]) * size, builder.fine_type

    def stored(role: str, value: np.ndarray) -> Tensor:
        return builder.variable(f"{stem}.{role}", builder.weight_type, value)

    def state(index: int) -> Tensor | None:
        constants = builder.graph.constants
        if not node.optional(index) or (node.inputs[index] in constants and not constants[node.inputs[index]].any()):
            return None
        view = builder.view(node.inputs[index])
        both = builder.tensor(view if is_batch_first else builder.transposed(view, _SWAP))
        return cut(both, (range(both.shape[0]), range(side, side + 1), range(size)))

    inner_bias = builder.variable(f"{stem}.candidate_bias", int32, of_state[summed:]) if kind == "gru" else None
    bias = builder.variable(f"{stem}.bias", int64, own + of_state * ((np.arange(len(own)) < summed) | (kind != "gru")))
    projected = ops.matmul(
        frames, stored("inward", inward), bias, transposed_b=True, dtype=fine, name=f"{stem}.projected"
    )
    candidate = stored("candidate", onward[summed:]) if len(onward) > summed else None
    operands = projected, kind, stored("onward", onward[:summed]), candidate, inner_bias, state(5), state(6), backward
    # A ReLU's states have no bound, so calibration must see them all.
    states = recurrent(*operands, "all" if is_wanted[0] or kind == "relu" else "last", fine, stem)
    batch, steps, _ = states.shape
    last = cut(states, (range(batch), range(1) if backward else range(steps - 1, steps), range(size)))
    return [states, last, recurrent(*operands, "cell", fine, f"{stem}.cell")]
