"""The importer's passes, in order."""

from __future__ import annotations

import onnx

from ..dtypes import DType, int8
from .convert import FloatModel, convert
from .drop_identities import drop_identities
from .drop_unused import drop_unused
from .fold_affine import fold_affine
from .fold_constants import fold_constants
from .fuse_activations import fuse_activations
from .read_graph import read_graph
from .split_tail import split_tail
from .unify_reshapes import unify_reshapes

PASSES = (fold_constants, drop_unused, drop_identities, unify_reshapes, fold_affine, fuse_activations, split_tail)


def import_model(model: onnx.ModelProto, activation_type: DType = int8, weight_type: DType = int8) -> FloatModel:
    """The types are those that the graph will have once it is quantized."""
    graph = read_graph(model)
    for rewrite in PASSES:
        rewrite(graph)
    return convert(graph, activation_type, weight_type)
