"""Running a graph on many samples, several at a time where that gives the same result."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from tqdm import tqdm

from .convolution import conv2d
from .elementwise import Elementwise
from .graph import walk
from .movement import concat, reshape, transpose, upsampling2d
from .pooling import Pool
from .reduction import Reduction
from .regions import pad, slice_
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
            if not _keeps_samples_apart(tensor, fed):
                return 1
            fed.add(tensor)
    return max(1, _BATCH_ELEMENTS // max(tensor.length for tensor in fed))


def _keeps_samples_apart(op: Operator, fed: set[Tensor]) -> bool:
    """Whether samples joined along the first axis of the `fed` operands come out joined in the same way."""
    if isinstance(op, conv2d):
        return fed.isdisjoint(op.args[1:])
    if isinstance(op, Elementwise):
        rows = {arg: arg.shape[0] if len(arg.shape) == len(op.shape) else None for arg in op.streamed}
        return fed.isdisjoint(op.tables) and all(
            count == op.shape[0] if arg in fed else count in (1, None) for arg, count in rows.items()
        )
    if isinstance(op, concat):
        return op.axis != 0 and fed.issuperset(op.args)
    if isinstance(op, transpose):
        return op.axes[0] == 0
    if isinstance(op, Reduction):
        return 0 not in op.axes
    if isinstance(op, pad):
        return op.widths[0] == (0, 0) and fed.isdisjoint(op.args[1:])
    if isinstance(op, slice_):
        return op.keeps_first_axis
    return isinstance(op, Pool | reshape | upsampling2d)
