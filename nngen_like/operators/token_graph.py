"""Rewrite a graph of padded sequences into one whose first axis counts tokens."""

from __future__ import annotations

import itertools
import math
import operator
from typing import Any

from nngen_like import operators as ops
from nngen_like.core.boundary import Shape
from nngen_like.core.errors import InputError
from nngen_like.operators.elementwise import Elementwise
from nngen_like.operators.real_kernel_call import RealKernelCall
from nngen_like.operators.rearranging import reshaped
from nngen_like.operators.reduction import Reduction
from nngen_like.operators.tensor import Tensor

_MIXES = "it does not treat each token alone, and only attention may mix tokens"


class NeedsPadding(InputError):
    """A refusal that stands only if the host cannot take `op`."""

    def __init__(self, op: Tensor, message: str) -> None:
        super().__init__(message)
        self.op = op


class TokenGraph:
    """A padded tensor's first axes count its `tokens`. Its twin has one axis of the `capacity` in their place."""

    flag: str  # that asked for it

    def __init__(self, tokens: int, capacity: int) -> None:
        self.tokens, self.capacity = tokens, capacity
        self.twins: dict[Tensor, Tensor] = {}

    def add(self, tensor: Tensor) -> None:
        """Operands first."""
        if isinstance(tensor, ops.placeholder):
            self.twins[tensor] = self.of_input(tensor)
        elif any(arg in self.twins for arg in tensor.args):
            self.twins[tensor] = self.rebuilt(tensor)

    def of_input(self, tensor: Tensor) -> Tensor:
        raise NotImplementedError

    def of_attention(self, op: ops.scaled_dot_product_attention) -> Tensor:
        raise NotImplementedError

    def by_position(self, op: Tensor, operand: Tensor) -> Tensor:
        """The twin of a stored operand that has a row for each position."""
        raise self.refusal(op, f"its operand {operand!r} depends on a token's position")

    def refusal(self, op: Tensor, reason: str) -> NeedsPadding:
        return NeedsPadding(
            op, f"{self.flag} cannot build {op!r}: {reason}. Move it out of the model, or leave out {self.flag}"
        )

    def _first_axes(self, tensor: Tensor) -> tuple[int, Shape]:
        """How many axes it takes to count the tokens, and the twin's axes in their place."""
        for count, size in enumerate(itertools.accumulate(tensor.shape, operator.mul), 1):
            if not size % self.tokens:
                more = size // self.tokens
                return count, (self.capacity, more) if more > 1 else (self.capacity,)
        raise self.refusal(tensor, f"it has no row for each of the batch's {self.tokens} tokens")

    def shape_of(self, tensor: Tensor) -> Shape:
        count, first = self._first_axes(tensor)
        shape = (*first, *tensor.shape[count:])
        return shape if len(shape) > 1 else (*shape, 1)

    def twin(self, op: Tensor, arg: Tensor) -> Tensor:
        if arg not in self.twins:
            raise self.refusal(op, f"its operand {arg!r} belongs to places in the padded batch, and not to tokens")
        return reshaped(self.twins[arg], self.shape_of(arg))

    def _axis(self, op: Tensor, axis: int) -> int:
        """In the twin of the operator's first operand."""
        count, first = self._first_axes(op.args[0])
        if axis < count:
            raise self.refusal(op, _MIXES)
        return axis - count + len(first)

    def rebuilt(self, op: Tensor) -> Tensor:
        if type(op) is ops.reshape:
            source, shape = self.twin(op, op.tensor), self.shape_of(op)
            return ops.reshape(source, shape, op.dtype, op.name) if op.name else reshaped(source, shape)
        if isinstance(op, ops.scaled_dot_product_attention):
            if op.bias is not None:
                raise self.refusal(op, "it has a bias on its scores, which depends on the tokens' positions")
            twin = self.of_attention(op)
        else:
            twin = type(op)(**(op.arguments() | self._changes(op)))
        if twin.length * self.tokens != op.length * self.capacity:
            raise self.refusal(op, _MIXES)
        return reshaped(twin, self.shape_of(op))

    def _changes(self, op: Tensor) -> dict[str, Any]:
        """To the arguments of its constructor."""
        if isinstance(op, RealKernelCall):  # the user's functions then see one long sequence, with the same other axes
            count, first = self._first_axes(op)
            if not len(first) <= count < len(op.shape):
                raise self.refusal(op, "a kernel needs the tokens on axes of their own, ahead of the last")
        if isinstance(op, Elementwise):
            axis = {"axis": -1} if isinstance(op, ops.softmax) else {}
            if op.row_length:
                self._axis(op, len(op.shape) - 1)
            return axis | {name: self._broadcast(op, getattr(op, name)) for name in op.operand_names}
        if isinstance(op, ops.take_rows) and op.table not in self.twins:
            return {"indices": self.twin(op, op.indices)}
        if isinstance(op, ops.matmul) and isinstance(op.filter, ops.take_rows):
            return {"a": self.twin(op, op.input), "b": self.twin(op, op.filter)}
        if isinstance(op, ops.concat):
            return {"values": [self.twin(op, value) for value in op.values], "axis": self._axis(op, op.axis)}
        source, (count, first) = self.twin(op, op.args[0]), self._first_axes(op.args[0])
        if isinstance(op, ops.matmul) and self.twins.keys().isdisjoint(op.args[1:]) and len(op.filter.shape) <= 2:
            self._axis(op, len(op.input.shape) - 1)
            return {"a": source}
        if isinstance(op, Reduction):
            return {"input_tensor": source, "axis": [self._axis(op, axis) for axis in op.axes], "keep_dims": True}
        if isinstance(op, ops.transpose) and op.axes[:count] == tuple(range(count)):
            return {"a": source, "perm": (*range(len(first)), *(self._axis(op, axis) for axis in op.axes[count:]))}
        if isinstance(op, ops.slice_) and op.spans[:count] == tuple(map(range, op.value.shape[:count])):
            whole = (None,) * len(first)
            return {"value": source} | {key: whole + getattr(op, key)[count:] for key in ("begins", "ends", "strides")}
        raise self.refusal(op, _MIXES)

    def by_head(self, op: ops.scaled_dot_product_attention, arg: Tensor) -> Tensor:
        _, tokens, heads, size = op.in_own_order(*arg.shape)
        if op.heads_first and 1 not in (tokens, heads):
            raise self.refusal(op, "its operands have their heads before their tokens")
        return reshaped(self.twin(op, arg), (self.capacity, heads, size))

    def _broadcast(self, op: Elementwise, operand: Any) -> Any:
        if isinstance(operand, tuple):
            return tuple(self._broadcast(op, each) for each in operand)
        if not isinstance(operand, Tensor) or operand in op.tables:
            return operand
        count, _ = self._first_axes(op)
        shape = (1,) * (len(op.shape) - len(operand.shape)) + operand.shape
        if operand in self.twins and shape[:count] == op.shape[:count]:
            return self.twin(op, operand)
        if operand in self.twins:
            raise self.refusal(op, f"its operand {operand!r} has no row for each token of the result")
        if math.prod(shape[:count]) > 1:
            return self.by_position(op, operand)
        if len(operand.shape) <= len(self.shape_of(op)):
            return operand
        if not isinstance(operand, ops.variable):
            return ops.reshape(operand, shape[count:])
        constant = type(operand)(operand.dtype, shape[count:], operand.name)
        constant.set_value(operand.value)
        return constant
