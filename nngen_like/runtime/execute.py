"""Run a bundle on the integer model, or on its Verilog in a simulator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import InputError, SimulationError
from ..sim import run_samples
from .bundle import Bundle
from .data import checked_samples

BACKENDS = ("model", "icarus", "verilator")


@dataclass(frozen=True)
class Results:
    """`outputs` go by the model's names. A simulator gives the `cycles` of each sample."""

    count: int
    outputs: dict[str, np.ndarray]
    cycles: tuple[int, ...] = ()


def run_bundle(bundle: Bundle, samples: Mapping[str, np.ndarray], backend: str = "model") -> Results:
    """A simulator's result that differs from the integer model's raises SimulationError."""
    if backend not in BACKENDS:
        raise InputError(f"there is no back end {backend!r}; choose one of {', '.join(BACKENDS)}")
    inputs = bundle.encode(checked_samples(samples, bundle.input_ports))
    count = len(inputs[0]) // bundle.graph_inputs[0].shape[0]
    expected = bundle.run_integer_model(inputs)
    if backend == "model":
        return Results(count, bundle.decode(expected))

    one_by_one = [list(sample) for sample in zip(*(np.split(each, count) for each in inputs), strict=True)]
    runs = run_samples(bundle.accelerator, bundle.parameters, one_by_one, simulator=backend)
    simulated = [np.concatenate(output) for output in zip(*(run.outputs for run in runs), strict=True)]
    _compare(bundle, simulated, expected)
    return Results(count, bundle.decode(simulated), tuple(run.cycles for run in runs))


def _compare(bundle: Bundle, simulated: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> None:
    for connection in bundle.outputs:
        shape = (-1, *bundle.graph_outputs[connection.slot].shape)
        got, wanted = simulated[connection.slot].reshape(shape), expected[connection.slot].reshape(shape)
        wrong = np.argwhere(got != wanted)
        if len(wrong):
            first = tuple(wrong[0].tolist())
            raise SimulationError(
                f"the Verilog differs from the integer model in {len(wrong)} of {got.size} elements of "
                f"{connection.port.name!r}: sample {first[0]} has {got[first]} at {first[1:]}, not {wanted[first]}"
            )
