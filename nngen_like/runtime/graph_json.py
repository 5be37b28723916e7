"""The integer graph as JSON: each node's constructor arguments. The weights stay in the parameter file."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from .. import operators
from ..dtypes import DType
from ..operators.graph import externs, walk
from ..operators.storage import Storage, placeholder
from ..operators.tensor import Tensor
from ..placement import Placement

# A file can name only these classes, so opening a bundle runs no code of its choosing.
_CLASSES = {name: kind for name in operators.__all__ if isinstance(kind := getattr(operators, name), type)}


def graph_to_json(inputs: Sequence[Tensor], outputs: Sequence[Tensor], parameters_address: int) -> dict[str, Any]:
    """The graph must have been generated, so that its weights have their places."""
    numbers = {tensor: number for number, tensor in enumerate(walk(outputs))}
    calls, nodes = externs(outputs), []
    for tensor in numbers:
        kind, arguments, place = type(tensor), tensor.arguments(), {}
        if isinstance(tensor, Storage) and not isinstance(tensor, placeholder):
            kind, arguments = operators.variable, {"dtype": tensor.dtype, "shape": tensor.shape, "name": tensor.name}
            place = {"offset": tensor.addr - parameters_address, "row_length": tensor.aligned_shape[-1]}
        if isinstance(tensor, operators.extern):  # the manifest has its function
            arguments["func"], place = None, {"call": calls.index(tensor)}
        encoded = {name: _encode(value, numbers) for name, value in arguments.items()}
        nodes.append({"operator": _encode_class(kind), "arguments": encoded, **place})
    return {"nodes": nodes, "inputs": [numbers[t] for t in inputs], "outputs": [numbers[t] for t in outputs]}


def graph_from_json(
    data: dict[str, Any], parameters: np.ndarray, calls: Sequence[Callable[..., np.ndarray]]
) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
    """The graph's inputs and outputs."""
    tensors: list[Tensor] = []
    for node in data["nodes"]:
        arguments = {name: _decode(value, tensors) for name, value in node["arguments"].items()}
        if "call" in node:
            arguments["func"] = calls[node["call"]]
        tensor = _decode_class(node["operator"])(**arguments)
        if "offset" in node:
            placement = Placement("", tensor.dtype, tensor.shape, node["row_length"], node["offset"])
            tensor.set_value(placement.unpack(parameters[placement.address :]))
        tensors.append(tensor)
    return tuple(tensors[n] for n in data["inputs"]), tuple(tensors[n] for n in data["outputs"])


def _encode_class(kind: type) -> Any:
    if issubclass(kind, operators.leaky_relu_base):
        return {"slope": kind.slope, "rshift": kind.rshift}
    return kind.__name__


def _decode_class(data: Any) -> Any:
    return _CLASSES[data] if isinstance(data, str) else operators.get_leaky_relu_op(**data)


def _encode(value: Any, numbers: dict[Tensor, int]) -> Any:
    if isinstance(value, Tensor):
        return {"node": numbers[value]}
    if isinstance(value, DType):
        return {"dtype": asdict(value)}
    if isinstance(value, type):
        return {"operator": _encode_class(value)}
    return [_encode(each, numbers) for each in value] if isinstance(value, tuple | list) else value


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
