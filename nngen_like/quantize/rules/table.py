"""How each kind of tensor is quantized."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from nngen_like import operators as ops
from nngen_like.operators.arithmetic import Shift
from nngen_like.operators.comparison import Comparison
from nngen_like.operators.hypot import hypot
from nngen_like.operators.indexed import struck_out
from nngen_like.operators.movement import Movement
from nngen_like.operators.prequantized import regrid, stepped_variable
from nngen_like.operators.real_kernel_call import RealKernelCall
from nngen_like.operators.recurrent import recurrent
from nngen_like.operators.reduction import Extreme, Position, Reduction
from nngen_like.operators.rows import Normalization
from nngen_like.operators.storage import Storage, placeholder, variable
from nngen_like.operators.tables import Tabulated
from nngen_like.operators.tensor import Tensor
from nngen_like.quantize.float_model import fixed_value, has_weights

from . import selection
from .attention import has_stored_bias, quantize_attention, quantize_softmax
from .context import Context, rebuilt
from .functions import quantize_by_table, quantize_extern
from .kept import quantize_regrid
from .kernels import quantize_kernel
from .linear import is_leaky, quantize_linear
from .norms import quantize_norm
from .pairs import quantize_pair
from .products import is_affine, quantize_hypot, quantize_magnitude, quantize_product, quantize_quotient
from .recurrence import quantize_recurrent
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
    by_channel: Pick = lambda op: ()
    """The tensors, of its result and its data, that may have a scale for each channel."""
    rescales: Callable[[Any], bool] = lambda op: False
    """Whether such scales would cost it a vector of multipliers that it does not have anyway."""
    is_plain_sum: Callable[[Any], bool] = lambda op: False
    """Whether it only adds its data, each times one number."""


def _stored_data(tensor: Storage, context: Context) -> Tensor:
    result = variable(tensor.dtype, tensor.shape, tensor.name)
    value = fixed_value(tensor) != 0 if tensor in context.masks else fixed_value(tensor)
    result.set_value(context.grids[tensor].to_integers(value, tensor.dtype))
    return result


def _args(op: Tensor) -> tuple[Tensor, ...]:
    return op.args


def _all(op: Tensor) -> tuple[Tensor, ...]:
    return op, *op.args


def _result(op: Tensor) -> tuple[Tensor, ...]:
    return (op,)


def _always(op: Tensor) -> bool:
    return True


def _of_layer(op: ops.conv2d) -> tuple[Tensor, ...]:
    """Weights that are already quantized cannot take in their input's scales."""
    return (op,) if isinstance(op.filter, stepped_variable) else (op, op.input)


def _unless_across_channels(op: Reduction) -> tuple[Tensor, ...]:
    return () if len(op.source.shape) - 1 in op.axes else _all(op)


def _has_no_coefficients(op: ops.scaled_add) -> bool:
    return not any(isinstance(each, Tensor) for each in (op.a_scale, op.b_scale, op.offset))


def _varies_by_channel(op: Tensor, x: Any, y: Any, z: Any = 0) -> bool:
    return is_affine(x, y, z) and any(isinstance(each, Tensor) and each.shape[-1] > 1 for each in (y, z))


def _product(*names: str) -> Rule:
    def rescales(op: Tensor) -> bool:
        return not _varies_by_channel(op, *_named(*names)(op))

    def is_plain_sum(op: Tensor) -> bool:
        x, *coefficients = _named(*names)(op)
        return is_affine(x, *coefficients) and rescales(op)

    rule = _of_operands(quantize_product, *names)
    return replace(rule, by_channel=_all, rescales=rescales, is_plain_sum=is_plain_sum)


def _named(*names: str) -> Pick:
    return lambda op: tuple(getattr(op, name) for name in names)


def _of_operands(rewrite: Callable[..., Tensor], *names: str) -> Rule:
    operands = _named(*names)
    return Rule(lambda op, context: rewrite(op, context, *operands(op)), data=operands)


def _sum(summands: Pick) -> Rule:
    return replace(
        _RESCALED, rewrite=lambda op, context: quantize_sum(op, context, *summands(op)), is_plain_sum=_always
    )


def _copy(rewrite: Callable[..., Tensor], copied: Pick = _args, **fields: Any) -> Rule:
    return Rule(rewrite, copied=copied, by_channel=lambda op: (op, *copied(op)), **fields)


def _tabulated(op: ops.conv2d) -> tuple[Tensor, ...]:
    return (op,) if isinstance(op.act_func, Tabulated) else ()


_RESCALED = Rule(quantize_sum, by_channel=_all, rescales=_always)
_TABLE = Rule(quantize_by_table, by_channel=_result, rescales=_always)
_PAIR = Rule(quantize_pair, _named("input", "filter"), true_zeros=lambda op: (op.input, op.filter, *_tabulated(op)))

_KERNEL = Rule(quantize_kernel, true_zeros=lambda op: (op, *op.args))
_KERNEL_ON_ONE_GRID = Rule(quantize_kernel, copied=_args, true_zeros=lambda op: (op,), makes_values=True)

_RULES: dict[type, Rule] = {
    placeholder: _copy(lambda tensor, context: rebuilt(tensor)),
    Storage: Rule(_stored_data, by_channel=_result),
    ops.full_imm: Rule(lambda op, context: rebuilt(op), is_whole=True),
    ops.conv2d: Rule(quantize_linear, data=_named("input"), true_zeros=_tabulated, by_channel=_of_layer),
    ops.scaled_add: replace(
        _RESCALED, rewrite=quantize_scaled_add, data=_named("a", "b"), is_plain_sum=_has_no_coefficients
    ),
    ops.add: _sum(lambda op: ((op.x, 1), (op.y, 1))),
    ops.sub: _sum(lambda op: ((op.x, 1), (op.y, -1))),
    ops.add_n: _sum(lambda op: tuple((x, 1) for x in op.arg)),
    ops.neg: _sum(lambda op: ((op.x, -1),)),
    ops.clip: _sum(lambda op: ((op.x, 1),)),
    Shift: _sum(lambda op: ((op.x, op.gain),)),
    ops.abs: Rule(quantize_magnitude),
    hypot: Rule(quantize_hypot),
    ops.multiply: _product("x", "y"),
    ops.scaled_multiply: _product("a", "b"),
    ops.multiply_add_rshift_clip: _product("x", "y", "z"),
    ops.div: _of_operands(quantize_quotient, "x", "y"),
    ops.scaled_div: _of_operands(quantize_quotient, "a", "b"),
    Comparison: Rule(
        selection.quantize_comparison, is_whole=True, by_channel=lambda op: op.args[: op.y == 0], rescales=_always
    ),
    ops.sign_binary: Rule(selection.quantize_sign, is_whole=True),
    ops.sign_ternary: Rule(selection.quantize_sign, is_whole=True),
    ops.where: _copy(selection.quantize_where, _named("x", "y")),
    ops.relu: _copy(selection.quantize_relu),
    ops.relu6: Rule(selection.quantize_relu, copied=_args),
    ops.leaky_relu_base: _copy(selection.same_operator, true_zeros=_result),
    Tabulated: _TABLE,
    ops.real_function: _TABLE,
    ops.gelu: _TABLE,
    ops.softmax: Rule(quantize_softmax, data=_named("x", "mask"), true_zeros=_named("mask")),
    Normalization: Rule(
        quantize_norm, data=_named("x"), true_zeros=lambda op: () if op.is_centred else (op.x,), by_channel=_result
    ),
    ops.scaled_dot_product_attention: Rule(
        quantize_attention,
        data=lambda op: (op.q, op.k, op.v, op.mask, op.lengths, None if has_stored_bias(op) else op.bias),
        true_zeros=lambda op: (op, *data_of(op)),
    ),
    ops.ragged: _copy(selection.quantize_ragged, _named("tokens")),
    ops.lerp: _copy(selection.quantize_lerp, _named("a", "b"), data=_named("a", "b")),
    # A step that adds the zero point would keep the pool out of the convolution's output stage.
    ops.max_pool: _copy(selection.same_operator, true_zeros=lambda op: tuple(filter(is_leaky, op.args))),
    ops.avg_pool: replace(
        _RESCALED,
        rewrite=quantize_average,
        true_zeros=lambda op: op.args if any(op.window.before + op.window.after) else (),
    ),
    ops.reduce_sum: Rule(quantize_reduce_sum, by_channel=_unless_across_channels, rescales=_always),
    Extreme: Rule(selection.same_operator, copied=_args, by_channel=_unless_across_channels),
    Position: Rule(selection.quantize_position, is_whole=True),
    Movement: _copy(selection.same_operator),
    ops.scaled_concat: _copy(selection.quantize_scaled_concat),
    ops.pad: _copy(selection.quantize_pad, _named("value", "pad_value"), data=_named("value")),
    ops.take_rows: Rule(selection.quantize_taken_rows, copied=_named("table")),
    struck_out: Rule(selection.quantize_struck_out, data=_named("x", "position"), is_whole=True),
    recurrent: Rule(quantize_recurrent, data=_named("projected", "hidden", "cell"), true_zeros=_result),
    regrid: Rule(quantize_regrid),
    ops.extern: Rule(quantize_extern),
}


def rule_for(tensor: Tensor) -> Rule:
    if isinstance(tensor, ops.leaky_relu_base) and isinstance(tensor.features, regrid):
        return _TABLE  # the grids on its two sides are given, and differ
    if isinstance(tensor, ops.matmul) and not has_weights(tensor):
        return _PAIR
    if isinstance(tensor, RealKernelCall):
        return _KERNEL_ON_ONE_GRID if tensor.recipe.shares_grid else _KERNEL
    if not (rules := [_RULES[kind] for kind in type(tensor).__mro__ if kind in _RULES]):
        raise tensor.refusal("the quantizer has no rule for this operator; give the graph integer weights yourself")
    return rules[0]


def data_of(op: Tensor) -> list[Tensor]:
    return [operand for operand in rule_for(op).data(op) if isinstance(operand, Tensor)]


def copied_of(op: Tensor) -> list[Tensor]:
    """Of its data."""
    copied, data = rule_for(op).copied, data_of(op)
    return [operand for operand in (copied(op) if copied else ()) if operand in data]


def is_weighted_sum(op: Tensor) -> bool:
    return rule_for(op).is_plain_sum(op) or (isinstance(op, ops.normalize) and is_affine(op.x, op.y, op.z))


def is_table(op: Tensor) -> bool:
    return rule_for(op) is _TABLE
