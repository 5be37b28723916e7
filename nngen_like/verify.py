"""`ng.verify.<operator>`: each operator on arrays. A call builds a graph of that one operator, and evaluates it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from inspect import Parameter
from typing import Any

import numpy as np

from nngen_like.core.dtypes import DType, int8, int64, uint64
from nngen_like.core.errors import InputError
from nngen_like.operators import as_stored
from nngen_like.operators.activation import Activation
from nngen_like.operators.tensor import Tensor

from . import operators

_TYPE_KEYWORDS = {
    "arg": "arg_dtypes",
    "values": "value_dtypes",
    **{f"rshift_{stage}": f"vshamt_{stage}_dtype" for stage in ("mul", "sum", "out")},
}
_LISTS = "arg", "values"
_NEVER_NUMBERS = "bias", "scale"
_SATURATION_BITS = 32


@dataclass(frozen=True)
class _Form:
    """How a function here differs from its operator."""

    operands: tuple[str, ...] | None = None  # by default, the operator's own
    order_of: Callable[..., Any] | None = None
    renamed: Mapping[str, str] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)
    dropped: tuple[str, ...] = ()
    last: tuple[str, ...] = ()  # these follow the operands' types
    extra: Mapping[str, Any] = field(default_factory=dict)  # with their defaults; `adjust` takes them
    adjust: Callable[..., None] | None = None
    unnamed_types: Mapping[str, DType] = field(default_factory=dict)
    operator: type | None = None  # by default, the one of the function's name


def _set_input_scale(op: Activation, features_scale_factor: float | None) -> None:
    op.input_scale_factor = features_scale_factor


def _set_index_map(op: Any, features_scale: int, features_shamt: int, features_bias: int = 0) -> None:
    """NNgen's table functions take the index's formula in place of a scale factor."""
    given = as_stored.IndexMap(
        op.checked_integer("features_scale", features_scale),
        op.checked_integer("features_bias", features_bias),
        op.checked_integer("features_shamt", features_shamt, 0),
        is_nngens=True,
    )
    op.index_map = lambda: given


_INDEX = {"features_scale": 1, "features_shamt": 0}
_VIEWS = "input_shape", "filter_shape", "out_shape"
_POOLS = "max_pool", "avg_pool", "max_pool_serial", "avg_pool_serial"

_FORMS = {
    **dict.fromkeys(_POOLS, _Form(renamed={"strides": "stride"})),
    **dict.fromkeys(("reduce_max", "reduce_min"), _Form(order_of=operators.reduce_sum)),
    **dict.fromkeys(("binary_weight_conv2d", "ternary_weight_conv2d"), _Form(dropped=_VIEWS)),
    **dict.fromkeys(("full_imm_like", "ones_imm_like", "zeros_imm_like"), _Form(("x",), defaults={"dtype": int64})),
    **dict.fromkeys(("full_imm", "ones_imm", "zeros_imm"), _Form(defaults={"dtype": int64})),
    "log_weight_conv2d": _Form(dropped=_VIEWS, unnamed_types={"filter": int8}),
    "matmul": _Form(("a", "b", *operators.conv2d.operand_names[2:-1]), defaults={"transposed_b": True}),
    "normalize": _Form(dropped=("asymmetric_clip",)),
    "cast": _Form(("x",), defaults={"dtype": None}),
    "expand_dims": _Form(("input",)),
    "extern": _Form(last=("func",)),
    "leaky_relu": _Form(("features",)),
    "relu6": _Form(extra={"features_scale_factor": None}, adjust=_set_input_scale),
    "gelu": _Form(extra={"features_scale_factor": None}, adjust=_set_input_scale),
    **dict.fromkeys(("layer_norm", "rms_norm"), _Form(("x", "weight", "bias", "shamt"))),
    "scaled_dot_product_attention": _Form(operators.scaled_dot_product_attention.operand_names[:-1]),
    "sigmoid": _Form(operator=as_stored.sigmoid, extra=_INDEX, adjust=_set_index_map),
    "exp": _Form(operator=as_stored.exp, extra=_INDEX | {"features_bias": 0}, adjust=_set_index_map),
}
_NOT_COMPUTED = {
    *("placeholder", "variable", "constant", "full", "ones", "zeros", "full_like", "ones_like", "zeros_like"),
    *("eval", "is_elementwise_operator", "leaky_relu_base", "get_leaky_relu_op", "real_function", "ragged"),
    # These are built from the others.
    *("conv2d_transpose", "depth_to_space", "maximum", "minimum", "prelu", "resize", "space_to_depth", "split", "take"),
    *("take_rows", "top_k"),  # NNgen's module has none of these
}


def _type_keyword(operand: str) -> str:
    return _TYPE_KEYWORDS.get(operand, f"{operand}_dtype")


def _signature(operator: Any, form: _Form, operands: tuple[str, ...]) -> inspect.Signature:
    own = {
        name: Parameter(form.renamed.get(name, name), each.kind, default=form.defaults.get(name, each.default))
        for name, each in inspect.signature(form.order_of or operator).parameters.items()
        if name not in form.dropped
    }
    last = [own.pop(name) for name in form.last]
    added = dict.fromkeys(map(_type_keyword, operands)) | dict(form.extra)
    trailing = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=default) for name, default in added.items()]
    return inspect.Signature(sorted([*own.values(), *trailing, *last], key=lambda each: each.kind))


def _constant(name: str, value: Any, dtype: DType | None, unnamed: DType = int64) -> Tensor:
    if isinstance(value, Tensor):
        raise InputError(f"ng.verify takes arrays, but {name} is {value!r}; give its value, or call ng.eval")
    is_huge = isinstance(value, np.ndarray | np.generic) and value.dtype == np.uint64
    return operators.constant(value, dtype or (uint64 if is_huge else unnamed), name=name)


def _tensors(arguments: dict[str, Any], types: dict[str, Any], form: _Form) -> dict[str, Any]:
    """The operands that become tensors. Beside an array, a number stays a number and widens no result."""
    has_array = any(isinstance(arguments[name], np.ndarray | list | tuple) for name in types)
    tensors: dict[str, Any] = {}
    for name, dtype in types.items():
        value = arguments[name]
        if name in _LISTS and isinstance(value, list | tuple):
            dtypes = [None] * len(value) if dtype is None else dtype
            if not isinstance(dtypes, list | tuple) or len(dtypes) != len(value):
                raise InputError(f"{_type_keyword(name)} needs a type for each of the {len(value)} arrays of {name}")
            tensors[name] = [_constant(name, *pair) for pair in zip(value, dtypes, strict=True)]
        elif value is not None and not (np.isscalar(value) and has_array and not dtype and name not in _NEVER_NUMBERS):
            tensors[name] = _constant(name, value, dtype, form.unnamed_types.get(name, int64))
    return tensors


def _function(name: str) -> Callable[..., np.ndarray]:
    form = _FORMS.get(name, _Form())
    operator: Any = form.operator or getattr(operators, name)
    operands = operator.operand_names if form.operands is None else form.operands
    signature = _signature(operator, form, operands)
    fills_its_type = "asymmetric_clip" in inspect.signature(operator).parameters or form.adjust is _set_index_map

    def on_arrays(*args: Any, **keywords: Any) -> np.ndarray:
        bound = signature.bind(*args, **keywords)
        bound.apply_defaults()
        arguments = dict(bound.arguments)
        for theirs, ours in form.renamed.items():
            arguments[theirs] = arguments.pop(ours)
        types = {operand: arguments.pop(_type_keyword(operand)) for operand in operands}
        extra = {key: arguments.pop(key) for key in form.extra}
        tensors = _tensors(arguments, types, form)
        if fills_its_type and arguments["dtype"] is None and not all(types[operand] for operand in tensors):
            point = max((each.point for each in types.values() if isinstance(each, DType)), default=0)
            arguments["dtype"] = DType(_SATURATION_BITS, True, point)
        if isinstance(activation := arguments.get("act_func"), Activation):  # a layer's own, as NNgen wants
            arguments["act_func"] = type(activation)
        result = operator(**arguments | tensors)
        if isinstance(activation, Activation):
            result.act_func.input_scale_factor = activation.input_scale_factor or activation.features.scale_factor
        if form.adjust is not None:
            form.adjust(result, **extra)
        return operators.eval([result])[0]

    on_arrays.__name__ = on_arrays.__qualname__ = name
    on_arrays.__doc__ = operator.__doc__
    on_arrays.__signature__ = signature  # type: ignore[attr-defined]
    return on_arrays


_FUNCTIONS = {name: _function(name) for name in operators.__all__ if name not in _NOT_COMPUTED}


def get_leaky_relu_op(slope: int, rshift: int | None = None, dtype: DType | None = None) -> Callable[..., np.ndarray]:
    """`leaky_relu` with its slope and shift filled in."""
    leak = operators.get_leaky_relu_op(slope, rshift, dtype)
    return functools.partial(_FUNCTIONS["leaky_relu"], slope=leak.slope, rshift=leak.rshift, dtype=dtype)


__all__ = [*_FUNCTIONS, "get_leaky_relu_op"]
globals().update(_FUNCTIONS)
