"""Hold the imported float graph against the ONNX original, so that a misread model never gets built."""

from __future__ import annotations

import warnings
from collections.abc import Mapping

import numpy as np
import onnx

from ..errors import SimulationError
from ..onnx_import import FloatModel, run_original
from ..quantize import evaluate_floats

# Of an output's largest value. It allows for sums in another order, and is less than half a step of int8.
_TOLERANCE = 1.5e-3
_FLOAT16_TOLERANCE = 2e-2


def run_imported(model: FloatModel, sample: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """For one sample, in floating point: the hardware's outputs, and the results of the host's part."""
    tensors = model.output_tensors
    values = dict(zip(tensors, evaluate_floats(tensors, model.feeds(sample)), strict=True))
    outputs = {port.name: port.arrangement.apply(values[tensor]) for port, tensor in model.outputs.items()}
    return outputs | model.tail.run(outputs, 1)


def verify_import(original: onnx.ModelProto, model: FloatModel, sample: Mapping[str, np.ndarray]) -> bool:
    """Raise SimulationError on a mismatch. False, with a warning, if the original could not be run."""
    try:
        expected = run_original(original, sample)
    except Exception as error:  # onnx's operators raise whatever NumPy does
        warnings.warn(f"the import is unchecked, as onnx's evaluator cannot run the model: {error}", stacklevel=2)
        return False
    # A Softmax squashes errors, so what the hardware hands to it is compared as well.
    for name, got in run_imported(model, sample).items():
        if name not in expected:  # the version converter added it
            continue
        wanted = np.atleast_1d(expected[name])
        if got.shape != wanted.shape:
            raise _mismatch(name, f"has the shape {got.shape}, not {wanted.shape}")
        peak, worst = float(np.abs(wanted).max()), float(np.abs(got - wanted).max())
        if worst > peak * (_FLOAT16_TOLERANCE if wanted.dtype == np.float16 else _TOLERANCE) + 1e-7:
            raise _mismatch(name, f"is off by {worst:.3g}, where its largest value is {peak:.3g}")
    return True


def _mismatch(name: str, how: str) -> SimulationError:
    return SimulationError(
        f"the imported graph differs from the ONNX model as onnx's reference evaluator runs it: {name!r} {how}. "
        "Nothing was built; please report this with the model"
    )
