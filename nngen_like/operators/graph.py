"""Walking a graph, and running its integer model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from nngen_like.core.errors import InputError

from .cache import cache_pool
from .convolution import conv2d
from .elementwise import Elementwise
from .first_axis import ragged_part
from .host import extern
from .indexed import take_rows
from .movement import upsampling2d
from .sequences import pack_feeds
from .storage import Storage, placeholder
from .tensor import Operator, Tensor


def is_elementwise_operator(op: Any) -> bool:
    """Whether each element of the result comes from one element of each operand.

    Args:
        op: A tensor.
    """
    return isinstance(op, upsampling2d) or (isinstance(op, Elementwise) and not op.row_length)


def as_tensors(objs: Any) -> list[Tensor]:
    """A tensor, or a list or dict of them, as a list."""
    objs = objs.values() if isinstance(objs, Mapping) else objs
    tensors = list(objs) if isinstance(objs, Iterable) else [objs]
    if not tensors or not all(isinstance(tensor, Tensor) for tensor in tensors):
        raise InputError(f"expected the network's outputs, as a tensor or a list of tensors, not {objs!r}")
    return [tensor.current for tensor in tensors]


def walk(outputs: Iterable[Tensor]) -> list[Tensor]:
    """Every tensor that the outputs depend on: storage, then operators, each in the order of creation."""
    seen: set[Tensor] = set()
    stack = list(outputs)
    while stack:
        tensor = stack.pop()
        if tensor not in seen:
            seen.add(tensor)
            stack.extend(tensor.args)
    tensors = sorted(seen, key=lambda tensor: (isinstance(tensor, Operator), tensor.serial))
    names = Counter(tensor.name for tensor in tensors if isinstance(tensor, placeholder) and tensor.name is not None)
    for name, count in names.items():
        if count > 1:
            raise InputError(f"{count} inputs are named {name!r}; give each placeholder its own name")
    return tensors


def labels(tensors: Sequence[Tensor]) -> dict[Tensor, str]:
    """A name for each tensor of a walk. Its place numbers an unnamed one, and an operator whose name is taken."""
    taken: set[str] = set()
    names = {}
    for index, tensor in enumerate(tensors):
        name = tensor.name or f"{tensor.kind_name}_{index}"
        while name in taken and isinstance(tensor, Operator):
            name = f"{name}_{index}"
        names[tensor] = name
        taken.add(name)
    return names


def externs(outputs: Iterable[Tensor]) -> list[extern]:
    """In the order that the host is asked for them."""
    return [tensor for tensor in walk(outputs) if isinstance(tensor, extern)]


def consumers(tensors: Iterable[Tensor]) -> dict[Tensor, list[Tensor]]:
    """The operators that read each tensor, each once."""
    readers: dict[Tensor, list[Tensor]] = {tensor: [] for tensor in tensors}
    for tensor in readers:
        for arg in dict.fromkeys(tensor.args):
            readers[arg].append(tensor)
    return readers


def fed_value(tensor: Storage, value: Any, compact: bool = False) -> np.ndarray:
    """The integers of a stored tensor. A placeholder may be fed any number of samples along its first axis."""
    array = tensor.integers(value, compact)
    if array.squeeze().shape == tuple(n for n in tensor.shape if n > 1):
        return array.reshape(tensor.shape)  # NNgen's scripts add and leave out axes of size 1
    batched = isinstance(tensor, placeholder) and array.ndim == len(tensor.shape) and array.size > 0
    if array.shape[batched:] != tensor.shape[batched:]:
        raise tensor.refusal(f"it was fed the shape {array.shape}; reshape or transpose the data to {tensor.shape}")
    return array


def evaluate(outputs: Iterable[Tensor], feeds: Mapping[Tensor, Any]) -> list[np.ndarray]:
    """The integer model. Stored tensors that `feeds` lacks use their own values.

    A cache's pool is the array that `feeds` has for it, which is changed in place, or else starts as zeros.
    """
    outputs = list(outputs)
    tensors = walk(outputs)
    ragged = ragged_part(tensors)
    lengths = fed_value(ragged.source.lengths, feeds.get(ragged.source.lengths)) if ragged else np.zeros(0)
    uses = Counter([*outputs, *(arg for tensor in tensors for arg in tensor.args)])
    values: dict[Tensor, np.ndarray] = {}
    for tensor in tensors:
        if isinstance(tensor, Storage):
            continue
        assert isinstance(tensor, Operator)
        for arg in (arg for arg in tensor.args if isinstance(arg, Storage) and arg not in values):
            values[arg] = fed_value(arg, feeds.get(arg), compact=_reads_compactly(tensor, arg) and uses[arg] == 1)
        if isinstance(tensor, cache_pool):
            pool = feeds[tensor] if tensor in feeds else np.zeros(tensor.shape, np.int64)
            values[tensor] = tensor.append(pool, values, int(lengths.sum()))
        else:
            kind = object if tensor.dtype.exceeds_int64 else np.int64
            values[tensor] = tensor.compute(values).astype(kind, copy=False)
        if ragged and tensor in ragged.tensors:
            values[tensor] = ragged.cleared(values[tensor], lengths)
        for used in tensor.args:
            uses[used] -= 1
            if not uses[used]:
                del values[used]
    for stored in (each for each in outputs if isinstance(each, Storage)):
        values[stored] = fed_value(stored, feeds.get(stored))
    return [np.array(values[tensor], np.uint64 if tensor.dtype.exceeds_int64 else np.int64) for tensor in outputs]


def _reads_compactly(operator: Operator, operand: Tensor) -> bool:
    """Whether a large operand need not be copied into 64 bits first."""
    is_filter = isinstance(operator, conv2d) and operand is operator.filter and operator.has_linear_products
    return is_filter or (isinstance(operator, take_rows) and operand is operator.table)


def host_values(outputs: Iterable[Tensor], feeds: Mapping[Tensor, Any]) -> list[list[np.ndarray]]:
    """For each extern, its operands and then its result."""
    return [evaluate([*call.args, call], feeds) for call in externs(outputs)]


def feeds_by_name(tensors: Iterable[Tensor], named: Mapping[str, Any]) -> dict[Tensor, Any]:
    return {t: named[t.name] for t in tensors if isinstance(t, Storage) and t.name is not None and t.name in named}


def eval(objs: Any, /, **input_dict: Any) -> list[np.ndarray]:
    """Run the integer model that the hardware equals bit for bit. A keyword feeds the stored tensor of that name.

    Ragged inputs may come in any form that `simulate` takes, and ragged outputs come back in that form.

    Args:
        objs: The network's outputs: a tensor, or a list or dict of them.
        input_dict: An integer array for each placeholder, by its name.
    """
    outputs = as_tensors(objs)
    tensors = walk(outputs)
    feeds, unpack = pack_feeds(tensors, feeds_by_name(tensors, input_dict))
    return list(map(unpack, outputs, evaluate(outputs, feeds)))
