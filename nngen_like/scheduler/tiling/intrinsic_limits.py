"""Which layers a user's block can compute, and how long a sum it can hold."""

from __future__ import annotations

from collections.abc import Sequence

from nngen_like.core.bits import signed_bits
from nngen_like.hardware.intrinsic import Intrinsic, product_range, sum_range
from nngen_like.operators.convolution import conv2d
from nngen_like.scheduler.jobs.attention_job import AttentionJob
from nngen_like.scheduler.jobs.job import Job

from .geometry import Geometry

_OTHERWISE = "or leave config['intrinsic'] out"


def most_terms(layer: conv2d, intrinsic: Intrinsic | None) -> int:
    """In one part of a reduction, so that no values can overflow the block's sums."""
    if intrinsic is None:
        return layer.terms_per_sum
    ends = zip(sum_range(intrinsic), product_range(layer.input.dtype, layer.filter.dtype), strict=True)
    held = min(end // product for end, product in ends if product)
    # We accumulate for a block that does not, so it need hold only one step.
    return layer.terms_per_sum if intrinsic.reset == "always" and held >= intrinsic.inputs else held


def check_layers(jobs: Sequence[Job], geometry: Geometry, intrinsic: Intrinsic) -> None:
    for job in jobs:
        for layer in job.layers:
            if reason := _obstacle(job, layer, geometry, intrinsic):
                subject = job.operator if isinstance(job, AttentionJob) else layer
                raise subject.refusal(f"the intrinsic {intrinsic.module!r} {reason}, {_OTHERWISE}")


def _obstacle(job: Job, layer: conv2d, geometry: Geometry, intrinsic: Intrinsic) -> str | None:
    is_attention = isinstance(job, AttentionJob)
    if type(layer).times is not conv2d.times:
        return "multiplies plain integers, not coded weights; use conv2d with the decoded weights"
    if not layer.has_plain_products:
        return "neither shifts nor wraps a product; use rshift_sum in place of rshift_mul, and no narrow mul_dtype"
    for what, dtype, port in ("x", layer.input.dtype, intrinsic.x_dtype), ("w", layer.filter.dtype, intrinsic.w_dtype):
        if dtype.low < port.low or dtype.high > port.high:
            wider = f"a block whose {what}_dtype is int{signed_bits(min(dtype.low, port.low), dtype.high)} or wider"
            if is_attention and what == "x" and layer is job.layers[1]:
                return f"takes {port} as x, and the softmax's weights are {dtype}; declare {wider}"
            operand = "input is" if what == "x" else "weights are"
            return f"takes {port} as {what}, and this layer's {operand} {dtype}; narrow that type, declare {wider}"

    word = min(geometry.filter_word(layer), layer.filter_shape[3])
    least, held = layer.terms_per_sum if is_attention else word, most_terms(layer, intrinsic)
    if held >= least:
        return None
    why = "attention does not cut its sums" if is_attention else "a sum is cut no finer than a bus word of weights"
    return (
        f"has sums of {intrinsic.sum_dtype}, which are sure to hold only {held} of this layer's products, and must "
        f"hold {least}, as {why}; declare a block with a wider, signed sum_dtype"
    )
