"""Attention as one job: the array and the vector unit take turns on tiles of queries, and hand over on chip."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from nngen_like.core.formula import Expr, constant, known_within, where
from nngen_like.operators.attention import Product, scaled_dot_product_attention
from nngen_like.operators.cache import cached_attention
from nngen_like.operators.convolution import conv2d
from nngen_like.operators.tensor import Across, Tensor

from .job import Job, Source, Stored
from .row_passes import MOST_ROWS, Passes
from .shared_formula import Range

_FEWEST_CAUSAL_ROWS, _CAUSAL_TILES = 16, 8  # a tile's second product runs to its last query's keys
_CACHED_ROWS, _MOST_HEADS_TOGETHER = 48, 16


@dataclass(frozen=True, eq=False)
class AttentionJob(Job):
    """Operand 0 is the scores, and in the last pass the weighted sums. Any masks follow, and then any bias."""

    operator: scaled_dot_product_attention
    products: tuple[Product, Product]
    sources: Mapping[Tensor, Source]

    kind = "attention"

    @property
    def layers(self) -> tuple[conv2d, ...]:
        return self.products

    @cached_property
    def stored(self) -> tuple[Stored, ...]:
        return tuple(part for source in self.sources.values() for part in source.stored)

    @property
    def gathered_range(self) -> Range:
        widest = max((product.dtype for product in self.products), key=lambda dtype: dtype.width)
        return widest.low, widest.high

    def result_of(self, operands: Mapping[str, Expr], number: Callable[[int], Expr], passes: Passes) -> Expr:
        def term(x: Across | int) -> Expr:
            return passes.term(x) if isinstance(x, Across) else number(x)

        scores, sums = (known_within(operands["operand_0"], (p.dtype.low, p.dtype.high)) for p in self.products)
        keep, masks = constant(1), [operands[f"operand_{slot}"] for slot in range(1, len(self.operands))]
        if self.operator.bias is not None:
            scores = self.operator.biased(scores, masks.pop(), term)
        for mask in masks:
            keep = where(mask, keep, 0)
        _, total = self.operator.weights(scores, keep, term, self.operator.sizes.keys)
        return self.operator.averaged(sums, total, term)


def heads_together(job: AttentionJob) -> int:
    """Behind a cache, the heads that share their keys share a tile, so that a page is read once for them all."""
    group = job.operator.sizes.heads // job.operator.sizes.key_heads
    divisors = (n for n in range(1, _MOST_HEADS_TOGETHER + 1) if group % n == 0)
    return max(divisors) if isinstance(job.operator, cached_attention) else 1


def usual_rows(job: AttentionJob) -> int:
    queries = job.operator.sizes.queries
    if isinstance(job.operator, cached_attention):
        return min(queries, max(_CACHED_ROWS // heads_together(job), 1))
    most = min(max(queries // _CAUSAL_TILES, _FEWEST_CAUSAL_ROWS), MOST_ROWS) if job.operator.causal else MOST_ROWS
    return min(queries, most)
