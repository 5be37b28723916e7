"""ONNX Runtime's Attention and MultiHeadAttention, as the products and the Softmax that the passes fuse."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from .expansion import Expansion, Results

SWAP = [0, 2, 1, 3]
_NO_CACHE = "export the model with no cache"


def attention(f: Expansion) -> Results:
    if f.inputs[4]:
        raise f.refusal("its input past", _NO_CACHE)
    return projected_attention(f, f.inputs[1], f.inputs[3], f.inputs[5])


def projected_attention(f: Expansion, weights: str, mask: str, bias: str) -> Results:
    """The first input times `weights`, plus the third, is q, k and v side by side."""
    joint, heads = f.plus(f.of("MatMul", f.inputs[0], weights), 2), _take_heads(f)
    sizes = f.attributes.pop("qkv_hidden_sizes", None)
    ends = np.cumsum([0, *sizes])[:, None] if sizes else _thirds(f, weights)
    q, k, v = (heads_first(f, f.of("Slice", joint, ends[i], ends[i + 1], [2]), heads) for i in range(3))
    return {0: attend(f, q, k, v, mask, bias)}


def multi_head_attention(f: Expansion) -> Results:
    query, key, value, joint_bias, mask, bias, *cache = f.inputs
    if any(cache):
        raise f.refusal("its input past_key", _NO_CACHE)
    if not key or not value:
        raise f.refusal("packing q, k and v into one input", "optimize the model for the CPU")
    heads, width = _take_heads(f), f.size(query, 2)
    ends = [[0], width, f.of("Add", width, width), [np.iinfo(np.int64).max]]

    def split(index: int) -> str:
        x = f.inputs[index]
        return heads_first(f, f.of("Add", x, f.of("Slice", joint_bias, *ends[index:][:2])) if joint_bias else x, heads)

    def key_or_value(index: int) -> str:
        """One that has its heads already has its bias too."""
        return f.by_rank(f.inputs[index], 3, lambda: split(index), lambda: f.inputs[index])

    return {0: attend(f, split(0), key_or_value(1), key_or_value(2), mask, bias)}


def _take_heads(f: Expansion) -> int:
    if f.attributes.pop("do_rotary", 0):
        raise f.refusal("do_rotary=1")
    for attribute in "rotary_embedding_dim", "past_present_share_buffer":  # of what is refused
        f.attributes.pop(attribute, None)
    return f.attributes.pop("num_heads", 0)


def _thirds(f: Expansion, weights: str) -> list[str]:
    third = f.of("Div", f.size(weights, 1), [3])
    return [f.of("Mul", third, [count]) for count in range(4)]


def heads_first(f: Expansion, x: str, heads: int) -> str:
    return f.of("Transpose", f.of("Reshape", x, [0, 0, heads, -1]), perm=SWAP)


def attend(f: Expansion, q: str, k: str, v: str, mask: str, bias: str) -> str:
    scale = f.attributes.pop("scale", 0) or f.of("Pow", f.of("CastLike", f.size(q, 3), q), -0.5)
    scores = f.of("Mul", f.of("MatMul", q, f.of("Transpose", k, perm=[0, 1, 3, 2])), scale)
    if bias:
        scores = f.of("Add", scores, bias)
    hidden = f.attributes.pop("mask_filter_value", -10000.0)
    if mask:
        scores = f.of("Add", scores, f.of("Where", _seen_keys(f, mask, q, k), 0, hidden))
    if f.attributes.pop("unidirectional", 0):
        is_later = f.of("Greater", places_of(f, k), f.of("Reshape", places_of(f, q), [-1, 1]))
        scores = f.of("Add", scores, f.of("Where", is_later, -np.inf, 0))
    result = f.of("MatMul", f.of("Softmax", scores, axis=-1), v)
    return f.of("Reshape", f.of("Transpose", result, perm=SWAP), [0, 0, -1])


def places_of(f: Expansion, x: str) -> str:
    return f.of("Range", np.int64(0), f.of("Squeeze", f.size(x, 2)), np.int64(1))


def _seen_keys(f: Expansion, mask: str, q: str, k: str) -> str:
    """The mask has a length for each sequence, or ones and zeros as (batch, keys) or (batch, queries, keys)."""

    def from_lengths() -> str:
        lengths = f.of("Reshape", mask, f.of("Concat", f.size(q, 0), [1, 1, 1], axis=0))
        return f.of("Less", places_of(f, k), f.of("Cast", lengths, to=TensorProto.INT64))

    def from_flags() -> str:
        return f.of("Greater", f.of("Reshape", mask, f.of("Concat", [0, 1, -1], f.size(k, 2), axis=0)), np.int32(0))

    return f.by_rank(mask, 1, from_lengths, from_flags)
