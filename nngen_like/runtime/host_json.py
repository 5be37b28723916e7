"""The host's side of a model as JSON, which names an ONNX file for each graph."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from nngen_like.core.boundary import Port, Value
from nngen_like.core.dtypes import DType
from nngen_like.core.grid import Grid, OnGrids
from nngen_like.core.packing import Packing
from nngen_like.core.paging import CacheLayout
from nngen_like.core.records import from_record

from .host import Ends, HostFunction, HostGraph
from .input_range import InputRange, Limits

Read = Callable[[str], bytes]
"""Gives the content of one of the bundle's files."""


def host_graph_to_json(graph: HostGraph | None, file: str, files: dict[str, bytes]) -> dict[str, Any] | None:
    """Adds the graph's file to `files`."""
    if graph is None:
        return None
    files[file] = graph.model
    return {"file": file, "bytes": len(graph.model), "nodes": graph.nodes}


def host_graph_from_json(data: dict[str, Any], read: Read) -> HostGraph:
    model = read(data["file"])
    if len(model) != data["bytes"]:
        raise ValueError(f"{data['file']} has {len(model)} bytes, not {data['bytes']}")
    return HostGraph(model, tuple(data["nodes"]))


def ends_to_json(ends: Ends, files: dict[str, bytes]) -> dict[str, Any]:
    return {
        "inputs": [asdict(each) for each in ends.inputs],
        "results": ends.results,
        "ragged": ends.ragged,
        "head": host_graph_to_json(ends.head, "head.onnx", files),
        "tail": host_graph_to_json(ends.tail, "tail.onnx", files),
        "packing": ends.packing and ends.packing._asdict(),
        "cache": ends.cache and ends.cache._asdict(),
        "state": ends.state,
    }


def ends_from_json(data: dict[str, Any], read: Read) -> Ends:
    head, tail = (data[end] and host_graph_from_json(data[end], read) for end in ("head", "tail"))
    inputs = from_record(tuple[Value, ...], data["inputs"])
    packing = data["packing"] and from_record(Packing, data["packing"])
    cache = CacheLayout(**data["cache"]) if data.get("cache") else None
    state = tuple((name, source) for name, source in data.get("state", ()))
    return Ends(inputs, tuple(data["results"]), tuple(data["ragged"]), head, tail, packing, cache, state)


def call_to_json(call: Any, file: str, files: dict[str, bytes]) -> dict[str, Any]:
    """`call` is the function of a quantized extern."""
    function = call.function
    return {
        "graph": host_graph_to_json(function.graph, file, files),
        "operands": [
            asdict(port) | grid_to_json(grid) for port, grid in zip(function.operands, call.operands, strict=True)
        ],
        "result": asdict(function.result) | grid_to_json(call.result) | {"dtype": asdict(call.dtype)},
    }


def call_from_json(data: dict[str, Any], read: Read) -> OnGrids:
    operands, result = data["operands"], data["result"]
    graph = host_graph_from_json(data["graph"], read)
    function = HostFunction(graph, from_record(tuple[Port, ...], operands), from_record(Port, result))
    return OnGrids(function, tuple(map(grid_from_json, operands)), grid_from_json(result), DType(**result["dtype"]))


def grid_to_json(grid: Grid) -> dict[str, Any]:
    return {"scale": _number_or_list(grid.scale), "zero_point": _number_or_list(grid.zero_point)}


def grid_from_json(data: dict[str, Any]) -> Grid:
    return Grid(*(np.array(each) if isinstance(each, list) else each for each in (data["scale"], data["zero_point"])))


def range_to_json(expected: InputRange | None) -> dict[str, Any] | None:
    if expected is None:
        return None
    columns = map(_number_or_list, np.transpose(expected.limits))
    return dict(zip(Limits._fields, columns, strict=True)) | {"expects_large": expected.expects_large}


def range_from_json(data: dict[str, Any] | None) -> InputRange | None:
    if data is None:
        return None
    rows = np.column_stack([data[field] for field in Limits._fields]).tolist()
    return InputRange(tuple(map(Limits._make, rows)), data["expects_large"])


def _number_or_list(values: Any) -> Any:
    return np.squeeze(values).tolist()
