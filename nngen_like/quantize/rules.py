"""How each kind of tensor is quantized."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..operators import add, avg_pool, conv2d, leaky_relu_base, max_pool, relu, scaled_add, sub
from ..operators.movement import Movement
from ..operators.storage import Storage, placeholder, variable
from ..operators.tensor import Operator, Tensor
from .context import Context
from .float_model import entry_for, fixed_value
from .linear import quantize_linear
from .sums import quantize_add_or_sub, quantize_average, quantize_scaled_add


@dataclass(frozen=True)
class Rule:
    rewrite: Callable[[Any, Context], Tensor]
    """Builds the integer tensor."""
    data: Callable[[Any], tuple[Tensor, ...]] = lambda op: op.args
    """The operands that lie on a grid. The rest are weights and coefficients, which `rewrite` deals with."""
    rescales: bool = False
    """Whether it can give its result on any grid, and saturates. If not, it shares a grid with its data."""
    true_zeros: Callable[[Any], tuple[Tensor, ...]] = lambda op: ()
    """The tensors in which it needs the integer 0 to stand for 0."""


def _input(tensor: placeholder, context: Context) -> Tensor:
    return placeholder(tensor.dtype, tensor.shape, tensor.name)


def _stored_data(tensor: Storage, context: Context) -> Tensor:
    result = variable(tensor.dtype, tensor.shape, tensor.name)
    result.set_value(context.grids[tensor].to_integers(fixed_value(tensor), tensor.dtype))
    return result


def _same_operator(op: Operator, context: Context) -> Tensor:
    def integer(operand: Any) -> Any:
        return tuple(map(integer, operand)) if isinstance(operand, tuple) else context.integer[operand]

    return type(op)(**op.arguments() | {name: integer(getattr(op, name)) for name in op.operand_names})


def _relu(op: relu, context: Context) -> Tensor:
    # On any other grid zero is the type's lowest value, and the operand's saturation has done the work.
    return _same_operator(op, context) if op in context.symmetric else context.integer[op.features]


_RULES: dict[type, Rule] = {
    placeholder: Rule(_input),
    Storage: Rule(_stored_data),
    conv2d: Rule(
        quantize_linear,
        data=lambda op: (op.input,),
        rescales=True,
        true_zeros=lambda op: (op,) if isinstance(op.act_func, leaky_relu_base) else (),
    ),
    scaled_add: Rule(quantize_scaled_add, data=lambda op: (op.a, op.b), rescales=True),
    add: Rule(quantize_add_or_sub, rescales=True),
    sub: Rule(quantize_add_or_sub, rescales=True),
    relu: Rule(_relu),
    leaky_relu_base: Rule(_same_operator, true_zeros=lambda op: (op,)),
    max_pool: Rule(_same_operator),
    avg_pool: Rule(
        quantize_average,
        rescales=True,
        true_zeros=lambda op: op.args if any(op.window.before + op.window.after) else (),
    ),
    Movement: Rule(_same_operator),
}


def rule_for(tensor: Tensor) -> Rule:
    return entry_for(_RULES, tensor)
