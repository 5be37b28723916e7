"""Hold the imported float graph against the ONNX original, so that a misread model never gets built."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Mapping

import numpy as np
import onnx

from ..errors import InputError, SimulationError
from ..onnx_import import FloatModel, run_original
from ..quantize import evaluate_floats, trace_floats

# Of an output's largest value. It allows for sums in another order, and is less than half a step of int8.
_TOLERANCE = 1.5e-3
_FLOAT16_TOLERANCE = 2e-2


def run_imported(model: FloatModel, sample: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """For one sample, in floating point: the hardware's outputs, and the results of the host's part."""
    tensors = model.output_tensors
    values = dict(zip(tensors, evaluate_floats(tensors, model.feeds(sample)), strict=True))
    outputs = {port.name: port.arrangement.apply(values[tensor]) for port, tensor in model.outputs.items()}
    return outputs | model.ends.join(model.ends.after(model.ends.before(sample) | outputs))


def verify_import(original: onnx.ModelProto, model: FloatModel, sample: Mapping[str, np.ndarray]) -> bool:
    """Raise SimulationError on a mismatch. False, with a warning, if the original could not be run."""
    try:
        expected = run_original(original, sample)
    except InputError as error:
        warnings.warn(f"the import is unchecked, as {error}", stacklevel=2)
        return False
    imported = _run_in_step(model, sample, expected)
    # The host runs the file's own nodes, and they may squash an error or, as TopK does, blow it up.
    for name in (port.name for port in model.outputs):
        got, wanted = imported[name], np.atleast_1d(expected[name])
        if got.shape != wanted.shape:
            raise _mismatch(name, f"has the shape {got.shape}, not {wanted.shape}")
        defined = np.isfinite(wanted)  # a random sample may leave the domain of a Log
        peak, worst = (float(np.abs(each[defined]).max(initial=0)) for each in (wanted, got - wanted))
        if not worst <= peak * (_FLOAT16_TOLERANCE if wanted.dtype == np.float16 else _TOLERANCE) + 1e-7:
            raise _mismatch(name, f"is off by {worst:.3g}, where its largest value is {peak:.3g}")
    return True


def _run_in_step(
    model: FloatModel, sample: Mapping[str, np.ndarray], expected: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """The hardware's outputs. Each QuantizeLinear is checked, and goes on from the original's integers.

    Else a value near a tie could round the other way, and the difference would grow until it hid real faults.
    """
    names, integers = {each.tensor: each.name for each in model.roundings}, {}
    for each in model.roundings:
        moved = functools.reduce(lambda value, move: move.apply(value), each.moves, expected[each.name])
        integers[each.tensor] = moved.reshape(each.tensor.shape).astype(np.float32)
    has_halves = any(value is not None and value.dtype == np.float16 for value in expected.values())
    tolerance = _FLOAT16_TOLERANCE if has_halves else _TOLERANCE
    values, tensors = {}, model.output_tensors
    for tensor, value in trace_floats(tensors, model.feeds(sample) | integers):
        worst = np.abs(value - integers[tensor]).max() if tensor in integers else 0
        if worst > 0.5 + tolerance * tensor.dtype.high:
            raise _mismatch(names[tensor], f"is off by {worst:.3g} steps")
        if tensor in tensors:
            values[tensor] = integers.get(tensor, value)
    return {port.name: port.arrangement.apply(values[tensor]) for port, tensor in model.outputs.items()}


def _mismatch(name: str, how: str) -> SimulationError:
    return SimulationError(
        f"the imported graph differs from the ONNX model as onnx's reference evaluator runs it: {name!r} {how}. "
        "Nothing was built; please report this with the model"
    )
