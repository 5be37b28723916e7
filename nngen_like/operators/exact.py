"""Sums and matrix products that never overflow."""

from __future__ import annotations

import functools
import math

import numpy as np

_EXACT_IN_FLOAT32 = 1 << 24
_SHORTEST_RUN = 256  # of terms; adding up shorter ones costs more than float32 saves


def _magnitude(array: np.ndarray) -> int:
    return max(-int(array.min()), int(array.max()))


def exact_matmul(a: np.ndarray, b: np.ndarray, largest_product: int) -> np.ndarray:
    """a @ b, in floats where no partial sum can be rounded, because BLAS is much faster than integer loops."""
    terms = b.shape[-2]
    if (run := _EXACT_IN_FLOAT32 // largest_product) >= min(terms, _SHORTEST_RUN):
        runs = (slice(first, first + run) for first in range(0, terms, run))
        return functools.reduce(np.add, (_product_as(np.float32, a[..., each], b[..., each, :]) for each in runs))
    bound = max(_magnitude(a), 1) * max(_magnitude(b), 1) * terms
    if bound >= 1 << 63:
        return a.astype(object) @ b.astype(object)
    return _product_as(np.float64 if bound <= 1 << 53 else np.int64, a, b)


def _product_as(kind: type, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a.astype(kind) @ b.astype(kind)).astype(np.int64)


def exact_sum(array: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    bound = _magnitude(array) * math.prod(array.shape[axis] for axis in axes)
    return array.astype(object if bound >= 1 << 63 else np.int64, copy=False).sum(axes, keepdims=True).squeeze(axes)
