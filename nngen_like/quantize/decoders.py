"""Quantize a language model. It is too large to try types in rounds, so its structure chooses them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from nngen_like import operators as ops
from nngen_like.core.dtypes import DType, int8
from nngen_like.operators.batches import sample_count
from nngen_like.operators.rows import Normalization
from nngen_like.operators.storage import Storage
from nngen_like.operators.tensor import Tensor

from .accuracy.fidelity import Judge, decibels
from .accuracy.layer_errors import measure_errors
from .accuracy.rounds import Judged
from .calibration.calibrate import Calibration
from .calibration.sampling import Samples, chosen
from .float_model import has_weights, trace_floats
from .precision import Open
from .quantizer import calibrate, quantize_graph
from .rules.table import is_weighted_sum
from .scale_group import ScaleGroup
from .scales.caches import even_out_caches

_RESIDUAL_TYPE = DType(24)
_HEADROOM = 1.25  # for the cache; wider types have more anyway
_CACHE_DB = 24.0  # of the logits, with only the cache rounded
_TOKENS_TO_JUDGE = 256


def quantize_decoder(
    outputs: Sequence[Tensor],
    samples: Samples,
    tables: Mapping[Tensor, np.ndarray],
    choices: Open,
    say: Callable[[str], None],
) -> Judged:
    """Each input takes its values from one of the `tables`, whose every row its grid must hold."""
    say(f"Calibrating on {sample_count(samples):,} sequences.")
    even_out_caches(outputs, samples)
    for group in _residual_stream(choices.groups):
        group.set_type(_RESIDUAL_TYPE)
    uneven = {member for group in choices.groups if _is_gated(group) for member in group.members}
    calibration = _holding(calibrate(outputs, samples, uneven), tables)
    tokens = outputs[0].length // outputs[0].shape[-1]
    judging = chosen(samples, np.arange(sample_count(samples)) * tokens < _TOKENS_TO_JUDGE)
    for role in "vk":
        cached = [group for group in choices.groups if any(_is_cached(op, role, group) for op in group.readers)]
        narrow = [group for group in choices.groups if group in cached or group.members[0].dtype == int8]
        if cached and _with_rounded(outputs, judging, calibration, narrow) >= _CACHE_DB:
            for group in cached:
                group.set_type(int8)
    say("Rounding the weights, and measuring the result.")
    quantized = quantize_graph(outputs, calibration, False, headroom=_HEADROOM, by_channel=uneven)
    judge = Judge(outputs, judging)
    layers = measure_errors(outputs, quantized, judging, judge.yardsticks_of(outputs), decides_types=False)
    return Judged(quantized, quantized, [], judge.noises(quantized), layers, sample_count(judging))


def _residual_stream(groups: Sequence[ScaleGroup]) -> list[ScaleGroup]:
    """What is only summed and normalized. A few of its values may be ten thousand times the usual one."""

    def is_summed(op: Tensor) -> bool:
        return isinstance(op, Normalization) or (is_weighted_sum(op) and group_of[op] in found)

    found: list[ScaleGroup] = []
    group_of = {member: group for group in groups for member in group.members}
    for group in sorted(groups, key=lambda group: -group.members[-1].serial):
        is_computed = not any(isinstance(source, Storage) for source in group.sources)
        if is_computed and group.readers and all(op in group_of and is_summed(op) for op in group.readers):
            found.append(group)
    return found


def _is_gated(group: ScaleGroup) -> bool:
    """The product inside an MLP, a few of whose channels are a thousand times the others."""
    is_product = all(isinstance(op, ops.multiply | ops.scaled_multiply) for op in group.sources)
    return is_product and all(map(has_weights, group.readers)) and not group.outputs


def _is_cached(op: Tensor, role: str, group: ScaleGroup) -> bool:
    """Where one layer gives the queries too, they are in the group, and need their bits."""
    is_attention = isinstance(op, ops.scaled_dot_product_attention)
    return is_attention and getattr(op, role) in group.members and op.args[0] not in group.members


def _holding(calibration: Calibration, tables: Mapping[Tensor, np.ndarray]) -> Calibration:
    spanned = {x: calibration.statistics[x].spanning(table.min(), table.max()) for x, table in tables.items()}
    return replace(calibration, statistics={**calibration.statistics, **spanned}, wholes={})


def _with_rounded(
    outputs: Sequence[Tensor], samples: Samples, calibration: Calibration, groups: Collection[ScaleGroup]
) -> float:
    """The logits' signal to noise, in the float model with only these groups at 8 bits."""

    def logits(rounded: Collection[Tensor]) -> np.ndarray:
        for tensor, value in trace_floats(outputs, samples):
            if tensor in rounded:  # its readers get this very array
                seen = calibration.statistics[tensor]
                step = _HEADROOM * max(-seen.low, seen.high) / int8.high or 1
                value[...] = np.rint(value / step) * step
        return value - value.mean(-1, keepdims=True)

    exact = logits(())
    errors = logits({source for group in groups for source in group.sources}) - exact
    return decibels(float(np.square(errors).mean()), float(np.square(exact).mean()))
