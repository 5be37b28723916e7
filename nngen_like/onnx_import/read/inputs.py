"""The model's inputs, and the sizes of their dynamic axes."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from nngen_like.core.boundary import Shape
from nngen_like.core.errors import InputError

from .limits import MOST_VALUE_ELEMENTS, check_size
from .rebatch import rebatch


def model_inputs(model: onnx.ModelProto) -> dict[str, tuple[Shape, np.dtype]]:
    """The shape and type of each input. A dynamic first axis is 1, as is any other axis of the same name."""
    values = _inputs(model)
    batches = {dim.dim_param for value in values for dim in _dims(value)[:1]} - {"", "?"}
    all_axes = [axis for value in values for axis in _declared(value)]
    return {value.name: (_shape(value, batches, all_axes), _type(value)) for value in values}


def fix_shapes(model: onnx.ModelProto, settings: Sequence[str]) -> None:
    """Each setting is INPUT=1,3,224,224, or just the sizes where there is one input, or AXIS=224."""
    inputs = {value.name: value for value in _inputs(model)}
    named = [(dim.dim_param, dim) for value in inputs.values() for dim in _dims(value) if dim.dim_param]
    for setting in settings:
        name, _, text = setting.rpartition("=")
        words = re.split(r"\s*[,x]\s*|\s+", text.strip("[](), "))
        if not all(re.fullmatch(r"0*[1-9][0-9]{0,17}", word) for word in words):
            raise InputError(f"--shape {setting}: give sizes of 1 or more, such as --shape INPUT=1,3,224,224")
        sizes, name = [int(word) for word in words], name or (next(iter(inputs)) if len(inputs) == 1 else "")
        if name in inputs:
            _change_batch(model, inputs[name], sizes)
            _fix_input(inputs[name], sizes, setting)
        elif len(sizes) == 1 and name in dict(named):
            for dim in (dim for axis, dim in named if axis == name):
                dim.dim_value = sizes[0]
        else:
            known = ", ".join(f"{value.name!r} {_declared(value)}" for value in inputs.values())
            raise InputError(f"--shape {setting}: name an input, or a dynamic axis and one size; there is {known}")


def fix_values(model: onnx.ModelProto, settings: Sequence[str]) -> None:
    """Each setting is INPUT=VALUE, or INPUT=1,2,3. That input becomes a constant."""
    for setting in settings:
        inputs, (name, _, text) = {value.name: value for value in _inputs(model)}, setting.rpartition("=")
        if name not in inputs:
            raise InputError(f"--fix {setting}: give INPUT=VALUE, for one of {', '.join(map(repr, inputs))}")
        dtype, words = _type(inputs[name]), re.split(r"[,\s]+", text.lower().strip("[](), "))
        shape = [max(dim.dim_value, 1) for dim in _dims(inputs[name])]
        try:
            numbers = np.array([{"true": 1, "false": 0}.get(word, word) for word in words], np.float64)
            value = np.full(shape, numbers.reshape(shape if len(words) > 1 else ()))
        except ValueError:
            raise InputError(f"--fix {setting}: give one number, or one for each element of {shape}") from None
        if dtype.kind != "f" and not (np.isfinite(value).all() and (value.astype(dtype) == value).all()):
            raise InputError(f"--fix {setting}: the input {name!r} takes {dtype}, which cannot hold that")
        model.graph.input.remove(inputs[name])
        model.graph.initializer.append(numpy_helper.from_array(value.astype(dtype), name))
        model.ir_version = max(model.ir_version, 4)  # before that, every weight had to be an input


def _change_batch(model: onnx.ModelProto, value: onnx.ValueInfoProto, sizes: Sequence[int]) -> None:
    """Of every input that has this one's."""
    dims = _dims(value)
    if len(dims) != len(sizes) or not 0 < (old := dims[0].dim_value) != sizes[0]:
        return
    batched = [each for each in _inputs(model) if _declared(each)[:1] == [old] and (old > 1 or len(_dims(each)) > 1)]
    rebatch(model, [each.name for each in (value, *batched)], old, sizes[0])
    for each in value, *batched:
        _dims(each)[0].dim_value = sizes[0]


def _fix_input(value: onnx.ValueInfoProto, sizes: Sequence[int], setting: str) -> None:
    if not value.type.tensor_type.HasField("shape"):
        value.type.tensor_type.shape.dim.extend(onnx.TensorShapeProto.Dimension() for _ in sizes)
    dims = _dims(value)
    if len(dims) != len(sizes) or any(0 < dim.dim_value != size for dim, size in zip(dims, sizes, strict=True)):
        raise InputError(
            f"--shape {setting}: the input {value.name!r} has the shape {_declared(value)}; "
            "give a size for every axis, and keep those that are fixed, but for the batch"
        )
    for dim, size in zip(dims, sizes, strict=True):
        dim.dim_value = size


def _inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in model.graph.initializer}  # old files list these as inputs too
    return [value for value in model.graph.input if value.name not in weights]


def _dims(value: onnx.ValueInfoProto) -> list[onnx.TensorShapeProto.Dimension]:
    return list(value.type.tensor_type.shape.dim)


def _declared(value: onnx.ValueInfoProto) -> list[int | str]:
    return [dim.dim_value if dim.dim_value > 0 else dim.dim_param or "?" for dim in _dims(value)]


def _shape(value: onnx.ValueInfoProto, batches: set[str], all_axes: list[int | str]) -> Shape:
    if not value.type.tensor_type.HasField("shape"):
        raise InputError(f"the input {value.name!r} has no shape; give it one with --shape {value.name}=1,3,224,224")
    declared = _declared(value)
    sizes = [1 if isinstance(n, str) and (axis == 0 or n in batches) else n for axis, n in enumerate(declared)]
    shape = tuple(size for size in sizes if isinstance(size, int))
    if len(shape) < len(sizes):
        example = ",".join(str(size) if isinstance(size, int) else "SIZE" for size in sizes)
        for_decoder = ", or for a decoder give --context N" * any("past" in str(size) for size in all_axes)
        raise InputError(
            f"the input {value.name!r} has the shape {declared}, and hardware needs a fixed size on every axis; "
            f"choose them with --shape {value.name}={example}{for_decoder}"
        )
    check_size(f"the input {value.name!r}", shape, MOST_VALUE_ELEMENTS)
    return shape


def _type(value: onnx.ValueInfoProto) -> np.dtype:
    code = value.type.tensor_type.elem_type
    dtype = helper.tensor_dtype_to_np_dtype(code) if code in helper.get_all_tensor_dtypes() else np.dtype(object)
    if dtype.kind not in "biuf" or dtype.isbuiltin != 1:
        kind = "strings" if code == onnx.TensorProto.STRING else dtype.name if code else "no tensor"
        raise InputError(f"the input {value.name!r} takes {kind}; export the model with float or integer inputs")
    return dtype
