"""Round a layer's weights so that its results change least, which is not to round each to its nearest step."""

from __future__ import annotations

import numpy as np

from nngen_like.core.block_codes import HIGHEST_CODE
from nngen_like.operators import conv2d
from nngen_like.quantize.calibration.moments import WindowMoments

_LEAST_DAMPING = 0.005
_NARROW_STEPS = 127  # with fewer on each side of zero, finer steps are worth clipping the largest weights for
_SHRINKAGES, _BLOCK_SHRINKAGES = np.linspace(1, 0.5, 11), (1, 0.93, 0.86, 0.8)


def finest_steps(weights: np.ndarray, limit: int) -> np.ndarray:
    """For each row, the step whose multiples up to `limit` are nearest to its weights."""
    holding = np.abs(weights).max(1) / limit
    if limit >= _NARROW_STEPS:
        return holding
    relative = np.divide(weights, holding[:, None], out=np.zeros_like(weights), where=holding[:, None] > 0)
    errors = [np.square(np.clip(np.rint(relative / s), -limit, limit) * s - relative).sum(1) for s in _SHRINKAGES]
    return holding * _SHRINKAGES[np.argmin(errors, 0)]


def block_levels(weights: np.ndarray, limit: int, block: int) -> list[np.ndarray]:
    """For each weight: its block's whole scale, and the lowest and the highest code less the zero point."""
    count, length = weights.shape
    blocks = np.pad(weights.astype(np.float32), ((0, 0), (0, -length % block))).reshape(-1, block)
    low, high = np.minimum(blocks.min(1, keepdims=True), 0), np.maximum(blocks.max(1, keepdims=True), 0)
    best, least = np.zeros((3, *low.shape), np.int16), np.full(low.shape, np.inf, np.float32)
    for shrinkage in _BLOCK_SHRINKAGES:
        scales = np.maximum(np.ceil((high - low) * np.float32(shrinkage / HIGHEST_CODE)), 1)
        zeros, reach = np.clip(np.rint(HIGHEST_CODE / 2 - (low + high) / 2 / scales), 0, HIGHEST_CODE), limit // scales
        lowest, highest = np.maximum(-zeros, -reach), np.minimum(HIGHEST_CODE - zeros, reach)
        misses = np.clip(np.rint(blocks / scales), lowest, highest) * scales - blocks
        errors = np.einsum("ij,ij->i", misses, misses)[:, None]
        best, least = (
            np.where(errors < least, np.array([scales, lowest, highest], np.int16), best),
            np.minimum(errors, least),
        )
    return [np.repeat(each, block, 1).reshape(count, -1)[:, :length] for each in best]


def rounded_together(
    op: conv2d, weights: np.ndarray, limit: int, moments: WindowMoments, input_gains: np.ndarray, is_centred: bool
) -> np.ndarray:
    """Whole numbers within `limit`, for rows of weights that are in steps.

    Weights are rounded in turn. Each takes on the errors so far, as far as its input can stand in for theirs.
    With `is_centred`, the mean error is left for the bias to take back.
    """
    taps, channels = op.terms_per_sum // op.filter_shape[3], op.filter_shape[3]
    gains = moments.blocked(np.broadcast_to(input_gains.reshape(op.groups, 1, channels), (op.groups, taps, channels)))
    products = _damped(
        moments.means(is_centred) * gains[..., None] * gains[..., None, :], moments.width / moments.count
    )

    # The loudest inputs go first, while there are still others to make up for them.
    order = np.argsort(-np.diagonal(products, 0, -2, -1), kind="stable")[..., None]
    products = np.take_along_axis(np.take_along_axis(products, order, -2), order.swapaxes(-1, -2), -1)
    upper = np.linalg.cholesky(products[..., ::-1, ::-1])[..., ::-1, ::-1]
    shares = np.ascontiguousarray((upper / np.diagonal(upper, 0, -2, -1)[..., None, :]).swapaxes(-1, -2), np.float32)

    def in_turn(values: np.ndarray) -> np.ndarray:
        """As (groups, blocks, width, filters)."""
        blocks = moments.blocked(values.reshape(op.groups, -1, taps, channels)).transpose(0, 2, 3, 1)
        return np.take_along_axis(blocks, order, -2)

    exact, block = in_turn(weights), getattr(op.filter, "block", None)
    levels = [in_turn(each) for each in block_levels(weights, limit, block)] if block else []
    whole, errors = np.empty(exact.shape), np.zeros(exact.shape, np.float32)
    for turn in range(moments.width):
        owed = (shares[..., turn : turn + 1, :turn] @ errors[..., :turn, :])[..., 0, :]
        steps, lowest, highest = (each[..., turn, :] for each in levels) if levels else (1, -limit, limit)
        whole[..., turn, :] = (
            np.clip(np.rint((exact[..., turn, :] + owed) / np.maximum(steps, 1)), lowest, highest) * steps
        )
        errors[..., turn, :] = exact[..., turn, :] - whole[..., turn, :]
    whole = np.take_along_axis(whole, np.argsort(order, -2), -2)
    return moments.unblocked(whole.transpose(0, 3, 1, 2)).reshape(weights.shape)


def _damped(products: np.ndarray, uncertainty: float) -> np.ndarray:
    """Few windows show likenesses that other data will not have. Damping leads back to the nearest step."""
    powers = np.diagonal(products, 0, -2, -1)
    typical = powers.mean(-1, keepdims=True)
    extra = uncertainty * (powers + uncertainty * typical) + _LEAST_DAMPING * np.where(typical > 0, typical, 1)
    return products + extra[..., None] * np.eye(products.shape[-1])
