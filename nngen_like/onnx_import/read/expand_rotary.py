"""RotaryEmbedding and ONNX Runtime's GroupQueryAttention, as standard operators."""

from __future__ import annotations

import numpy as np

from .contrib_attention import SWAP, attend, heads_first, places_of
from .expansion import CONTRIB, Expansion, Formulas, Results

_END = np.iinfo(np.int64).max


def _rotated(f: Expansion, x: str, cosines: str, sines: str, is_interleaved: bool) -> str:
    """x is (batch, heads, tokens, size), and the tables are (batch, tokens, angles). Places beyond the angles stay.

    Each element takes its partner times a signed sine, so the hardware needs only two products and a sum.
    """
    half, size = f.size(cosines, 2), f.size(x, 3)
    turned = f.of("Add", half, half)

    def spread(first: str, second: str, fill: int) -> str:
        pair = (f.of("Unsqueeze", each, [3 if is_interleaved else 2]) for each in (first, second))
        table = f.of("Reshape", f.of("Concat", *pair, axis=3 if is_interleaved else 2), [0, 0, -1])
        rest = f.of("Concat", [0, 0, 0, 0, 0], f.of("Sub", size, turned), axis=0)
        return f.of("Unsqueeze", f.of("Pad", table, rest, fill), [1])

    places = f.of("Range", np.int64(0), f.of("Squeeze", turned), np.int64(1))
    if is_interleaved:
        partners = f.of("Reshape", f.of("Gather", f.of("Reshape", places, [-1, 2]), [1, 0], axis=1), [-1])
    else:
        partners = f.of("Mod", f.of("Add", places, half), turned)
    others = f.of("Range", f.of("Squeeze", turned), f.of("Squeeze", size), np.int64(1))
    swapped = f.of("Gather", x, f.of("Concat", partners, others, axis=0), axis=3)
    terms = f.of("Mul", x, spread(cosines, cosines, 1)), f.of("Mul", swapped, spread(f.of("Neg", sines), sines, 0))
    return f.of("Add", *terms)


def _rotary_embedding(f: Expansion) -> Results:
    is_contrib, x = f.node.domain == CONTRIB, f.inputs[0]
    positions, cosines, sines = f.inputs[1:4] if is_contrib else (f.inputs[3], *f.inputs[1:3])
    is_interleaved, heads = f.attributes.pop("interleaved", 0), f.attributes.pop("num_heads", 0)
    f.attributes.pop("rotary_embedding_dim", None)  # the tables' width says the same
    if f.attributes.pop("is_packed_batching", 0) or f.attributes.pop("scale", 1.0) != 1:
        raise f.refusal("is_packed_batching, or a scale")

    def turn(by_head: str) -> str:
        def from_first() -> str:
            return f.of("Unsqueeze", f.of("Add", positions, places_of(f, by_head)), [0])

        places = positions and f.by_rank(positions, 1, from_first, lambda: positions)
        tables = (f.of("Gather", each, places) if places else each for each in (cosines, sines))
        return _rotated(f, by_head, next(tables), next(tables), is_interleaved)

    def of_rows() -> str:
        shape = (
            [0, 0, heads, -1] if heads else f.of("Concat", [0, 0, -1], f.of("Mul", f.size(cosines, -1), [2]), axis=0)
        )
        turned = turn(f.of("Transpose", f.of("Reshape", x, shape), perm=SWAP))
        return f.of("Reshape", f.of("Transpose", turned, perm=SWAP), [0, 0, -1])

    return {0: f.by_rank(x, 3, of_rows, lambda: turn(x))}


def _grouped_attention(f: Expansion) -> Results:
    """Only for a batch with no padding, so that the shape of the past says how many tokens it has."""
    query, key, value, past_key, past_value, _, _, cosines, sines, positions, *others = f.inputs
    if any(others):
        raise f.refusal("an input after position_ids")
    heads, key_heads = f.attributes.pop("num_heads"), f.attributes.pop("kv_num_heads")
    for name, unused in ("softcap", (0,)), ("smooth_softmax", (0, -1)), ("causal", (1,)), ("qk_output", (0,)):
        if f.attributes.get(name) in unused:
            del f.attributes[name]
    if key:
        q, k, v = heads_first(f, query, heads), heads_first(f, key, key_heads), heads_first(f, value, key_heads)
    else:
        size = f.of("Div", f.size(query, 2), [heads + 2 * key_heads])
        ends = [f.of("Mul", size, [count]) for count in (0, heads, heads + key_heads, heads + 2 * key_heads)]
        counts = enumerate((heads, key_heads, key_heads))
        q, k, v = (heads_first(f, f.of("Slice", query, *ends[n:][:2], [2]), count) for n, count in counts)
    places = f.of("Add", places_of(f, q), f.size(past_key, 2))
    is_interleaved = f.attributes.pop("rotary_interleaved", 0)
    if f.attributes.pop("do_rotary", 0):
        tables = [f.of("Gather", each, positions or f.of("Unsqueeze", places, [0])) for each in (cosines, sines)]
        q, k = (_rotated(f, each, tables[0], tables[1], is_interleaved) for each in (q, k))
    k, v = f.of("Concat", past_key, k, axis=2), f.of("Concat", past_value, v, axis=2)

    def repeated(x: str) -> str:
        copies = f.of("Expand", f.of("Unsqueeze", x, [2]), [1, 1, heads // key_heads, 1, 1])
        return f.of("Reshape", copies, f.of("Concat", [0, heads, -1], f.size(x, 3), axis=0)) if heads > key_heads else x

    ages, window = (
        f.of("Sub", f.of("Unsqueeze", places, [1]), places_of(f, k)),
        f.attributes.pop("local_window_size", -1),
    )
    is_hidden = f.of("Or", f.of("Less", ages, [0]), f.of("Greater", ages, [window - 1 if window > 0 else _END]))
    return {0: attend(f, q, repeated(k), repeated(v), "", f.of("Where", is_hidden, -np.inf, 0)), 1: k, 2: v}


ROTARY_FORMULAS: Formulas = {
    ("", "RotaryEmbedding"): _rotary_embedding,
    (CONTRIB, "RotaryEmbedding"): _rotary_embedding,
}
DECODER_FORMULAS: Formulas = {(CONTRIB, "GroupQueryAttention"): _grouped_attention}
