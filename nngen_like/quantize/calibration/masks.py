"""Masks and lengths say which values count. They are no values themselves, so they are never scaled."""

from __future__ import annotations

from collections.abc import Sequence

from nngen_like import operators as ops
from nngen_like.operators.graph import consumers, walk
from nngen_like.operators.storage import Storage
from nngen_like.operators.tensor import Tensor


def masks_and_lengths(outputs: Sequence[Tensor]) -> set[Tensor]:
    """The lengths, the inputs that are indices, and the stored masks with their rearrangements on the way."""
    tensors = walk(outputs)
    readers, found = consumers(tensors), set[Tensor]()
    for tensor in reversed(tensors):
        is_plain = isinstance(tensor, Storage | ops.reshape | ops.transpose | ops.slice_) and tensor not in outputs
        if is_plain and all(op in found or _only_masks(tensor, op) for op in readers[tensor]):
            found.add(tensor)
    return found | {op.lengths for op in tensors if isinstance(op, ops.ragged)}


def _only_masks(tensor: Tensor, op: Tensor) -> bool:
    if isinstance(op, ops.take_rows):
        return op.indices is tensor and isinstance(tensor, ops.placeholder)
    takes_mask = isinstance(op, ops.softmax | ops.scaled_dot_product_attention)
    return takes_mask and getattr(op, "mask", None) is tensor and op.args.count(tensor) == 1
