"""Sums and matrix products that never overflow."""

from __future__ import annotations

import math

import numpy as np


def _magnitude(array: np.ndarray) -> int:
    return max(-int(array.min()), int(array.max()))


def exact_matmul(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a @ b, in floats where no partial sum can be rounded, because BLAS is much faster than integer loops."""
    bound = max(_magnitude(a), 1) * max(_magnitude(b), 1) * b.shape[-2]
    if bound >= 1 << 63:
        return a.astype(object) @ b.astype(object)
    kind = np.float32 if bound <= 1 << 24 else np.float64 if bound <= 1 << 53 else np.int64
    return (a.astype(kind) @ b.astype(kind)).astype(np.int64)


def exact_sum(array: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    bound = _magnitude(array) * math.prod(array.shape[axis] for axis in axes)
    return array.astype(object if bound >= 1 << 63 else np.int64, copy=False).sum(axes, keepdims=True).squeeze(axes)
