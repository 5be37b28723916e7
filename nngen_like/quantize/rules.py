"""How each kind of tensor is quantized."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .. import operators as ops
from ..operators.arithmetic import Shift
from ..operators.comparison import Comparison
from ..operators.movement import Movement
from ..operators.prequantized import regrid
from ..operators.real_kernel_call import RealKernelCall
from ..operators.reduction import Extreme, Position
from ..operators.rows import Normalization
from ..operators.storage import Storage, placeholder, variable
from ..operators.tables import Tabulated
from ..operators.tensor import Tensor
from . import selection
from .attention import quantize_attention, quantize_softmax
from .context import Context, rebuilt
from .float_model import entry_for, fixed_value, has_weights, shift_gain
from .functions import quantize_by_table, quantize_extern
from .kept import quantize_regrid
from .kernels import quantize_kernel
from .linear import is_leaky, quantize_linear
from .norms import quantize_norm
from .pairs import quantize_pair
from .products import quantize_magnitude, quantize_product, quantize_quotient
from .sums import quantize_average, quantize_reduce_sum, quantize_scaled_add, quantize_sum

Pick = Callable[[Any], tuple[Any, ...]]
"""Chooses among an operator and its operands."""


@dataclass(frozen=True)
class Rule:
    rewrite: Callable[[Any, Context], Tensor]
    """Builds the integer tensor."""
    data: Pick = lambda op: op.args
    """The operands that lie on a grid. The rest are weights and coefficients, which `rewrite` deals with."""
    copied: Pick | None = None
    """The operands whose values the result takes over, and whose grid it shares if it can.

    With None, it can give its result on any grid, and saturates.
    """
    is_whole: bool = False
    """Whether the result is a truth value, a position or another whole number, which is not scaled."""
    true_zeros: Pick = lambda op: ()
    """The tensors in which it needs the integer 0 to stand for 0."""
    makes_values: bool = False
    """Whether it computes on the `copied` operands, so that their grid must hold its result too."""


def _stored_data(tensor: Storage, context: Context) -> Tensor:
    result = variable(tensor.dtype, tensor.shape, tensor.name)
    value = fixed_value(tensor) != 0 if tensor in context.masks else fixed_value(tensor)
    result.set_value(context.grids[tensor].to_integers(value, tensor.dtype))
    return result


def _args(op: Tensor) -> tuple[Tensor, ...]:
    return op.args


def _named(*names: str) -> Pick:
    return lambda op: tuple(getattr(op, name) for name in names)


def _of_operands(rewrite: Callable[..., Tensor], *names: str) -> Rule:
    operands = _named(*names)
    return Rule(lambda op, context: rewrite(op, context, *operands(op)), data=operands)


def _sum(summands: Pick) -> Rule:
    return Rule(lambda op, context: quantize_sum(op, context, *summands(op)))


def _tabulated(op: ops.conv2d) -> tuple[Tensor, ...]:
    return (op,) if isinstance(op.act_func, Tabulated) else ()


_PAIR = Rule(quantize_pair, _named("input", "filter"), true_zeros=lambda op: (op.input, op.filter, *_tabulated(op)))

_KERNEL = Rule(quantize_kernel, true_zeros=lambda op: (op, *op.args))
_KERNEL_ON_ONE_GRID = Rule(quantize_kernel, copied=_args, true_zeros=lambda op: (op,), makes_values=True)

_RULES: dict[type, Rule] = {
    placeholder: Rule(lambda tensor, context: rebuilt(tensor), copied=_args),
    Storage: Rule(_stored_data),
    ops.full_imm: Rule(lambda op, context: rebuilt(op), is_whole=True),
    ops.conv2d: Rule(quantize_linear, data=_named("input"), true_zeros=_tabulated),
    ops.scaled_add: Rule(quantize_scaled_add, data=_named("a", "b")),
    ops.add: _sum(lambda op: ((op.x, 1), (op.y, 1))),
    ops.sub: _sum(lambda op: ((op.x, 1), (op.y, -1))),
    ops.add_n: _sum(lambda op: tuple((x, 1) for x in op.arg)),
    ops.neg: _sum(lambda op: ((op.x, -1),)),
    ops.clip: _sum(lambda op: ((op.x, 1),)),
    Shift: _sum(lambda op: ((op.x, shift_gain(op)),)),
    ops.abs: Rule(quantize_magnitude),
    ops.multiply: _of_operands(quantize_product, "x", "y"),
    ops.scaled_multiply: _of_operands(quantize_product, "a", "b"),
    ops.multiply_add_rshift_clip: _of_operands(quantize_product, "x", "y", "z"),
    ops.div: _of_operands(quantize_quotient, "x", "y"),
    ops.scaled_div: _of_operands(quantize_quotient, "a", "b"),
    Comparison: Rule(selection.quantize_comparison, is_whole=True),
    ops.sign_binary: Rule(selection.quantize_sign, is_whole=True),
    ops.sign_ternary: Rule(selection.quantize_sign, is_whole=True),
    ops.where: Rule(selection.quantize_where, copied=_named("x", "y")),
    ops.relu: Rule(selection.quantize_relu, copied=_args),
    ops.leaky_relu_base: Rule(selection.same_operator, copied=_args, true_zeros=lambda op: (op,)),
    Tabulated: Rule(quantize_by_table),
    ops.real_function: Rule(quantize_by_table),
    ops.gelu: Rule(quantize_by_table),
    ops.softmax: Rule(quantize_softmax, data=_named("x", "mask"), true_zeros=_named("mask")),
    Normalization: Rule(quantize_norm, data=_named("x"), true_zeros=lambda op: () if op.is_centred else (op.x,)),
    ops.scaled_dot_product_attention: Rule(
        quantize_attention, data=_named("q", "k", "v", "mask", "lengths"), true_zeros=lambda op: (op, *data_of(op))
    ),
    ops.ragged: Rule(selection.quantize_ragged, copied=_named("tokens")),
    ops.lerp: Rule(selection.quantize_lerp, data=_named("a", "b"), copied=_named("a", "b")),
    # A step that adds the zero point would keep the pool out of the convolution's output stage.
    ops.max_pool: Rule(selection.same_operator, copied=_args, true_zeros=lambda op: tuple(filter(is_leaky, op.args))),
    ops.avg_pool: Rule(
        quantize_average, true_zeros=lambda op: op.args if any(op.window.before + op.window.after) else ()
    ),
    ops.reduce_sum: Rule(quantize_reduce_sum),
    Extreme: Rule(selection.same_operator, copied=_args),
    Position: Rule(selection.quantize_position, is_whole=True),
    Movement: Rule(selection.same_operator, copied=_args),
    ops.scaled_concat: Rule(selection.quantize_scaled_concat, copied=_args),
    ops.pad: Rule(selection.quantize_pad, data=_named("value"), copied=_named("value", "pad_value")),
    regrid: Rule(quantize_regrid),
    ops.extern: Rule(quantize_extern),
}


def rule_for(tensor: Tensor) -> Rule:
    if isinstance(tensor, ops.leaky_relu_base) and isinstance(tensor.features, regrid):
        return _RULES[ops.real_function]  # the grids on its two sides are given, and differ
    if isinstance(tensor, ops.matmul) and not has_weights(tensor):
        return _PAIR
    if isinstance(tensor, RealKernelCall):
        return _KERNEL_ON_ONE_GRID if tensor.recipe.shares_grid else _KERNEL
    return entry_for(_RULES, tensor)


def data_of(op: Tensor) -> list[Tensor]:
    return [operand for operand in rule_for(op).data(op) if isinstance(operand, Tensor)]
