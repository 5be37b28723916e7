"""Rewrite an imported model of padded batches into one that computes only the tokens that its mask shows."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from nngen_like import operators as ops
from nngen_like.core.boundary import Arrangement, Port
from nngen_like.core.dtypes import int32
from nngen_like.core.errors import InputError
from nngen_like.core.packing import Packing
from nngen_like.onnx_import import FloatModel
from nngen_like.onnx_import.partition.host_masks import BLIND
from nngen_like.operators.first_axis import ragged_part
from nngen_like.operators.graph import consumers, walk
from nngen_like.operators.tensor import Tensor
from nngen_like.operators.token_graph import NeedsPadding, TokenGraph
from nngen_like.runtime.host.conventions import CHECK
from nngen_like.runtime.host.host_graph import HostGraph

from .noise import noise_samples

_MASK_CODINGS = (1, 0), (0, 1), (0, -10000)  # what a model's input holds for a token, and for padding


def import_ragged(load: Callable[[list[str]], FloatModel], capacity: int | None = None) -> FloatModel:
    """`load` imports the model, with more nodes left to the host.

    The host also gets what needs the padded layout, such as position embeddings and pooling, if it lies at an end.
    """
    host: list[str] = []
    model, takes_positions = load(host), False
    while True:
        try:
            return _rewritten(model, capacity, takes_positions)
        except NeedsPadding as refusal:
            name = _node_name(refusal.op, model)
            if name is not None and name not in host and (smaller := _at_an_end(load, [*host, name], model)):
                host, model = [*host, name], smaller
            elif takes_positions:
                raise
            else:
                takes_positions = True


def _at_an_end(load: Callable[[list[str]], FloatModel], host: list[str], before: FloatModel) -> FloatModel | None:
    """The model with those nodes on the host, unless the hardware would have to call it for the last."""
    try:
        model = load(host)
    except InputError:
        return None
    return model if _count_calls(model) <= _count_calls(before) else None


def _count_calls(model: FloatModel) -> int:
    return sum(isinstance(tensor, ops.extern) for tensor in walk(model.output_tensors))


def _node_name(op: Tensor, model: FloatModel) -> str | None:
    """The importer names an operator after its node's output. One without a name serves what reads it."""
    readers, ports = consumers(walk(model.output_tensors)), {t: port.name for port, t in model.outputs.items()}
    while (op.name is None or isinstance(op, ops.placeholder)) and readers[op]:
        op = readers[op][0]
    return op.name or ports.get(op)


def _rewritten(model: FloatModel, capacity: int | None, takes_positions: bool) -> FloatModel:
    tensors = walk(model.output_tensors)
    mask_port, mask = _padding_mask(model, tensors)
    sequences, longest = mask.shape[0], mask.shape[-1]
    capacity = sequences * longest if capacity is None else capacity
    if not longest <= capacity <= sequences * longest:
        raise InputError(
            f"--max-tokens {capacity}: give from {longest}, which is one whole sequence, to {sequences * longest}, "
            f"which is {sequences} of them; or change --shape"
        )
    graph = _RaggedGraph(mask, capacity, takes_positions)
    for tensor in tensors:
        graph.add(tensor)
    model = _with_constant_inputs(model, graph.positional) if graph.positional else model
    for port, tensor in (*model.inputs.items(), *model.outputs.items()):
        if tensor is not mask:
            graph.check_port(port, tensor)
    outputs = {port: graph.twins[tensor] for port, tensor in model.outputs.items()}
    ragged_part(walk(outputs.values()))

    model = replace(model, ends=replace(model.ends, head=model.ends.head and _taking_empty_sequences(model.ends.head)))
    packing = _with_mask_input(model, Packing(sequences, longest, capacity, mask_port.name))
    return replace(
        model,
        inputs={port: graph.inputs[tensor] for port, tensor in model.inputs.items()},
        outputs=outputs,
        ends=replace(model.ends, packing=packing._replace(token_results=_token_results(model, packing))),
        roundings=tuple(replace(each, tensor=graph.twins.get(each.tensor, each.tensor)) for each in model.roundings),
    )


def _padding_mask(model: FloatModel, tensors: Sequence[Tensor]) -> tuple[Port, Tensor]:
    attentions = [op for op in tensors if isinstance(op, ops.scaled_dot_product_attention)]
    masks = {op.mask and _unshaped(op.mask) for op in attentions}
    found = [(port, tensor) for port, tensor in model.inputs.items() if {tensor} == masks]
    if not found or any(op.mask_shape != (op.sizes.batch, 1, 1, op.sizes.queries) for op in attentions):
        raise InputError(
            "--ragged takes the lengths from a padding mask: a (batch, tokens) input that every attention of the "
            f"model reads. {'This model has none' if attentions else 'This model has no attention'}; "
            "export it with its attention mask as an input, or leave out --ragged"
        )
    return found[0]


def _unshaped(tensor: Tensor) -> Tensor:
    return _unshaped(tensor.tensor) if type(tensor) is ops.reshape else tensor


class _RaggedGraph(TokenGraph):
    flag = "--ragged"

    def __init__(self, mask: Tensor, capacity: int, takes_positions: bool) -> None:
        super().__init__(mask.length, capacity)
        self.mask, self.lengths = mask, ops.placeholder(int32, mask.shape[:1], f"{mask.name}.lengths")
        self.inputs: dict[Tensor, Tensor] = {mask: self.lengths}
        self.positional: dict[Tensor, np.ndarray] | None = {} if takes_positions else None

    def add(self, tensor: Tensor) -> None:
        if _unshaped(tensor) is self.mask:
            return
        if not isinstance(tensor, ops.scaled_dot_product_attention) and self.mask in map(_unshaped, tensor.args):
            raise self.refusal(tensor, f"its operand {self.mask!r} has no row for each token of the result")
        super().add(tensor)

    def of_input(self, tensor: Tensor) -> Tensor:
        self.inputs[tensor] = ops.placeholder(tensor.dtype, self.shape_of(tensor), tensor.name)
        return ops.ragged(self.inputs[tensor], self.lengths, self.mask.shape[-1])

    def of_attention(self, op: ops.scaled_dot_product_attention) -> Tensor:
        changes: dict[str, Any] = {name: self.by_head(op, getattr(op, name)) for name in "qkv"}
        changes |= {"mask": None, "heads_first": False}
        return type(op)(**op.arguments() | changes)

    def by_position(self, op: Tensor, operand: Tensor) -> Tensor:
        """It becomes an input, of which the host gives each token its own row, as for rotary angles."""
        value = getattr(operand, "value", None)
        if self.positional is None or value is None or op.shape[:2] != (self.lengths.length, self.mask.shape[-1]):
            return super().by_position(op, operand)
        aligned = value.reshape((1,) * (len(op.shape) - value.ndim) + value.shape)
        spread = np.broadcast_to(aligned, (*op.shape[:2], *aligned.shape[2:]))
        known = (each for each, other in self.positional.items() if np.array_equal(other, spread))
        padded = next(known, None) or ops.placeholder(
            operand.dtype, spread.shape, f"{operand.name}.{len(self.positional)}"
        )
        if padded not in self.positional:
            self.positional[padded] = spread
            self.add(padded)
        return self.twins[padded]

    def check_port(self, port: Port, tensor: Tensor) -> None:
        """The host moves whole tokens, so they must come first in the model's own layout too."""
        tokens = np.arange(tensor.length) // max(tensor.length // self.tokens, 1)
        if tensor not in self.twins or (port.arrangement.apply(tokens).ravel() != tokens).any():
            raise InputError(
                f"--ragged needs {port.name!r}, of the shape {port.shape}, to begin with the axes (batch, tokens); "
                "transpose it outside the model, or leave out --ragged"
            )


def _with_constant_inputs(model: FloatModel, constants: Mapping[Tensor, np.ndarray]) -> FloatModel:
    """The head gives each."""
    head = model.ends.head or HostGraph(
        helper.make_model(
            helper.make_graph([], "host", [], []), ir_version=8, opset_imports=[helper.make_opsetid("", 17)]
        ).SerializeToString()
    )
    proto, inputs = onnx.load_model_from_string(head.model), dict(model.inputs)
    for tensor, value in constants.items():
        name, shape = str(tensor.name), tensor.shape
        proto.graph.node.append(
            helper.make_node("Constant", [], [name], value=numpy_helper.from_array(value.astype(np.float32)))
        )
        proto.graph.output.append(helper.make_empty_tensor_value_info(name))
        inputs[Port(name, shape, "float32", Arrangement(shape, tuple(range(len(shape))), shape))] = tensor
    nodes = (*head.nodes, *(f"Constant {tensor.name!r}" for tensor in constants))
    return replace(model, inputs=inputs, ends=replace(model.ends, head=HostGraph(proto.SerializeToString(), nodes)))


def _with_mask_input(model: FloatModel, packing: Packing) -> Packing:
    """The head may compute the mask, so this tries which of the model's inputs it follows."""
    inputs, shape = model.ends.inputs, (packing.sequences, packing.longest)
    if others := [each.name for each in inputs if each.shape[0] != packing.sequences]:
        raise InputError(f"--ragged needs the batch of {shape[0]} as the first axis of the input {others[0]!r} too")
    pattern = np.random.default_rng(1).random(shape) < 0.5
    noise, patterns = noise_samples(inputs, 1), (pattern, ~pattern)
    candidates = sorted((each for each in inputs if each.shape == shape), key=lambda each: each.name != packing.mask)
    for each, (shown, hidden) in itertools.product(candidates, _MASK_CODINGS):
        if hidden < 0 and np.dtype(each.type).kind != "f":
            continue
        trials = (noise | {each.name: np.where(seen, shown, hidden)} for seen in patterns)
        with suppress(InputError):  # the head's checks refuse a wrong coding
            masks = [model.ends.before(trial)[packing.mask].reshape(shape) != 0 for trial in trials]
            if np.array_equal(masks, patterns):
                return packing._replace(mask_input=each.name, shown=shown, hidden=hidden)
    raise InputError(
        f"--ragged finds no input of the shape {shape} that the attention's mask {packing.mask!r} follows; "
        "export the model with a mask that is 1 for a token and 0 for padding, or leave out --ragged"
    )


def _taking_empty_sequences(head: HostGraph) -> HostGraph:
    """The importer's head refuses a query that sees no key. A token sees itself, so here that is only padding."""
    model = onnx.load_model_from_string(head.model)
    for node in model.graph.node:
        if node.doc_string.startswith(CHECK) and BLIND in node.doc_string:
            node.CopyFrom(onnx.helper.make_node("Identity", node.input[:1], list(node.output), node.name))
    return replace(head, model=model.SerializeToString())


def _token_results(model: FloatModel, packing: Packing) -> tuple[str, ...]:
    """The results with a row for each token. The hardware computes no padding, so nothing else may depend on it."""
    ends, shape = model.ends, (packing.sequences, packing.longest)
    seen = np.broadcast_to(np.arange(shape[1]) < (shape[1] + 1) // 2, shape)
    mask = np.where(seen, packing.shown, packing.hidden)
    values = ends.before(noise_samples(ends.inputs, 1) | {packing.mask_input: mask})
    values |= noise_samples(list(model.outputs), 1)
    (whole,) = ends.after(values)
    by_token = [name for name in ends.results if whole[name].shape[:2] == shape]
    found = {name for name in by_token if whole[name].ndim > 2}  # (batch, features) may only look like tokens
    for port, tensor in model.outputs.items():
        (cleared,) = ends.after(values | {port.name: values[port.name].reshape(seen.size, -1) * seen.reshape(-1, 1)})
        for name in ends.results:
            a, b = whole[name], cleared[name]
            if name != port.name and np.array_equal(a, b, equal_nan=True):
                continue
            if name != port.name and not (name in by_token and np.array_equal(a[seen], b[seen], equal_nan=True)):
                raise NeedsPadding(
                    tensor,
                    f"--ragged computes nothing at padded places, and the result {name!r} depends on them; "
                    "apply the mask where the model pools its tokens, or leave out --ragged",
                )
            found.add(name)
    return tuple(name for name in by_token if name in found)
