"""From a decoder's graph of one whole sequence to one that takes a few tokens at a time, behind a cache."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nngen_like import operators as ops
from nngen_like.core.bits import ceil_div, next_power_of_two
from nngen_like.core.dtypes import int8, int32
from nngen_like.core.errors import InputError
from nngen_like.core.paging import CacheLayout
from nngen_like.onnx_import import Decoder
from nngen_like.operators.cache import cache_pool, cached_attention
from nngen_like.operators.graph import walk
from nngen_like.operators.indexed import index_type
from nngen_like.operators.rearranging import reshaped
from nngen_like.operators.storage import parameter
from nngen_like.operators.tensor import Tensor
from nngen_like.operators.token_graph import TokenGraph

LEAST_CONTEXT, MOST_CONTEXT, MOST_SEQUENCES = 4, 1 << 17, 64
USUAL_CHUNK, _LEAST_PAGE = 32, 16


class CacheChoice(NamedTuple):
    """What the user asks for, in tokens."""

    context: int
    sequences: int = 1
    pool: int | None = None
    chunk: int | None = None

    def layout(self, vocabulary: int) -> CacheLayout:
        """A longer context has larger pages, so that neither the page table nor a page's waste grows as fast."""
        context, sequences = self.context, self.sequences
        pool, chunk = (sequences * context if self.pool is None else self.pool), self.chunk
        chunk = min(max(USUAL_CHUNK, sequences), context) if chunk is None else chunk
        for flag, value, least, most in (
            ("--context", context, LEAST_CONTEXT, MOST_CONTEXT),
            ("--sequences", sequences, 1, MOST_SEQUENCES),
            ("--pool", pool, context, sequences * context),
            ("--max-tokens", chunk, 1, context),
        ):
            if not least <= value <= most:
                raise InputError(f"{flag} {value}: give from {least:,} to {most:,}")
        page = max(2 * next_power_of_two(math.isqrt(context)), _LEAST_PAGE)
        pages = sequences * ceil_div(context, page) if self.pool is None else ceil_div(pool, page)
        return CacheLayout(context, page, pages, sequences, chunk, vocabulary)


def stored_tables(decoder: Decoder) -> dict[Tensor, np.ndarray]:
    """For each input, a flat row for each token or position, in the order that the graph holds it."""
    tables = {}
    for port, tensor in decoder.model.inputs.items():
        rows, axis, _ = decoder.tables[port.name]
        numbers = np.arange(tensor.length).reshape(port.shape[axis], *rows.shape[1:])
        stored = port.arrangement.apply(np.moveaxis(numbers, 0, axis)).reshape(len(numbers), -1)
        if np.any(stored // stored.shape[1] != np.arange(len(stored))[:, None]):
            raise InputError(f"--context needs {port.name!r} to be read token by token; export the model again")
        rows = rows.reshape(len(rows), -1)
        tables[tensor] = rows if np.array_equal(stored[0], numbers[0].ravel()) else rows[:, stored[0]]
    return tables


class Lookup(NamedTuple):
    """Where an input comes from: the integers of its table, and the hardware's input that names its rows."""

    table: np.ndarray
    chosen_by: str


def behind_cache(
    logits: Tensor, lookups: Mapping[Tensor, Lookup], layout: CacheLayout
) -> tuple[Tensor, dict[str, Tensor]]:
    """The new graph's logits, and its inputs."""
    graph = _CachedGraph(logits.length // logits.shape[-1], lookups, layout)
    for tensor in walk([logits]):
        graph.add(tensor)
    return reshaped(graph.twins[logits], (layout.chunk, logits.shape[-1])), graph.inputs


class _CachedGraph(TokenGraph):
    flag = "--context"

    def __init__(self, tokens: int, lookups: Mapping[Tensor, Lookup], layout: CacheLayout) -> None:
        super().__init__(tokens, layout.chunk)
        self._lookups, self._layout = lookups, layout
        self.inputs: dict[str, Tensor] = {
            name: ops.placeholder(int32, shape, name) for name, shape in layout.input_shapes.items()
        }
        self._by_token = {
            name: ops.ragged(self.inputs[name], self.inputs["lengths"]) for name in ("tokens", "positions", "slots")
        }
        places = parameter(index_type(keys := layout.pages * layout.page), (keys,), "cache.places")
        places.set_value(np.arange(keys))
        self._mask = ops.greater_equal(self._by_token["positions"], places, int8, "cache.mask")

    def of_input(self, tensor: Tensor) -> Tensor:
        values, index = self._lookups[tensor]
        table = ops.variable(tensor.dtype, (len(values), *self.shape_of(tensor)[1:]), f"{tensor.name}.table")
        table.set_value(values)
        return ops.take_rows(table, self._by_token[index], tensor.name)

    def of_attention(self, op: ops.scaled_dot_product_attention) -> Tensor:
        if not op.causal or op.mask is not None or op.sizes.queries != op.sizes.keys:
            raise self.refusal(op, "only plain causal attention of the tokens to themselves has a cache")
        q, k, v = (self.by_head(op, each) for each in (op.q, op.k, op.v))
        rows, slots = self._layout.pool * self._layout.page, self._by_token["slots"]
        pools = cache_pool(k, slots, rows, f"{op.name}.keys"), cache_pool(v, slots, rows, f"{op.name}.values")
        scales = {name: getattr(op, name) for name in ("log2_scale", "shamt", "out_scale", "out_shamt")}
        return cached_attention(
            q, *pools, self._mask, self.inputs["known"], self.inputs["page_table"], op.dtype, op.name, **scales
        )
