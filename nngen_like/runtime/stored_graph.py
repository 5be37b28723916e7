"""A bundle's integer graph. Its weights stay in the parameter file, and its externs' functions in the manifest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nngen_like.core.block_codes import BlockCodes
from nngen_like.core.placement import Placement
from nngen_like.core.tight_rows import TightRows
from nngen_like.operators import extern, variable
from nngen_like.operators.graph import externs, walk
from nngen_like.operators.graph_json import nodes_from_json, nodes_to_json
from nngen_like.operators.storage import Storage, placeholder
from nngen_like.operators.tensor import Tensor


def graph_to_json(inputs: Sequence[Tensor], outputs: Sequence[Tensor], parameters_address: int) -> dict[str, Any]:
    """The graph must have been generated, so that its weights have their places."""
    tensors, calls = walk(outputs), externs(outputs)
    nodes = nodes_to_json(tensors)
    for tensor, node in zip(tensors, nodes, strict=True):
        if isinstance(tensor, Storage) and not isinstance(tensor, placeholder):
            node |= {"offset": tensor.addr - parameters_address, "row_length": tensor.aligned_shape[-1]}
            node |= _packing_to_json(tensor.placement)
        elif isinstance(tensor, extern):
            node["call"] = calls.index(tensor)
    return {"nodes": nodes, "inputs": list(map(tensors.index, inputs)), "outputs": list(map(tensors.index, outputs))}


def _packing_to_json(placement: Placement | None) -> dict[str, Any]:
    assert placement is not None
    if isinstance(placement.codes, TightRows):
        return {"tight": placement.codes.bus_bits}
    return {key: value for key in ("blocks", "codes") if (value := getattr(placement, key))}


def graph_from_json(
    data: dict[str, Any], parameters: np.ndarray, calls: Sequence[Callable[..., np.ndarray]]
) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
    """The graph's inputs and outputs."""
    tensors = nodes_from_json(data["nodes"])
    for tensor, node in zip(tensors, data["nodes"], strict=True):
        if isinstance(tensor, extern):
            tensor.func = calls[node["call"]]
        elif isinstance(tensor, variable):
            codes = BlockCodes(*node["codes"]) if "codes" in node else None
            packing = node.get("blocks"), TightRows(tensor.dtype, node["tight"]) if "tight" in node else codes
            placement = Placement("", tensor.dtype, tensor.shape, node["row_length"], node["offset"], *packing)
            tensor.set_value(placement.unpack_compactly(parameters[placement.address :]))
    return tuple(tensors[n] for n in data["inputs"]), tuple(tensors[n] for n in data["outputs"])
