"""Leave a final Softmax, and any rearranging after it, to the host."""

from __future__ import annotations

from typing import Any

from ..boundary import HostStep
from .graph import Graph, Node
from .movement import transpose_order

_STARTS_TAIL = ("Softmax", "LogSoftmax")


def split_tail(graph: Graph) -> None:
    # The host can take a node if it can also take all that follows.
    options: dict[Node, dict[str, Any]] = {}
    for node in reversed(graph.nodes):
        found = _host_options(graph, node)
        if found is not None and all(reader in options for reader in graph.readers(node.output)):
            options[node] = found
    for node in reversed(options):
        if node.op_type in _STARTS_TAIL or any(step.output in node.inputs for step in graph.tail):
            graph.tail.append(HostStep(node.op_type, tuple(node.inputs), node.output, options[node]))
            graph.nodes.remove(node)


def _host_options(graph: Graph, node: Node) -> dict[str, Any] | None:
    if not graph.shapes.get(node.output):
        return None
    if node.op_type in _STARTS_TAIL and node.has_only("axis"):
        return {"axis": node.attributes.get("axis", -1)}
    if node.op_type == "Transpose" and node.has_only("perm"):
        return {"perm": transpose_order(node.attributes.get("perm"), graph.shapes[node.output])}
    if node.op_type == "Reshape" and node.has_only():
        return {"shape": graph.shapes[node.output]}
    return None
