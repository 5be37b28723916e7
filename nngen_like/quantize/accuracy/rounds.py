"""Quantize, judge the outputs, and widen what spoils them, until they are good or nothing more helps."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from nngen_like.operators.batches import sample_count
from nngen_like.operators.tensor import Tensor
from nngen_like.quantize.calibration.sampling import Samples, distinct_count, first_samples
from nngen_like.quantize.precision import Open, is_low_bit
from nngen_like.quantize.quantizer import Quantized, calibrate, quantize_graph

from .fidelity import Judge, Noise, decibels
from .layer_errors import LayerError, measure_errors
from .widening import Widening, for_whole_inputs, is_small, worth_making

GOOD_DB = 18.0
"""Below this signal-to-noise ratio, an output gets the wider types that are cheap."""

_GOOD_DB_IF_SMALL = 24.0  # of a network so small that all types are cheap
_TYPICAL_DB, _MEAN_DB = 16.0, 11.0  # reached at any cost. A few unusual samples do not justify doubling the work
_MARGIN_DB = 2.0  # since the layers' shares in the noise are estimates
_MOST_ROUNDS = 4
_LEAST_GAIN = 0.9  # a round that leaves more of the noise than this is undone
_LINEAR_NOISE = 0.1  # beyond this, the outputs' noise no longer follows the sum of its causes


@dataclass(frozen=True)
class Judged:
    quantized: Quantized
    narrow: Quantized
    """As it was before any widening."""
    widenings: Sequence[Widening]
    noises: Mapping[Tensor, Noise]
    """For each output."""
    layers: Sequence[LayerError]
    sample_count: int


def quantize_accurately(
    outputs: Sequence[Tensor],
    samples: Samples,
    held_out: Samples | None,
    choices: Open,
    say: Callable[[str], None] = lambda _: None,
) -> Judged:
    """It leaves the float graph with the types that it chose. `say` hears of each long step."""
    for_inputs = list(for_whole_inputs(choices, samples))
    for each in for_inputs:
        each.apply()
    say(f"Calibrating on {sample_count(samples):,} samples.")
    calibration, judging = calibrate(outputs, samples), held_out or first_samples(samples)
    # The fewer the samples, the further other data will exceed them.
    headroom = 1.0 if held_out else 1 + 2 / distinct_count(samples)
    by_channel = frozenset[Tensor]() if is_low_bit(outputs) else None  # equal scores must stay equal

    def attempt() -> tuple[Quantized, dict[Tensor, Noise]]:
        quantized = quantize_graph(outputs, calibration, headroom=headroom, by_channel=by_channel)
        return quantized, judge.noises(quantized)

    say("Rounding the weights, and measuring the result.")
    judge = Judge(outputs, judging)
    quantized, noises = attempt()
    narrow, made = quantized, list(for_inputs)
    good = _share(_GOOD_DB_IF_SMALL if is_small(list(narrow.integer)) else GOOD_DB)
    for rounds in range(_MOST_ROUNDS + 1):
        poor = [output for output in outputs if noises[output].mean > good]
        layers = measure_errors(outputs, quantized, judging, judge.yardsticks_of(poor or outputs), bool(poor))
        if not poor or rounds == _MOST_ROUNDS:
            break
        noise = _total(noises, poor)
        if not (widenings := worth_making(choices, layers, *_limits(noise, good, layers))):
            break
        say(f"An output has {decibels(max(noises.values()).mean):.1f} dB; widening {len(widenings)} of its tensors.")
        for each in widenings:
            each.apply()
        wider, wider_noises = attempt()
        if _LEAST_GAIN * noise.mean < _total(wider_noises, poor).mean and noise.mean < _LINEAR_NOISE:
            for each in widenings:
                each.apply(undo=True)
            break
        quantized, noises, made = wider, wider_noises, made + widenings
    last = {each.subject: each for each in made}
    return Judged(quantized, narrow, list(last.values()), noises, layers, sample_count(judging))


def _share(signal_to_noise_db: float) -> float:
    return 10 ** (-signal_to_noise_db / 10)


def _total(noises: Mapping[Tensor, Noise], outputs: Sequence[Tensor]) -> Noise:
    return Noise(sum(noises[x].mean for x in outputs), sum(noises[x].typical for x in outputs))


def _limits(noise: Noise, good: float, layers: Sequence[LayerError]) -> tuple[float, float]:
    """What the layers' estimates must add up to, and what they should."""
    ratio = sum(layer.noise for layer in layers) / noise.mean
    factor = _share(_MARGIN_DB) * (ratio if noise.mean < _LINEAR_NOISE else min(3 * ratio, 1))
    needed = min(_share(_MEAN_DB), noise.mean * _share(_TYPICAL_DB) / noise.typical if noise.typical else math.inf)
    return factor * needed if needed < noise.mean else math.inf, factor * good
