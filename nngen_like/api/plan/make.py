"""Schedule a graph for one configuration, through the cache."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from nngen_like.core.cache import cached
from nngen_like.hardware.config import Config, parse_config
from nngen_like.hardware.estimate import estimate
from nngen_like.operators.graph import walk
from nngen_like.operators.graph_json import nodes_to_json
from nngen_like.operators.tensor import Tensor
from nngen_like.scheduler import schedule

from .plans import Plan, plan_from_json


def planner(outputs: Sequence[Tensor], target: str, cache: bool) -> Callable[[Mapping[str, Any]], Plan]:
    graph = graph_form(outputs)

    def make(options: Mapping[str, Any]) -> Plan:
        config = parse_config(options)
        if not cache:
            return _make(outputs, graph, config, target)
        key = graph, config.options(), target
        return plan_from_json(cached("plan", key, lambda: _make(outputs, graph, config, target).to_json()))

    return make


def graph_form(outputs: Sequence[Tensor]) -> dict[str, Any]:
    tensors = walk(outputs)
    return {"nodes": nodes_to_json(tensors), "outputs": list(map(tensors.index, outputs))}


def _make(outputs: Sequence[Tensor], graph: dict[str, Any], config: Config, target: str) -> Plan:
    scheduled = schedule(outputs, config)
    design, program = scheduled.outline, scheduled.outline.program
    sizes = dict(estimate(design, target)), program.regions[0].size, program.address_space
    return Plan(
        design.engine.config.options(),
        target,
        scheduled.jobs,
        *sizes,
        scheduled.timeline,
        graph,
        scheduled.token_cycles(),
    )
