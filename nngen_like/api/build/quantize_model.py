"""Quantize an imported model, and refuse a result that is not to be trusted."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nngen_like.core.dtypes import DType
from nngen_like.core.errors import AccuracyError, InputError
from nngen_like.onnx_import import FloatModel
from nngen_like.operators import clip
from nngen_like.operators.tensor import Tensor
from nngen_like.quantize import (
    Judged,
    Open,
    assign_types,
    needs_calibration,
    quantize_accurately,
    split_samples,
    why_degenerate,
    without_wild_samples,
)
from nngen_like.quantize.quantizer import Quantized

from .noise import noise_samples
from .verdict import Basis, Verdict, main_cause

NOISE_SAMPLES = 8
OPT_IN = "For a bundle that only shows the Verilog, cycles and area, give --allow-inaccurate"


@dataclass(frozen=True)
class QuantizedModel:
    model: FloatModel
    judged: Judged
    verdict: Verdict
    feeds: Mapping[Tensor, np.ndarray] | None
    """The data that the scales are for. None if they came with the file, or from noise."""
    in_whole_bytes: bool = False
    """Whether each output has 8, 16 or 32 bits, as a stream's reader wants it."""

    @cached_property
    def outputs(self) -> list[Tensor]:
        """Of the integer graph."""
        return self.outputs_of(self.judged.quantized)

    def outputs_of(self, quantized: Quantized) -> list[Tensor]:
        results = [quantized.integer[tensor] for tensor in self.model.output_tensors]
        types = [
            DType(max(x.dtype.stored_width, 8), x.dtype.signed) if self.in_whole_bytes else x.dtype for x in results
        ]
        return [x if x.dtype == dtype else clip(x, True, dtype) for x, dtype in zip(results, types, strict=True)]


def check_calibrated(model: FloatModel, has_samples: bool, allow_inaccurate: bool) -> None:
    if not (has_samples or allow_inaccurate) and needs_calibration(model.output_tensors):
        raise InputError(
            "the model has floats, and only real data can show their ranges; give --calibrate DATA, with about 100 "
            f"inputs that are prepared as in training. {OPT_IN}"
        )


def quantize_model(
    model: FloatModel,
    samples: Mapping[str, np.ndarray] | None,
    choices: Open | None = None,
    *,
    allow_inaccurate: bool = False,
    in_whole_bytes: bool = False,
    say: Callable[[str], None] = lambda _: None,
) -> QuantizedModel:
    """`choices` are the types that it may widen: by default, all that the file leaves open."""
    outputs = model.output_tensors
    choices = choices or assign_types(outputs)
    check_calibrated(model, samples is not None, allow_inaccurate)
    given = samples or noise_samples(model.ends.inputs, NOISE_SAMPLES, model.ends.packing, model.unmasked)
    feeds: Mapping[Tensor, np.ndarray] = _in_port_types(model, model.feeds(given))
    calibrating, held_out, flaw = feeds, None, None
    basis: Basis = "given samples" if samples else "random noise"
    if (has_floats := needs_calibration(outputs)) and samples is None:
        flaw = "the ranges come from random noise"
    elif has_floats:
        if (flaw := why_degenerate(outputs, feeds)) and not allow_inaccurate:
            raise InputError(
                f"the calibration data cannot show the ranges of real data, as {flaw}; give about 100 different, "
                f"real inputs. {OPT_IN}"
            )
        feeds = without_wild_samples(feeds, outputs)
        calibrating, held_out = split_samples(feeds)
        basis = "held-out samples" if held_out else "calibration samples"

    # What noise needs says nothing of what real data does.
    open_now = choices if samples and not flaw else Open([], [])
    judged = quantize_accurately(outputs, calibrating, held_out, open_now, say)
    noises = {port.name: judged.noises[tensor] for port, tensor in model.outputs.items()}
    verdict = Verdict(noises, basis, judged.sample_count, flaw)
    check_verdict(verdict, judged, allow_inaccurate)
    return QuantizedModel(model, judged, verdict, feeds if has_floats and not flaw else None, in_whole_bytes)


def check_verdict(verdict: Verdict, judged: Judged, allow_inaccurate: bool) -> None:
    if not (verdict.passes or allow_inaccurate):
        raise AccuracyError(
            f"{verdict.measurement()}, so nothing was written. {main_cause(list(judged.layers))}. Leave out any flag "
            "that narrows a type, calibrate on more data like the model's own, or leave that node to the host with "
            "--host. To build it anyway, give --allow-inaccurate; --layers then shows each layer's errors"
        )


def _in_port_types(model: FloatModel, feeds: Mapping[Tensor, np.ndarray]) -> dict[Tensor, np.ndarray]:
    """It is the model, and not the data's file, that makes an input one of integers."""
    return {tensor: feeds[tensor].astype(_sample_type(port.type), copy=False) for port, tensor in model.inputs.items()}


def _sample_type(port_type: str) -> np.dtype:
    return np.dtype(np.float32 if port_type.startswith("float") else port_type)
