"""A model whose results are some of its own inputs in the next run."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from nngen_like.core.dtypes import int16
from nngen_like.core.errors import InputError
from nngen_like.onnx_import import FloatModel
from nngen_like.quantize import Open, Widening, evaluate_floats

from .noise import noise_samples


def with_state(model: FloatModel, settings: Sequence[str]) -> FloatModel:
    """Each setting is INPUT=OUTPUT."""
    if not settings:
        return model
    ends, state = model.ends, dict[str, str]()
    inputs, results = {each.name: each for each in ends.inputs}, run_in_floats(model, noise_samples(ends.inputs, 1))
    for setting in settings:
        pairs = ((name, setting.removeprefix(f"{name}=")) for name in inputs if setting.startswith(f"{name}="))
        name, source = next((pair for pair in pairs if pair[1] in ends.results), (None, ""))
        if name is None or name in state:
            raise InputError(
                f"--state {setting}: give INPUT=OUTPUT once for an input, of {list(inputs)} and {list(ends.results)}"
            )
        if results[source].size != math.prod(inputs[name].shape) or source in ends.ragged:
            raise InputError(
                f"--state {setting}: the output has the shape {results[source].shape}, and the input takes "
                f"{inputs[name].shape}; pair values of one size, or for a cache that grows give --context"
            )
        state[name] = source
    if len(state) == len(inputs) or {*state.values()} >= {*ends.results}:
        raise InputError("--state leaves the model no input or no output of its own; give it for fewer")
    return replace(model, ends=replace(ends, state=tuple(state.items())))


def run_in_floats(model: FloatModel, sample: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    values, tensors = model.ends.before(sample), model.output_tensors
    results = dict(zip(tensors, evaluate_floats(tensors, model.feeds(sample)), strict=True))
    values |= {port.name: model.ends.from_hardware(port, results[x], values) for port, x in model.outputs.items()}
    return model.ends.after(values)[0]


def widen_state(model: FloatModel, choices: Open) -> None:
    """Its rounding errors add up from frame to frame, which no one frame's results show."""
    names = {name for pair in model.ends.state for name in pair}
    ports = {tensor for port, tensor in (*model.inputs.items(), *model.outputs.items()) if port.name in names}
    for group in choices.groups:
        if not ports.isdisjoint(group.members) and group.members[0].dtype.width < int16.width:
            Widening(group, group.members[0].dtype, int16).apply()
