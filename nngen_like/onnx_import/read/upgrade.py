"""Bring a model to the one form that the passes and onnx's evaluator know."""

from __future__ import annotations

import heapq
from collections import defaultdict

import onnx
from onnx import helper, inliner

from nngen_like.core.errors import InputError

from .branches import name_apart
from .expand_contrib import CONTRIB_FORMULAS
from .expand_dynamic import DYNAMIC_FORMULAS
from .expand_ml import ML_FORMULAS, add_label_outputs
from .expand_qonnx import QONNX_FORMULAS, declare_qonnx
from .expand_qoperators import QOPERATOR_FORMULAS, contrib_roundings
from .expand_rotary import ROTARY_FORMULAS
from .expansion import Formulas, expand, graphs_in, nodes_in, set_nodes
from .kernel_nodes import claim_nodes
from .nodes import label
from .old_opsets import OLDEST_OPSET, ONNX_ERRORS, with_modern_opset

_OPSET_OF_INT4_AND_INT16 = 21


def upgraded(original: onnx.ModelProto, *, with_kernels: bool = True, more: Formulas | None = None) -> onnx.ModelProto:
    """A copy with no local functions, a modern opset, and its nodes in an order that can run."""
    model = onnx.ModelProto()
    model.CopyFrom(original)
    for each in (*model.opset_import, *model.graph.node):
        if each.domain == "ai.onnx":
            each.domain = ""
    version = opsets_of(model).get("")
    if version is None:
        model.opset_import.append(helper.make_opsetid("", version := OLDEST_OPSET))
    if version > onnx.defs.onnx_opset_version():
        raise InputError(f"the model has opset {version}, which onnx {onnx.__version__} predates; upgrade onnx")
    _sort_nodes(model.graph)
    if with_kernels:
        claim_nodes(model)
    try:
        model = _inlined(model) if model.functions else model
    except ONNX_ERRORS as error:
        names = ", ".join(function.name for function in model.functions)
        cause = " ".join(str(error).split())
        raise InputError(f"onnx cannot inline the functions {names} ({cause}); export the model without them") from None
    name_apart(model.graph)
    _forget_shapes(model.graph)
    expand(model, QOPERATOR_FORMULAS)
    has_blocks = any(node.op_type == "MatMulNBits" for node in nodes_in(model.graph))
    least = (
        _OPSET_OF_INT4_AND_INT16
        if declare_qonnx(model) or has_blocks or contrib_roundings(model.graph)
        else OLDEST_OPSET
    )
    model = with_modern_opset(model, version, least)
    for node in contrib_roundings(model.graph):
        node.domain = ""
    add_label_outputs(model.graph)
    expand(
        model,
        {**CONTRIB_FORMULAS, **DYNAMIC_FORMULAS, **ML_FORMULAS, **ROTARY_FORMULAS, **QONNX_FORMULAS, **(more or {})},
    )
    _forget_shapes(model.graph)
    return model


def _forget_shapes(graph: onnx.GraphProto) -> None:
    """Those that a file declares inside it are often stale, and runtimes go by the data."""
    for each in graphs_in(graph):
        del each.value_info[:]
        for value in (*each.input, *each.output) if each is not graph else ():
            if value.type.HasField("tensor_type"):
                value.type.tensor_type.ClearField("shape")


def opsets_of(model: onnx.ModelProto) -> dict[str, int]:
    return {opset.domain: opset.version for opset in model.opset_import}


def captured(node: onnx.NodeProto) -> list[str]:
    """The values that the bodies of an If or a Loop read from outside."""
    names: list[str] = []
    for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {"", *(value.name for value in (*body.input, *body.initializer))}
        own.update(name for inner in body.node for name in inner.output)
        names += [name for inner in body.node for name in (*inner.input, *captured(inner)) if name not in own]
    return list(dict.fromkeys(names))


def _inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    if any(opsets_of(model).get(o.domain, o.version) != o.version for f in model.functions for o in f.opset_import):
        model = onnx.shape_inference.infer_shapes(model)  # converting a function needs the types at its calls
    return inliner.inline_local_functions(model, convert_version=True)


def _sort_nodes(graph: onnx.GraphProto) -> None:
    """ONNX demands this order, but graph editors append nodes at the end and ONNX Runtime lets them."""
    nodes, known = list(graph.node), {"", *(value.name for value in (*graph.input, *graph.initializer))}
    awaited = [{*node.input, *captured(node)} - known for node in nodes]
    readers = defaultdict(list)
    for number, names in enumerate(awaited):
        for name in names:
            readers[name].append(number)
    ready, order = [number for number, names in enumerate(awaited) if not names], []
    while ready:
        order.append(heapq.heappop(ready))
        for name in filter(None, nodes[order[-1]].output):
            if name in known:
                raise InputError(f"two of the model's values are named {name!r}; export the model again")
            known.add(name)
            for number in readers[name]:
                awaited[number].remove(name)
                if not awaited[number]:
                    heapq.heappush(ready, number)
    for node, names in zip(nodes, awaited, strict=True):
        if names:
            raise InputError(f"{label(node)} reads {min(names)!r}, which no earlier node gives; export the model again")
    for output in graph.output:
        if output.name not in known:
            raise InputError(f"no node gives the output {output.name!r}; export the model again")
    if order != sorted(order):
        set_nodes(graph, [nodes[number] for number in order])
