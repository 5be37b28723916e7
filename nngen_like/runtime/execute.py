"""Run a bundle on the integer model, or on its Verilog in a simulator."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from tqdm import tqdm

from nngen_like.core.errors import InputError, SimulationError
from nngen_like.core.packing import Sequences, checked_samples
from nngen_like.core.paging import logits_of
from nngen_like.operators.graph import externs

from .bundle import Bundle
from .decoding import decoding
from .input_range import RangeCheck
from .serial_link import USUAL_TIMEOUT, SerialLink, serial_link
from .simulator import Run, run_samples
from .soc import simulated_link, soc_board

BACKENDS = ("model", "icarus", "verilator")
LINKED = ("serial", "litex")
_ELEMENTS_AT_ONCE = 1 << 23  # of the inputs, so that memory does not grow with the number of samples


@dataclass(frozen=True)
class Results:
    """`outputs` go by the model's names. A simulator gives the `cycles` of each sample, and the first's by step.

    For a ragged model a sample is one batch, `lengths` are the first's, and lists of sequences are answered by lists.
    """

    count: int
    outputs: dict[str, Any]
    cycles: tuple[int, ...] = ()
    step_cycles: tuple[int, ...] = ()
    lengths: tuple[int, ...] = ()


def run_bundle(
    bundle: Bundle,
    samples: Mapping[str, Any],
    backend: str = "model",
    *,
    allow_out_of_range: bool = False,
    port: str | None = None,
    timeout: float = USUAL_TIMEOUT,
    board: str | None = None,
) -> Results:
    """A simulator's or a device's result that differs from the integer model's raises SimulationError.

    Data far from an input's calibrated range raises InputError. With `allow_out_of_range` it saturates.
    The back end 'serial' talks to a bitstream at `port`, and waits `timeout` seconds for each answer. 'litex' boots the
    system of `board` in Verilator.
    """
    if backend not in (*BACKENDS, *LINKED):
        raise InputError(f"there is no back end {backend!r}; choose one of {', '.join((*BACKENDS, *LINKED))}")
    for flag, value, its in ("port", port, "serial"), ("board", board, "litex"):
        if value is not None and backend != its:
            raise InputError(f"--{flag} is for the {its} back end; add --backend {its}")
    if backend in BACKENDS:
        return _run(bundle, samples, backend, allow_out_of_range, None)
    opened = (
        serial_link(bundle, port, timeout) if backend == "serial" else simulated_link(bundle, soc_board(bundle, board))
    )
    with opened as link:
        return _run(bundle, samples, backend, allow_out_of_range, link)


def _run(
    bundle: Bundle, samples: Mapping[str, Any], backend: str, allow_out_of_range: bool, link: SerialLink | None
) -> Results:
    if layout := bundle.ends.cache:
        with decoding(bundle, backend) as decoder:
            logits = logits_of(layout, decoder.run, samples.get("input_ids", []))
        return Results(len(logits), {bundle.ends.results[0]: logits}, tuple(decoder.cycles))
    ends, given = bundle.ends, Sequences(samples, bundle.ends.inputs, bundle.ends.packing)
    samples = ends.with_state(checked_samples(given.samples, bundle.input_ports), partial(_one_sample, bundle))
    count, step = ends.count(samples), max(_ELEMENTS_AT_ONCE // sum(math.prod(each.shape) for each in ends.inputs), 1)
    results: list[dict[str, np.ndarray]] = []
    cycles: list[int] = []
    step_cycles: tuple[int, ...] = ()
    lengths: tuple[int, ...] = ()
    checks = [
        (each, RangeCheck(each.port.name, each.range, InputError))
        for each in bundle.inputs
        if each.range and not allow_out_of_range
    ]
    for start in tqdm(range(0, count, step), unit="batch", leave=False, disable=True if count <= step else None):
        values = ends.before(ends.select(samples, start, start + step))
        reals = bundle.to_hardware(values)
        for connection, check in checks:
            for sample in bundle.samples_in_use(connection, reals):
                check.add(sample)
            if start + step >= count:
                check.finish()
        inputs = bundle.to_integers(reals)
        outputs = bundle.run_integer_model(inputs)
        if (ragged := bundle.accelerator.ragged) and not start:
            lengths = tuple(inputs[ragged.lengths][: ragged.sequences].tolist())
        if backend != "model":
            runs = _simulate(bundle, inputs, outputs, link or backend, start)
            cycles += [run.cycles for run in runs if run.cycles]
            step_cycles = step_cycles or runs[0].step_cycles
        values |= bundle.decode(outputs, values)
        results += [{name: run[name] for name in ends.results} for run in ends.after(values)]
    return Results(count, given.answer(ends.join(results)), tuple(cycles), step_cycles, lengths)


def _one_sample(bundle: Bundle, sample: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    values = bundle.ends.before(sample)
    return bundle.ends.after(values | bundle.decode(bundle.run_integer_model(bundle.encode(values)), values))[0]


def run_floats(bundle: Bundle, samples: Mapping[str, Any]) -> dict[str, Any]:
    """The results of the ONNX model that the bundle was built from."""
    if bundle.original is None:
        raise InputError(
            "the bundle holds no float model, as that needs a plugin's code or is too large; run the ONNX file itself"
        )
    ends, given = bundle.ends, Sequences(samples, bundle.ends.inputs, bundle.ends.packing)
    samples = ends.with_state(checked_samples(given.samples, bundle.input_ports), bundle.original.run)
    numbers = tqdm(range(ends.count(samples)), "float model", unit="sample", delay=2, leave=False, disable=None)
    return given.answer(ends.join([bundle.original.run(ends.select(samples, n, n + 1)) for n in numbers]))


def _simulate(
    bundle: Bundle, inputs: Sequence[np.ndarray], expected: Sequence[np.ndarray], backend: str | SerialLink, start: int
) -> list[Run]:
    """A run for each sample. `start` is the number of the first."""
    count = len(inputs[0]) // bundle.graph_inputs[0].shape[0]
    one_by_one = [list(sample) for sample in zip(*(np.split(each, count) for each in inputs), strict=True)]
    host = [call.on_host for call in externs(bundle.graph_outputs)]
    if isinstance(backend, SerialLink):
        runs = [backend.run(each) for each in tqdm(one_by_one, unit="sample", delay=2, leave=False, disable=None)]
    else:
        runs = run_samples(bundle.accelerator, bundle.parameters, one_by_one, backend, host=host)
    simulated = [np.concatenate(output) for output in zip(*(run.outputs for run in runs), strict=True)]
    _compare(bundle, simulated, expected, start)
    return runs


def _compare(bundle: Bundle, simulated: Sequence[np.ndarray], expected: Sequence[np.ndarray], start: int) -> None:
    for connection in bundle.outputs:
        shape = (-1, *bundle.graph_outputs[connection.slot].shape)
        got, wanted = simulated[connection.slot].reshape(shape), expected[connection.slot].reshape(shape)
        wrong = np.argwhere(got != wanted)
        if len(wrong):
            first = tuple(wrong[0].tolist())
            raise SimulationError(
                f"the Verilog differs from the integer model in {len(wrong)} of {got.size} elements of "
                f"{connection.port.name!r}: sample {start + first[0]} has {got[first]} at {first[1:]}, "
                f"not {wanted[first]}"
            )
