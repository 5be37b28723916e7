"""Running a graph on many samples, several at a time where that gives the same result."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from tqdm import tqdm

from .first_axis import keeps_samples_apart
from .graph import walk
from .real_kernel_call import RealKernelCall
from .storage import placeholder
from .tensor import Operator, Tensor

_BATCH_ELEMENTS = 1 << 19  # of the largest tensor: enough to hide Python's overhead, and still kind to the cache


def batches(
    outputs: Iterable[Tensor], samples: Mapping[Tensor, np.ndarray], activity: str
) -> Iterator[dict[Tensor, np.ndarray]]:
    """Feeds that cover the samples, which are joined along the first axis. A long run shows a progress bar."""
    count, size = sample_count(samples), _batch_size(walk(outputs))
    with tqdm(total=count, desc=activity, unit="sample", delay=2, leave=False, disable=None) as progress:
        for first in range(0, count, size):
            yield {t: value[first * t.shape[0] : (first + size) * t.shape[0]] for t, value in samples.items()}
            progress.update(min(size, count - first))


def sample_count(samples: Mapping[Tensor, np.ndarray]) -> int:
    tensor, value = next(iter(samples.items()))
    return len(value) // tensor.shape[0]


def _batch_size(tensors: list[Tensor]) -> int:
    fed: set[Tensor] = {tensor for tensor in tensors if isinstance(tensor, placeholder)}
    for tensor in tensors:
        if isinstance(tensor, Operator) and fed.intersection(tensor.args):
            if isinstance(tensor, RealKernelCall) or not keeps_samples_apart(tensor, fed):  # a meaning sees one shape
                return 1
            fed.add(tensor)
    return max(1, _BATCH_ELEMENTS // max(tensor.length for tensor in fed))
