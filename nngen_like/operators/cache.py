"""A key-value cache in pages. It stays in the accelerator's memory, and each run adds its tokens in place."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nngen_like.core.bits import ceil_div
from nngen_like.core.dtypes import DType

from .attention import Sizes, scaled_dot_product_attention
from .gather import Gather, along
from .indexed import Indexed
from .ragged import ragged_source
from .tensor import Shape, Tensor, Values


class cache_pool(Indexed):
    """A pool of the shape (heads, rows, size) that lasts from run to run. Each token goes to the row of its index."""

    operand_names = ("value", "indices")
    indexed_axis = 1

    def __init__(self, value: Tensor, indices: Tensor, places: int, name: str | None = None) -> None:
        super().__init__(name)
        self.value, self.indices, self.places = value, self.checked_indices(indices), places
        self.ragged = ragged_source(value)
        self.shape, self.dtype = (value.shape[1], places, value.shape[2]), value.dtype

    def gather(self) -> Gather:
        tokens, heads, size = self.value.shape
        return Gather((heads, tokens, size), (along(1), along(0), along(2)))

    def append(self, pool: np.ndarray, values: Values, tokens: int) -> np.ndarray:
        pool[:, self.within_range(values[self.indices][:tokens])] = values[self.value][:tokens].swapaxes(0, 1)
        return pool


class cached_attention(scaled_dot_product_attention):
    """Attention of ragged queries to the pools k and v, through a page table.

    A sequence has `known` tokens in the cache, those of this run among them. One more number follows those: where it
    is 0, the run only fills the cache, and the hardware skips the graph's last step. `page_table` has the pool's page
    for each of each sequence's. `mask` has a row for each query, with a place for each token of the context.
    """

    operand_names = (*scaled_dot_product_attention.operand_names, "known", "page_table")

    def __init__(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        mask: Tensor,
        known: Tensor,
        page_table: Tensor,
        dtype: DType,
        name: str | None,
        log2_scale: Tensor,
        shamt: Tensor,
        out_scale: Tensor,
        out_shamt: Tensor,
    ) -> None:
        self.known, self.page_table = known, page_table
        self.pages = page_table.length // (known.length - 1)  # of a sequence
        self.page = mask.shape[1] // self.pages  # tokens
        scales: dict[str, Any] = {"log2_scale": log2_scale, "shamt": shamt}
        super().__init__(q, k, v, mask, dtype=dtype, name=name, out_scale=out_scale, out_shamt=out_shamt, **scales)

    def _checked_sizes(self) -> Sizes:
        assert self.ragged is not None
        (_, heads, key_size), (key_heads, _, value_size) = self.q.shape, self.v.shape
        keys = self.pages * self.page
        return Sizes(self.known.length - 1, heads, key_heads, self.ragged.longest, keys, key_size, value_size)

    def _by_score(self, role: str, operand: Tensor | None) -> Shape:
        return self.sizes.batch, 1, self.sizes.queries, self.sizes.keys

    @property
    def rows_of_products(self) -> int:
        return self.q.shape[0] * self.sizes.heads

    def macs_for(self, lengths: list[int] | None = None, known: list[int] | None = None) -> int:
        sizes, lengths = self.sizes, lengths or [self.q.shape[0]]
        runs = zip(lengths, known or [sizes.keys] * len(lengths), strict=True)
        pairs = sum(new * total - new * (new - 1) // 2 for new, total in runs)
        return pairs * sizes.heads * (sizes.key_size + sizes.value_size)

    def sequences(self, read: Callable[[Tensor], np.ndarray], result: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        assert self.ragged is not None and self.mask is not None
        lengths, tables = read(self.ragged.lengths), read(self.page_table).reshape(-1, self.pages)
        for length, end, known, table in zip(lengths, lengths.cumsum(), read(self.known)[:-1], tables, strict=True):
            if length:
                own, pages = slice(end - length, end), table[: max(ceil_div(int(known), self.page), 1)]
                rows = (pages[:, None] * self.page + np.arange(self.page)).reshape(-1)
                k, v = (read(x)[:, rows].repeat(self.sizes.heads // len(read(x)), 0) for x in (self.k, self.v))
                q, out = read(self.q)[own].swapaxes(0, 1), result[own].swapaxes(0, 1)
                yield q, k, v, out, read(self.mask)[own, : len(rows)] != 0, np.zeros((), np.int8)
