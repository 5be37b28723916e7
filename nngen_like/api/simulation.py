"""`ng.simulate`: a graph and arrays in, outputs and cycles out."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from nngen_like.core.errors import InputError, SimulationError
from nngen_like.core.files import write_together
from nngen_like.operators.first_axis import ragged_part
from nngen_like.operators.graph import as_tensors, evaluate, externs, fed_value, feeds_by_name, host_values, walk
from nngen_like.operators.sequences import pack_feeds
from nngen_like.operators.storage import Storage, placeholder
from nngen_like.operators.tensor import Tensor
from nngen_like.runtime.simulator import Run, run_samples
from nngen_like.runtime.simulator.runs import TESTBENCH_KINDS, testbench_files

from .generate import ACCELERATOR_VERILOG, generate, parameter_bytes


def simulate(
    objs: Any,
    inputs: Mapping[Any, Any] | None = None,
    *,
    name: str = "accelerator",
    config: Mapping[str, Any] | None = None,
    simulator: str = "icarus",
    stall_percent: int = 0,
    latency: int | None = None,
    seed: int = 1,
    max_cycles: int | None = None,
    waveform: str | PathLike[str] | None = None,
    folder: str | PathLike[str] | None = None,
    check: bool = True,
) -> Run:
    """Generate the accelerator, run it once in RTL, and give its `outputs` and `cycles`.

    `inputs` maps placeholders or variables, or their names, to integer arrays. With `check`, a result that differs
    from `eval` raises SimulationError. `folder` gets the Verilog and a test bench that needs no Python.
    It plays the host for each `extern`, with that operator's `func`.

    A ragged input may be a list with an array for each sequence, and then needs no lengths; or a padded array, with
    its (batch, tokens) mask in place of the lengths. Ragged outputs come back in the same form.

    Args:
        objs: The network's outputs: a tensor, or a list or dict of them.
        inputs: Integer arrays, by placeholder or by its name.
        name: The top module's name.
        config: Options of the design, such as {'multipliers': 64}. docs/registers.md lists them.
        simulator: 'icarus' or 'verilator'.
        stall_percent: How often each AXI channel stalls.
        latency: Cycles until memory answers. By default, config['memory_latency'].
        seed: For the stalls, and the noise in unused memory.
        max_cycles: When to give up. By default, at ten times the prediction.
        waveform: A .vcd file to write.
        folder: Where to keep the Verilog and its test bench.
        check: Whether to compare the result with `eval`.
    """
    outputs = as_tensors(objs)
    tensors = walk(outputs)
    feeds, unpack = pack_feeds(tensors, _feeds(tensors, inputs))
    values = _stored_values(tensors, feeds)
    if part := ragged_part(tensors):
        part.source.checked_lengths(values[part.source.lengths])
    weights = {tensor: value for tensor, value in values.items() if not isinstance(tensor, placeholder)}
    design = generate(outputs, name, config, weights=weights)
    accelerator, sample = design.accelerator, [values[tensor] for tensor in design.inputs]
    parameters = design.with_program(parameter_bytes(weights))
    expected = evaluate(outputs, dict(values.items())) if check or folder is not None else []
    if folder is not None:
        calls = host_values(outputs, dict(values.items()))
        bench = testbench_files(accelerator, parameters, sample, expected, calls)
        files = {Path(folder, "testbench", file): (data, TESTBENCH_KINDS[file]) for file, data in bench.items()}
        files[Path(folder, f"{accelerator.top}.v")] = accelerator.verilog.encode("ascii"), ACCELERATOR_VERILOG
        write_together(files, make_folders=True)
    (run,) = run_samples(
        accelerator,
        parameters,
        [sample],
        simulator,
        host=[op.on_host for op in externs(outputs)],
        stall_percent=stall_percent,
        latency=latency,
        seed=seed,
        max_cycles=max_cycles,
        waveform=waveform,
    )
    if check:
        for tensor, got, wanted in zip(outputs, run.outputs, expected, strict=True):
            _compare(tensor, got, wanted)
    return replace(run, outputs=list(map(unpack, outputs, run.outputs)))


def _feeds(tensors: list[Tensor], inputs: Mapping[Any, Any] | None) -> dict[Tensor, Any]:
    if inputs is not None and not isinstance(inputs, Mapping):
        raise InputError("inputs must be a dict from placeholders, or their names, to arrays")
    stored, inputs = [tensor for tensor in tensors if isinstance(tensor, Storage)], inputs or {}
    for key in inputs:
        if not any(key is tensor or (key is not None and key == tensor.name) for tensor in stored):
            known = ", ".join(repr(tensor) for tensor in stored if isinstance(tensor, placeholder))
            raise InputError(f"the network has no input {key!r}; its inputs are {known or 'none'}")
    return feeds_by_name(stored, inputs) | {key: value for key, value in inputs.items() if isinstance(key, Tensor)}


def _stored_values(tensors: list[Tensor], feeds: Mapping[Tensor, Any]) -> dict[Storage, np.ndarray]:
    values = {tensor: fed_value(tensor, feeds.get(tensor)) for tensor in tensors if isinstance(tensor, Storage)}
    for tensor, value in values.items():
        if value.shape != tensor.shape:
            raise tensor.refusal(f"it was fed the shape {value.shape}; the hardware takes exactly {tensor.shape}")
    return values


def _compare(tensor: Tensor, got: np.ndarray, wanted: np.ndarray) -> None:
    if len(wrong := np.argwhere(got != wanted)):
        first = tuple(wrong[0].tolist())
        raise SimulationError(
            f"{tensor!r}: the hardware differs from eval in {len(wrong)} of {got.size} elements; "
            f"at {first} it gives {got[first]}, not {wanted[first]}. This is a fault in nngen_like; please report it"
        )
