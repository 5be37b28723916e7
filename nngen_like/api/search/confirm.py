"""Simulation and synthesis of plans, as independent tasks whose results the caller keeps."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, Future, as_completed
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from nngen_like.api.generate import generate
from nngen_like.api.plan import Plan
from nngen_like.api.simulation import simulate
from nngen_like.core.cache import cached
from nngen_like.core.errors import InputError, SimulationError
from nngen_like.hardware.engine import Lengths
from nngen_like.hardware.synthesis import synthesize
from nngen_like.operators.first_axis import ragged_part
from nngen_like.operators.graph import walk
from nngen_like.operators.storage import Storage, placeholder
from nngen_like.operators.tensor import Tensor

from .processes import FreshProcesses

_MOST_WORKERS = 4  # Yosys and Verilator's compiler take a gigabyte or more each


class Task(NamedTuple):
    """`question` is what the result depends on. A worker needs only `arguments`, and no shared files."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    question: Any


def stored_weights(outputs: Sequence[Tensor]) -> dict[int, np.ndarray]:
    """Those that have values, by their places in the graph."""
    stored = {n: t for n, t in enumerate(walk(outputs)) if isinstance(t, Storage) and not isinstance(t, placeholder)}
    return {place: _narrowed(tensor.integers()) for place, tensor in stored.items() if tensor.value is not None}


def _narrowed(values: np.ndarray) -> np.ndarray:
    """Weights travel to every worker, and most of them fit a byte."""
    return values.astype(np.int8) if values.min() >= -128 and values.max() < 128 else values


def simulation_task(plan: Plan, weights: Mapping[int, np.ndarray], simulator: str) -> Task:
    digests = {place: hashlib.sha256(values.tobytes()).hexdigest() for place, values in weights.items()}
    return Task(_simulated_cycles, (plan, weights, simulator), (plan.graph, plan.config, digests, simulator))


def synthesis_task(plan: Plan) -> Task:
    return Task(_synthesized_cells, (plan,), (plan.graph, plan.config, plan.target))


def _simulated_cycles(plan: Plan, weights: Mapping[int, np.ndarray], simulator: str) -> int:
    """It also compares the results with `eval`, on a random input."""
    outputs, rng = plan.outputs(), np.random.default_rng(0)
    feeds: dict[Tensor, np.ndarray] = {}
    for place, tensor in enumerate(walk(outputs)):
        if isinstance(tensor, placeholder):
            feeds[tensor] = rng.integers(max(tensor.dtype.low, -128), min(tensor.dtype.high, 255) + 1, tensor.shape)
        elif isinstance(tensor, Storage):
            feeds[tensor] = weights.get(place, np.zeros(tensor.shape, np.int64))
    if part := ragged_part(walk(outputs)):  # the batch that the prediction is for
        source = part.source
        feeds[source.lengths] = np.array(Lengths(source.lengths.length, source.longest, source.shape[0]).fullest)
    return simulate(outputs, feeds, config=plan.config, simulator=simulator).cycles


def _synthesized_cells(plan: Plan) -> dict[str, float]:
    """A stream design holds its weights, and synthesis would drop a ROM of zeros."""
    outputs, rng = plan.outputs(), np.random.default_rng(0)
    stored = (t for t in walk(outputs) if isinstance(t, Storage) and not isinstance(t, placeholder))
    has_rom = plan.config.get("interface") == "stream"
    noise = {t: rng.integers(t.dtype.low, t.dtype.high, t.shape, endpoint=True) for t in stored if has_rom}
    verilog = generate(outputs, "accelerator", plan.config, weights=noise).accelerator.verilog
    return dict(synthesize(verilog, "accelerator", plan.target, route=False).resources)


def run_tasks(tasks: Sequence[Task], executor: Executor | None, cache: bool) -> list[Any]:
    """Each result is cached as it arrives. A task that fails lets the others finish before its error is raised."""

    def remembered(task: Task, answer: Callable[[], Any]) -> Any:
        return cached(task.function.__name__.strip("_"), task.question, answer) if cache else answer()

    def unknown() -> None:
        raise LookupError

    results: dict[int, Any] = {}
    pending: dict[Future[Any], int] = {}
    failures = []
    with ExitStack() as stack:
        if executor is None:
            executor = stack.enter_context(FreshProcesses(min(os.cpu_count() or 1, _MOST_WORKERS)))
        for number, task in enumerate(tasks):
            try:
                results[number] = remembered(task, unknown)
            except LookupError:
                pending[future := executor.submit(task.function, *task.arguments)] = number
                stack.callback(future.cancel)
        for future in tqdm(as_completed(pending), "confirming", len(pending), leave=False, disable=None, delay=2):
            try:
                results[pending[future]] = remembered(tasks[pending[future]], future.result)
            except (InputError, SimulationError) as failure:
                failures.append(failure)
    if failures:
        raise failures[0]
    return [results[number] for number in range(len(tasks))]
