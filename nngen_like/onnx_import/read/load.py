"""Read an ONNX file, with its external weights."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import helper

from nngen_like.core.errors import InputError
from nngen_like.core.files import opened

from .limits import MOST_BYTES_COPIED, MOST_FILE_BYTES, MOST_PROTO_BYTES
from .mapped import is_worth_mapping, map_to


def load_model(path: Path, mapped: bool = False) -> onnx.ModelProto:
    """Its large weights stay in their files if they are `mapped`, as they always are in a large model."""
    with opened(path, "the model") as file:
        size = os.fstat(file.fileno()).st_size
        _check_bytes(path, size, MOST_PROTO_BYTES)
        data = file.read()
    try:
        model = onnx.load_model_from_string(data)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output or not model.opset_import:
        raise InputError(f"{path} is not an ONNX model, or is cut short; export or download it again")
    weights = list(model.graph.initializer)
    tensors = [*weights, *_held_by(model.graph), *(t for f in model.functions for t in _held_by(f))]
    external = {id(tensor): _byte_count(tensor) for tensor in tensors if tensor.data_location == tensor.EXTERNAL}
    _check_bytes(path, size := size + sum(external.values()), MOST_FILE_BYTES)
    mapped, position = mapped or size > MOST_BYTES_COPIED, 0
    for number, tensor in enumerate(tensors):
        may_stay = mapped and number < len(weights)
        if id(tensor) in external:
            _load_weight(tensor, external[id(tensor)], path, may_stay)
        elif may_stay and is_worth_mapping(tensor, len(raw := tensor.raw_data)):
            position = data.index(raw, position)  # the file has them in order
            map_to(tensor, os.path.realpath(path), position)
    # Protobuf frees nothing until the whole message goes.
    return onnx.load_model_from_string(model.SerializeToString()) if mapped else model


def _check_bytes(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"{path} takes {size:,} bytes with its weights, which is over the limit of {limit:,}; use a smaller model"
        )


def _held_by(graph: onnx.GraphProto | onnx.FunctionProto) -> Iterator[onnx.TensorProto]:
    """The tensors in the nodes' attributes, at any depth."""
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.HasField("t"):
            yield attribute.t
        if attribute.HasField("g"):
            yield from (*attribute.g.initializer, *_held_by(attribute.g))


def _byte_count(tensor: onnx.TensorProto) -> int:
    stated = {entry.key: entry.value for entry in tensor.external_data}
    try:
        if "length" in stated:
            return abs(int(stated["length"]))
        return abs(math.prod(tensor.dims)) * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    except (ValueError, KeyError):
        raise InputError(f"the weight {tensor.name!r} is damaged; export the model again") from None


def _load_weight(tensor: onnx.TensorProto, count: int, model: Path, may_stay: bool) -> None:
    stated = {entry.key: entry.value for entry in tensor.external_data}
    location, offset = stated.get("location", "").replace("\\", "/"), stated.get("offset", "0")
    if not location or not location.isprintable() or not offset.isdecimal():
        raise InputError(f"the weight {tensor.name!r} is damaged; export the model again")
    path = model.parent / location
    # Download caches make both files links into one other folder, so the model's real folder counts as well.
    real = Path(os.path.realpath(path))
    if not any(real.is_relative_to(folder) for folder in (model.parent.resolve(), model.resolve().parent)):
        raise InputError(
            f"{model} names the weight file {location!r}, which leaves the model's folder, so it is not read; "
            "save the model with its weights beside it"
        )
    if not real.is_file():
        raise InputError(f"the weight file {path} is missing; keep it beside {model.name}, under that name")
    with opened(path, "the weight file") as file:
        size, end = os.fstat(file.fileno()).st_size, int(offset) + count
        if size < end:
            raise InputError(
                f"the weight file {path} is cut short: it has {size:,} bytes, and {tensor.name!r} ends at {end:,}; "
                "copy or download it again"
            )
        if may_stay and is_worth_mapping(tensor, count):
            map_to(tensor, str(real), int(offset))
            return
        file.seek(int(offset))
        tensor.raw_data = file.read(count)
    tensor.ClearField("data_location")
    tensor.ClearField("external_data")
