"""Which operators treat each place on the first axis alone, as batches of samples and ragged tensors both need."""

from __future__ import annotations

from collections.abc import Sequence, Set
from typing import NamedTuple

import numpy as np

from .attention import scaled_dot_product_attention
from .cache import cache_pool, cached_attention
from .convolution import conv2d
from .elementwise import Elementwise
from .indexed import take_rows
from .movement import concat, reshape, transpose, upsampling2d
from .pooling import Pool
from .ragged import ragged
from .recurrent import recurrent
from .reduction import Reduction
from .regions import pad, slice_
from .tensor import Tensor


def keeps_samples_apart(op: Tensor, fed: Set[Tensor]) -> bool:
    """Whether samples joined along the first axis of the `fed` operands come out joined in the same way."""
    if isinstance(op, conv2d):
        paired = op.filter_batch[0] > 1 or (op.filter in fed and len(op.filter.shape) > 2)
        if paired and (op.filter.shape[:1], len(op.filter.shape)) == (op.input.shape[:1], len(op.input.shape)):
            return fed >= {op.input, op.filter} and fed.isdisjoint(op.args[2:])
        return fed.isdisjoint(op.args[1:])
    if isinstance(op, take_rows):
        return op.table not in fed
    if isinstance(op, recurrent):
        return all(each in fed for each in (op.projected, op.hidden, op.cell) if each)
    if isinstance(op, cached_attention):
        return op.k not in fed
    if isinstance(op, scaled_dot_product_attention):
        counts = {each: each.shape[0] for each in (op.mask, op.bias) if each is not None}
        apart = all(count == (op.shape[0] if each in fed else 1) for each, count in counts.items())
        return apart and fed >= {op.q, op.k, op.v}
    if isinstance(op, Elementwise):
        rows = {arg: arg.shape[0] if len(arg.shape) == len(op.shape) else None for arg in op.streamed}
        apart = all(count == op.shape[0] if arg in fed else count in (1, None) for arg, count in rows.items())
        return apart and fed.isdisjoint(op.tables) and not (op.row_length and len(op.shape) == 1)
    if isinstance(op, concat):
        return op.axis != 0 and fed >= {*op.args}
    if isinstance(op, transpose):
        return op.axes[0] == 0
    if isinstance(op, Reduction):
        return 0 not in op.axes
    if isinstance(op, pad):
        return op.widths[0] == (0, 0) and fed.isdisjoint(op.args[1:])
    if isinstance(op, slice_):
        return op.keeps_first_axis
    return isinstance(op, Pool | reshape | upsampling2d)


class RaggedPart(NamedTuple):
    """The ragged tensors of a graph. They share the lengths and the limits of `source`."""

    source: ragged
    tensors: frozenset[Tensor]

    def cleared(self, value: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """With zeros in the rows that are not in use, which the hardware does not write."""
        if len(value) == lengths.sum() < self.source.shape[0] and lengths.shape == self.source.lengths.shape:
            return value  # only those in use were fed
        in_use = self.source.rows_in_use(lengths)
        if len(in_use) != len(value):
            raise self.source.refusal("its tokens and its lengths must be fed for the same number of samples")
        return np.where(in_use.reshape(-1, *(1,) * (value.ndim - 1)), value, value.dtype.type(0))


def ragged_part(tensors: Sequence[Tensor]) -> RaggedPart | None:
    """The tensors are those of a walk. An operator that would mix tokens is refused."""
    sources = [tensor for tensor in tensors if isinstance(tensor, ragged)]
    if not sources:
        return None
    first = sources[0]
    for other in sources:
        if (other.lengths, other.longest, other.shape[0]) != (first.lengths, first.longest, first.shape[0]):
            raise other.refusal(f"a graph has one ragged axis; give it the lengths, longest and tokens of {first!r}")
    found: set[Tensor] = set(sources)
    for op in tensors:
        if op not in found and not found.isdisjoint(op.args) and not isinstance(op, cache_pool):
            _check_by_token(op, found, first.shape[0])
            found.add(op)
    return RaggedPart(first, frozenset(found))


def _check_by_token(op: Tensor, found: Set[Tensor], tokens: int) -> None:
    rows = op.image_shape[0] if isinstance(op, conv2d) else tokens
    if len(op.shape) < 2 or not op.shape[0] == rows == tokens or not keeps_samples_apart(op, found):
        raise op.refusal(
            f"it reads a ragged tensor, so it must treat each token alone and give the shape ({tokens}, ...). Only "
            "attention mixes tokens: do this step on the host, or pass its other operands through ng.ragged too"
        )
