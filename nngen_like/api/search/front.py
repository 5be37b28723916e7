"""`ng.tune`: the designs that no other beats in both cycles and area."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np

from nngen_like.api.plan import Plan
from nngen_like.api.summary import table
from nngen_like.core.errors import InputError
from nngen_like.hardware.boards import Board, load_board
from nngen_like.operators.graph import as_tensors

from .confirm import run_tasks, simulation_task, stored_weights, synthesis_task
from .planning import given_options, start_search
from .search import Search

_AREA_STEPS = 6
_THOROUGHNESS_OF_A_STEP = 0.1
_SMALLEST_STEP = 1.15  # of the least area; nearer to that, cycles soar and nothing is saved


@dataclass(frozen=True)
class Candidate:
    """`area` is the largest share that the plan takes of any of the board's resources; with no board, its LUTs."""

    plan: Plan
    area: float
    simulated_cycles: int | None = None
    synthesized: Mapping[str, float] | None = None


class Front(tuple[Candidate, ...]):
    """Fastest first. Each is slower and smaller than the one before it."""

    def __str__(self) -> str:
        has_shares = self[0].area <= 1
        head = "design", "cycles", *["of board"] * has_shares, *self[0].plan.resources
        rows = [(*head, "array", "requantizers", "bus", "input/weight/stage buffers")]
        for number, each in enumerate(self, 1):
            config, counts = each.plan.config, [f"{count:,g}" for count in each.plan.resources.values()]
            array = f"{config['array_inputs']} x {config['array_outputs']}" if config["array_inputs"] else "-"
            array += f" x {config['array_pixels']}" * (config["array_pixels"] > 1)
            buffers = "/".join(str(config[f"{name}_buffer"] or "-") for name in ("input", "weight", "stage"))
            bus = f"{config['maxi_ports']} x " * (config["maxi_ports"] > 1) + str(config["maxi_datawidth"])
            engine = array, str(config["requantizers"] or "-"), bus, buffers
            rows.append((str(number), f"{each.plan.cycles:,}", *[f"{each.area:.0%}"] * has_shares, *counts, *engine))
            if each.simulated_cycles or each.synthesized:
                cycles = f"{each.simulated_cycles:,}" if each.simulated_cycles else ""
                cells = [f"{count:,g}" for count in (each.synthesized or {}).values()]
                measured = " measured", cycles, *[""] * has_shares, *cells
                rows.append((*measured, *[""] * (len(rows[0]) - len(measured))))
        return table(rows)


def tune(
    outputs: Any,
    config: Mapping[str, Any] | None = None,
    *,
    board: Board | str | PathLike[str] | None = None,
    target: str | None = None,
    simulate: int = 0,
    synthesize: int = 0,
    simulator: str = "verilator",
    executor: Executor | None = None,
    cache: bool = True,
    **options: Any,
) -> Front:
    """Search the choices that `config` and the keywords leave open, and give the Pareto front of cycles against area.

    The fastest `simulate` designs are then simulated, and the fastest `synthesize` go through Yosys, as tasks on
    `executor`, or else in local processes. A second call takes from the cache whatever the first one finished.

    Args:
        outputs: The network's outputs: a tensor, or a list or dict of them.
        config: Options of the design, such as {'multipliers': 64}. docs/registers.md lists them.
        board: A shipped board's name, or a TOML file.
        target: The FPGA family to estimate for, 'xc7', 'xcup' or 'ecp5'. A board has its own.
        simulate: How many of the fastest designs to simulate.
        synthesize: How many of them to put through Yosys.
        simulator: 'icarus' or 'verilator'.
        executor: What runs those tasks, such as a Dask client.
        cache: Whether to use and keep earlier results.
        options: More config keys.
    """
    for name, count in ("simulate", simulate), ("synthesize", synthesize):
        if not isinstance(count, Integral) or count < 0:
            raise InputError(f"{name} counts the designs to confirm, so it must be 0 or more, not {count!r}")
    if simulator not in ("icarus", "verilator"):
        raise InputError(f"simulator must be 'icarus' or 'verilator', not {simulator!r}")
    if not isinstance(executor, Executor | None):
        raise InputError("executor must be a concurrent.futures.Executor; for Dask, give client.get_executor()")
    results = as_tensors(outputs)
    weights = stored_weights(results) if simulate else {}
    given = given_options(config, options, ("simulate", "synthesize", "simulator", "executor"))
    chosen = None if board is None else load_board(board).for_config(given)
    front = _explore(start_search(results, given, chosen, target, cache), chosen)

    simulations = [simulation_task(each.plan, weights, simulator) for each in front[:simulate]]
    answers = run_tasks(simulations + [synthesis_task(each.plan) for each in front[:synthesize]], executor, cache)
    for place, cycles in enumerate(answers[: len(simulations)]):
        front[place] = replace(front[place], simulated_cycles=cycles)
    for place, cells in enumerate(answers[len(simulations) :]):
        front[place] = replace(front[place], synthesized=cells)
    return Front(front)


def _explore(search: Search, board: Board | None) -> list[Candidate]:
    """The fastest design, and then the fastest within each of several smaller areas."""
    scale = (
        np.maximum(list(board.resources.values()), 1) if board else np.array([1, *[np.inf] * (len(search.limits) - 1)])
    )

    def candidate(plan: Plan) -> Candidate:
        return Candidate(plan, float((list(plan.resources.values()) / scale).max()))

    largest = candidate(search.fastest()).area
    smallest = min(_SMALLEST_STEP * search.least_area(scale), largest)
    for area in np.geomspace(largest, smallest, _AREA_STEPS + 1)[1:]:
        search.fastest_within(np.minimum(area * scale, search.limits), _THOROUGHNESS_OF_A_STEP)
    return _pareto([candidate(plan) for plan in search.plans if not (board and board.excess(plan.resources))])


def _pareto(candidates: Sequence[Candidate]) -> list[Candidate]:
    front: list[Candidate] = []
    for each in sorted(candidates, key=lambda each: (each.plan.cycles, each.area, *each.plan.resources.values())):
        if not front or each.area < front[-1].area:
            front.append(each)
    return front
