"""Samples for when the user gives none."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..boundary import Value


def noise_samples(inputs: Sequence[Value], count: int) -> dict[str, np.ndarray]:
    """Bytes are pixels or quantized values, and fill their range. Wider integers may be indices, so they are 0 or 1."""
    rng, samples = np.random.default_rng(0), {}
    for each in inputs:
        dtype, shape = np.dtype(each.type), (count * each.shape[0], *each.shape[1:])
        if dtype.kind == "f":
            samples[each.name] = rng.standard_normal(shape, np.float32).astype(dtype, copy=False)
        else:
            samples[each.name] = rng.integers(0, 256 if dtype.name.endswith("int8") else 2, shape).astype(dtype)
    return samples
