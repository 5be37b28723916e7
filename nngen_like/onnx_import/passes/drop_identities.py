"""Remove the nodes that change no value at inference."""

from __future__ import annotations

from nngen_like.onnx_import.read.nodes import Graph, Node


def drop_identities(graph: Graph) -> None:
    for node in graph.nodes:
        if node.output not in graph.shapes or not _is_identity(graph, node):
            continue
        source = node.inputs[0]
        if node.output in graph.outputs:  # the name must stay, and a reshape to the same shape is free
            node.op_type, node.inputs, node.attributes = "Reshape", [source], {}
            continue
        graph.nodes.remove(node)
        for reader in graph.readers(node.output):
            reader.inputs = [source if name == node.output else name for name in reader.inputs]


def _is_identity(graph: Graph, node: Node) -> bool:
    if node.op_type == "Dropout":
        training = [graph.constants.get(name, True) for name in node.inputs[2:] if name]
        return node.has_only("seed") and not any(training)
    if node.op_type in ("Cast", "CastLike"):
        before, after = graph.types[node.inputs[0]], graph.types[node.output]
        # No integer that the hardware holds needs over 32 bits.
        is_wide_enough = (
            after.char in "efd" or before == after or (before.kind in "iub" and after.str[1:] in ("i4", "i8"))
        )
        return node.has_only("to", "saturate", "round_mode") and is_wide_enough
    if node.op_type == "Concat":
        return len(node.inputs) == 1
    return node.op_type == "Identity" and node.has_only()
