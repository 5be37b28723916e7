"""A decoder with a key-value cache, as a model of one whole sequence whose inputs are rows of tables.

With its cache empty and its positions given, all of an export's masks and rotary angles are constants. Those that have
a row for each position become tables, as the embeddings are. A second look, at the last token of a full cache, tells
which these are, and shows that attention sees every earlier token.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from nngen_like.core.dtypes import int16
from nngen_like.core.errors import InputError

from .convert.conversion import FloatModel
from .importer import import_model
from .passes.drop_unused import drop_unused
from .passes.fold_constants import fold_constants
from .read.branches import take_branches
from .read.expand_rotary import DECODER_FORMULAS
from .read.expansion import set_nodes
from .read.nodes import Graph
from .read.read_graph import read_graph
from .read.upgrade import upgraded

TOKENS, LOGITS = "input_ids", "logits"
_PAST = re.compile(r"past.*(key|value)")
_EXPORT = "export it with optimum's task text-generation-with-past"


class Table(NamedTuple):
    """An input of the body has one of the `rows` at each place on its `axis`."""

    rows: np.ndarray
    axis: int
    by_token: bool  # else by position


@dataclass(frozen=True)
class Decoder:
    """`body` is the ONNX model that `model` was imported from."""

    body: onnx.ModelProto
    model: FloatModel
    tables: Mapping[str, Table]

    @property
    def vocabulary(self) -> int:
        return min(len(table.rows) for table in self.tables.values() if table.by_token)

    def samples(self, ids: np.ndarray, starts: np.ndarray) -> dict[str, np.ndarray]:
        """The body's inputs for sequences of tokens that begin at these positions."""
        positions = starts[:, None] + np.arange(ids.shape[1])
        return {
            name: np.concatenate([np.moveaxis(rows[each], 0, axis) for each in (ids if by_token else positions)])
            for name, (rows, axis, by_token) in self.tables.items()
        }


def import_decoder(file: onnx.ModelProto, context: int, tokens: int) -> Decoder:
    """The body takes `tokens`, which are more than one and fewer than the `context`."""
    body = _fixed(file, 0, tokens)
    whole, last = _folded(body), _folded(_fixed(file, context - 1, 1))
    axes = _by_position(whole, last, tokens, context)
    everywhere = _folded(_fixed(file, 0, context), list(axes))
    tables, same = _embeddings(whole), {}
    for name, axis in axes.items():
        rows = np.moveaxis(everywhere.constants[name], axis, 0)
        if not np.allclose(rows[-1], last.constants[name].squeeze(axis), 1e-3, 1e-3):
            raise InputError(f"{name!r} at a position depends on how many tokens run at once; give a shorter --context")
        known = (other for other, each in tables.items() if each.axis == axis and np.array_equal(each.rows, rows))
        same[name] = next(known, name)  # each layer may make its own
        tables.setdefault(same[name], Table(rows, axis, False))
    _cut_at(body, whole, {name: name for name in tables} | same)
    model = import_model(body, int16, host_softmax=False)
    if model.ends.head or model.ends.tail:
        raise InputError(f"the decoder needs the host for more than sampling; {_EXPORT}, or leave out --context")
    return Decoder(body, model, {port.name: tables[port.name] for port in model.inputs})


def _fixed(file: onnx.ModelProto, past: int, tokens: int) -> onnx.ModelProto:
    """A batch of one with no padding, whose only input is its tokens, and whose only output is their logits."""
    model = onnx.ModelProto()
    model.CopyFrom(file)
    graph, weights = model.graph, {tensor.name for tensor in file.graph.initializer}
    inputs = {value.name: value.type.tensor_type for value in file.graph.input if value.name not in weights}
    if TOKENS not in inputs or not any(map(_PAST.match, inputs)) or all(x.name != LOGITS for x in graph.output):
        raise InputError(f"--context needs a decoder with {TOKENS}, past_key_values and {LOGITS}; {_EXPORT}")
    given = {"attention_mask": np.ones((1, past + tokens)), "position_ids": np.arange(past, past + tokens)[None]}
    for name, declared in inputs.items():
        if _PAST.match(name) and len(dims := declared.shape.dim) == 4 and dims[1].dim_value and dims[3].dim_value:
            given[name] = np.zeros((1, dims[1].dim_value, past, dims[3].dim_value))
        elif name != TOKENS and name not in given:
            raise InputError(
                f"--context does not know the decoder's input {name!r}; give --fix {name}=VALUE, or {_EXPORT}"
            )
        if name != TOKENS:
            dtype = helper.tensor_dtype_to_np_dtype(declared.elem_type)
            graph.initializer.append(numpy_helper.from_array(given[name].astype(dtype), name))
    del graph.input[:], graph.output[:]
    graph.input.append(helper.make_tensor_value_info(TOKENS, inputs[TOKENS].elem_type, (1, tokens)))
    graph.output.append(helper.make_empty_tensor_value_info(LOGITS))
    model.ir_version = max(model.ir_version, 4)
    return upgraded(model, more=DECODER_FORMULAS)


def _folded(model: onnx.ModelProto, outputs: list[str] | None = None) -> Graph:
    """With `outputs`, only as far as they need: at the context's length, each mask would take its square."""
    graph = read_graph(model)
    if outputs is not None:
        owners = {name: node for node in graph.nodes if node.op_type == "If" for name in _inner_names(node.proto)}
        graph.outputs = [owners[name].output if name in owners else name for name in outputs]
    drop_unused(graph)
    fold_constants(graph)
    for node in graph.nodes:
        if node.fault and node.op_type in ("Gather", "Slice", "Reshape") and graph.constants.keys() >= {*node.inputs}:
            raise InputError(f"{node} fails at this context's last position ({node.fault}); give a shorter --context")
    return graph


def _inner_names(node: onnx.NodeProto) -> list[str]:
    inner = [each for attribute in node.attribute for each in attribute.g.node]
    return [name for each in inner for name in (*each.output, *_inner_names(each))]


def _by_position(whole: Graph, last: Graph, tokens: int, context: int) -> dict[str, int]:
    """The constants that have a row for each token, and on which axis."""
    axes = {}
    for name in dict.fromkeys(name for node in whole.nodes for name in node.inputs if name in whole.folded):
        value, at_end = whole.constants[name], last.constants.get(name)
        if value.dtype.kind in "iu" or at_end is None:
            continue
        differing = [axis for axis, (a, b) in enumerate(zip(value.shape, at_end.shape, strict=False)) if a != b]
        if len(differing) == 1 and (value.shape[differing[0]], at_end.shape[differing[0]]) == (tokens, 1):
            axes[name] = differing[0]
        elif np.any(at_end != at_end.flat[0]) if differing else not np.array_equal(value, at_end):
            raise InputError(
                f"{name!r} treats the {context:,} tokens of a full cache unequally, as a sliding window or ALiBi does, "
                "and the cache knows only plain causal attention; for a window, give a --context within it"
            )
    return axes


def _embeddings(graph: Graph) -> dict[str, Table]:
    ids, tables = {TOKENS}, {}
    for node in (node for node in graph.nodes if not ids.isdisjoint(node.inputs)):
        if node.op_type in ("Reshape", "Cast", "Identity", "Squeeze", "Unsqueeze") and graph.holds_integers(
            node.output
        ):
            ids.add(node.output)
        elif node.op_type == "Gather" and node.inputs[0] in graph.constants and not node.attributes.get("axis"):
            table, axis = graph.constants[node.inputs[0]], int(np.argmax(graph.shapes[node.inputs[1]]))
            rows = table.reshape(len(table), *np.delete(graph.shapes[node.output], axis))
            tables[node.output] = Table(rows, axis, True)
        else:
            raise InputError(f"{node} reads the tokens, and only a Gather from a constant table may; {_EXPORT}")
    return tables


def _cut_at(model: onnx.ModelProto, folded: Graph, inputs: Mapping[str, str]) -> None:
    """Each of these values becomes an input, or a copy of the one that it is mapped to."""
    graph = model.graph
    take_branches(graph, folded.branches)
    graph.initializer.append(numpy_helper.from_array(np.zeros(folded.shapes[TOKENS], folded.types[TOKENS]), TOKENS))
    del graph.input[:]
    nodes = [helper.make_node("Identity", [source], [name]) for name, source in inputs.items() if name != source]
    set_nodes(graph, nodes + [node for node in graph.node if inputs.keys().isdisjoint(node.output)])
    for name in dict.fromkeys(inputs.values()):
        graph.input.append(
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(folded.types[name]), folded.shapes[name]
            )
        )
