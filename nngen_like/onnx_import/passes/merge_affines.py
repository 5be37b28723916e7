"""Make one node of each run of arithmetic with constants that no linear operator has taken in."""

from __future__ import annotations

from nngen_like.onnx_import.convert.affine import affine_of, then, varying_input
from nngen_like.onnx_import.read.nodes import Graph


def merge_affines(graph: Graph) -> None:
    for node in graph.nodes:
        if not (affine := affine_of(graph, node)):
            continue
        while (follower := graph.sole_reader(node.output)) and (later := affine_of(graph, follower)):
            affine = then(affine, later)
            graph.bypass(node, follower)
        node.op_type, node.inputs, node.attributes = "Affine", [varying_input(graph, node)], {}
        node.gain, node.offset = affine
