"""Large weights stay in their files, mapped into memory. The model only says where they lie, so it is cheap to copy."""

from __future__ import annotations

import functools
import math
import os

import numpy as np
import onnx
from onnx import helper, numpy_helper

_LEAST_BYTES = 1 << 14  # smaller ones may be sizes or axes, which onnx's own tools need


def is_mapped(tensor: onnx.TensorProto) -> bool:
    """Loading a model has read every other external weight."""
    return tensor.data_location == tensor.EXTERNAL


def is_worth_mapping(tensor: onnx.TensorProto, size: int) -> bool:
    is_plain = tensor.data_type in helper.get_all_tensor_dtypes() and _dtype(tensor).isbuiltin == 1
    return is_plain and _LEAST_BYTES <= size == math.prod(tensor.dims) * _dtype(tensor).itemsize


def map_to(tensor: onnx.TensorProto, file: str, offset: int) -> None:
    tensor.ClearField("raw_data")
    tensor.ClearField("external_data")
    tensor.data_location = tensor.EXTERNAL
    tensor.external_data.add(key="location", value=file)
    tensor.external_data.add(key="offset", value=str(offset))


def to_array(tensor: onnx.TensorProto) -> np.ndarray:
    if not is_mapped(tensor):
        return numpy_helper.to_array(tensor)
    file, offset = (entry.value for entry in tensor.external_data)
    data = _bytes_of(file, os.stat(file).st_mtime_ns)
    return np.frombuffer(data, _dtype(tensor), math.prod(tensor.dims), int(offset)).reshape(tensor.dims)


def _dtype(tensor: onnx.TensorProto) -> np.dtype:
    return helper.tensor_dtype_to_np_dtype(tensor.data_type)


@functools.lru_cache(maxsize=4)
def _bytes_of(file: str, version: int) -> np.ndarray:
    """A mapping takes a file descriptor, so a file's weights share one."""
    return np.memmap(file, np.uint8, "r")
