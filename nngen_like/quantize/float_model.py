"""What each operator means on real numbers: its formula with no rounding and no saturation."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from ..operators import add, avg_pool, conv2d, leaky_relu_base, max_pool, relu, scaled_add, sub
from ..operators.graph import walk
from ..operators.movement import Movement
from ..operators.storage import Storage, placeholder
from ..operators.tensor import Tensor

Entry = TypeVar("Entry")
Read = Callable[[Any], np.ndarray]
"""Gives the value of an operand: a tensor, or a Python number."""


def entry_for(table: Mapping[type, Entry], tensor: Tensor) -> Entry:
    """The table's entry for the nearest of the tensor's classes."""
    for kind in type(tensor).__mro__:
        if kind in table:
            return table[kind]
    raise tensor.refusal("the quantizer has no rule for this operator; give the graph integer weights yourself")


def leak(op: leaky_relu_base) -> float:
    return op.slope / 2**op.rshift


def unfolded(op: conv2d, image: np.ndarray) -> np.ndarray:
    """A row for each output pixel, which holds that pixel's window."""
    taps = op.window.taps(image.reshape(-1, *op.input_shape[1:]), 0)
    return np.concatenate(list(taps), axis=3).reshape(-1, op.terms_per_sum)


def affine_form(op: conv2d, read: Read) -> tuple[np.ndarray, np.ndarray]:
    """A row of weights and a bias for each output channel, with the layer's scale and shifts worked in."""

    def shift(stage: str) -> np.ndarray:
        return read(op.channel_operand(f"rshift_{stage}")) + (getattr(op, f"cshamt_{stage}") or 0)

    gain = read(op.channel_operand("scale")) / 2 ** shift("out") * np.ones(op.filter_shape[0], np.float32)
    weights = read(op.filter).reshape(-1, op.terms_per_sum) * (gain / 2 ** (shift("mul") + shift("sum")))[:, None]
    return weights, read(op.channel_operand("bias")) * gain


def _convolution(op: conv2d, read: Read) -> np.ndarray:
    if op.pad_value != 0:
        raise op.refusal("a pad_value belongs to a graph that is already quantized; leave it out")
    weights, bias = affine_form(op, read)
    result = (unfolded(op, read(op.input)) @ weights.T + bias).reshape(-1, *op.shape[1:])
    return result if op.act_func is None else entry_for(_MEANINGS, op.act_func)(op.act_func, lambda _: result)


def _scaled_add(op: scaled_add, read: Read) -> np.ndarray:
    return (read(op.a) * read(op.a_scale) + read(op.b) * read(op.b_scale) + read(op.offset)) / 2 ** read(op.shamt)


_MEANINGS: dict[type, Callable[[Any, Read], np.ndarray]] = {
    conv2d: _convolution,
    scaled_add: _scaled_add,
    add: lambda op, read: read(op.x) + read(op.y),
    sub: lambda op, read: read(op.x) - read(op.y),
    relu: lambda op, read: np.maximum(read(op.features), 0),
    leaky_relu_base: lambda op, read: read(op.features) * np.where(read(op.features) < 0, leak(op), 1),
    max_pool: lambda op, read: functools.reduce(np.maximum, op.window.taps(read(op.value), -np.inf)),
    avg_pool: lambda op, read: np.mean(list(op.window.taps(read(op.value), 0)), axis=0),
    Movement: lambda op, read: op.move(*map(read, op.args)),
}


def trace_floats(outputs: Iterable[Tensor], feeds: Mapping[Tensor, np.ndarray]) -> Iterator[tuple[Tensor, np.ndarray]]:
    """Every tensor with its value, operands first. A value is kept only while something still needs it."""
    tensors = walk(outputs)
    uses = Counter(arg for tensor in tensors for arg in tensor.args)
    values: dict[Tensor, np.ndarray] = {}

    def read(operand: Any) -> np.ndarray:
        return values[operand] if isinstance(operand, Tensor) else np.asarray(operand, np.float32)

    for tensor in tensors:
        with np.errstate(all="ignore"):  # calibration names the tensor that overflows
            if isinstance(tensor, Storage):
                value = feeds.get(tensor, tensor.value)
                if value is None:
                    raise tensor.refusal("it has no value; call set_value(...) on it, or give samples of it")
            else:
                value = entry_for(_MEANINGS, tensor)(tensor, read)
            values[tensor] = np.asarray(value, np.float32)
        yield tensor, values[tensor]
        for arg in tensor.args:
            uses[arg] -= 1
            if not uses[arg]:
                del values[arg]


def evaluate_floats(outputs: Iterable[Tensor], feeds: Mapping[Tensor, np.ndarray]) -> list[np.ndarray]:
    """The float model. Stored tensors that `feeds` lacks use their own values."""
    outputs = list(outputs)
    values = {tensor: value for tensor, value in trace_floats(outputs, feeds) if tensor in outputs}
    return [values[tensor] for tensor in outputs]


def fixed_value(operand: Any) -> np.ndarray:
    """The value of a weight, a coefficient or a Python number."""
    if not isinstance(operand, Tensor):
        return np.asarray(operand, np.float64)
    if any(isinstance(tensor, placeholder) for tensor in walk([operand])):
        raise operand.refusal("it is used as a weight but depends on an input; only stored weights can be quantized")
    return evaluate_floats([operand], {})[0].astype(np.float64)
