"""A graph as JSON: each node's constructor arguments and settings. It holds no weight values and no functions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from nngen_like import operators
from nngen_like.core.dtypes import DType

from . import as_stored
from .cache import cache_pool, cached_attention
from .coded_weights import binary_weight_matmul
from .convolution import conv2d
from .graph import labels
from .indexed import struck_out
from .kernel_call import KernelCall
from .octave_table import octave_lookup
from .storage import Storage, parameter, placeholder, variable
from .tensor import Operator, Tensor

# A file can name only these classes, so opening it runs no code of its choosing.
_CLASSES = {name: kind for name in operators.__all__ if isinstance(kind := getattr(operators, name), type)}
_CLASSES |= {"parameter": parameter, "KernelCall": KernelCall, "octave_lookup": octave_lookup}
_CLASSES |= {kind.__name__: kind for kind in (struck_out, cache_pool, cached_attention, binary_weight_matmul)}
# A name in a file keeps its arithmetic for good, so an operator whose arithmetic changes takes a new one.
_REVISED = "sigmoid", "exp", "relu6", "argmax", "argmin"
_CLASSES |= {f"{name}/2": _CLASSES[name] for name in _REVISED} | {name: getattr(as_stored, name) for name in _REVISED}
_NAMES = {kind: name for name, kind in _CLASSES.items()}
_SETTINGS = {"output_chainable": True, "requested_alignment": 1, "scale_factor": 1.0, "rank": None}
_SETTINGS |= dict.fromkeys(("cshamt_mul", "cshamt_sum", "cshamt_out", "block"))
"""What can change after construction, and shapes the hardware. Each with its usual value."""


def nodes_to_json(tensors: Sequence[Tensor]) -> list[dict[str, Any]]:
    """The tensors are those of a walk."""
    numbers, names = {tensor: number for number, tensor in enumerate(tensors)}, labels(tensors)
    ranks = sorted({tensor.rank for tensor in tensors if isinstance(tensor, Storage)})
    activations = (tensor.act_func if isinstance(tensor, conv2d) else tensor for tensor in tensors)
    scaled = {operand for each in activations if isinstance(each, Operator) for operand in each.scaled_operands}
    nodes = []
    for tensor in tensors:
        kind, arguments = type(tensor), tensor.arguments()
        settings = {name: getattr(tensor, name, None) for name in _SETTINGS}
        settings["scale_factor"] = tensor.scale_factor if tensor in scaled else 1.0
        if isinstance(tensor, Storage):
            settings["rank"] = ranks.index(tensor.rank) if len(ranks) > 1 else None
            if not isinstance(tensor, placeholder):
                kind = parameter if isinstance(tensor, parameter) else variable
                arguments = {"dtype": tensor.dtype, "shape": tensor.shape, "name": names[tensor]}
        elif isinstance(tensor, operators.extern):
            arguments["func"] = None
        elif any(map(_is_function, arguments.values())) or not _is_known(kind):
            raise tensor.refusal("it has a meaning only on real numbers; quantize the graph first")
        changed = {name: value for name, value in settings.items() if np.any(value != _SETTINGS[name])}
        encoded = {"arguments": arguments, "settings": changed}
        nodes.append({"operator": _encode_class(kind), **_encode(encoded, numbers)})
    return nodes


def nodes_from_json(nodes: Sequence[Mapping[str, Any]]) -> list[Tensor]:
    tensors: list[Tensor] = []
    for node in nodes:
        arguments = {name: _decode(value, tensors) for name, value in node["arguments"].items()}
        tensors.append(_decode_class(node["operator"])(**arguments))
    for tensor, node in zip(tensors, nodes, strict=True):  # last, since a reader's constructor asks for alignment
        tensor.requested_alignment = 1
        for name in _SETTINGS.keys() & node["settings"].keys():
            setattr(tensor, name, node["settings"][name])
    return tensors


def _is_function(value: Any) -> bool:
    return callable(value) and not isinstance(value, type)


def _is_known(kind: type) -> bool:
    return kind in _NAMES or issubclass(kind, operators.leaky_relu_base)


def _encode_class(kind: type) -> Any:
    if issubclass(kind, operators.leaky_relu_base):
        return {"slope": kind.slope, "rshift": kind.rshift}
    return _NAMES.get(kind, kind.__name__)


def _decode_class(data: Any) -> Any:
    return _CLASSES[data] if isinstance(data, str) else operators.get_leaky_relu_op(**data)


def _encode(value: Any, numbers: dict[Tensor, int]) -> Any:
    if isinstance(value, Tensor):
        return {"node": numbers[value]}
    if isinstance(value, DType):
        return {"dtype": asdict(value)}
    if isinstance(value, type):
        return {"operator": _encode_class(value)}
    if isinstance(value, dict):
        return {name: _encode(each, numbers) for name, each in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return [_encode(each, numbers) for each in value] if isinstance(value, tuple | list | range) else value


def _decode(data: Any, tensors: list[Tensor]) -> Any:
    match data:
        case {"node": number}:
            return tensors[number]
        case {"dtype": fields}:
            return DType(**fields)
        case {"operator": kind}:
            return _decode_class(kind)
        case list():
            return tuple(_decode(each, tensors) for each in data)
    return data
