"""`ng.plan` and `ng.check_support`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..area import estimate
from ..config import Config, parse_config
from ..errors import InputError
from ..operators.graph import as_tensors, walk
from ..operators.graph_json import nodes_to_json
from ..operators.tensor import Tensor
from ..scheduler import schedule
from ..synthesis import TARGETS
from .cache import cached
from .plans import Plan, plan_from_json


def plan(
    outputs: Any, config: Mapping[str, Any] | None = None, *, target: str = "xc7", cache: bool = True, **options: Any
) -> Plan:
    """Schedule a graph, and predict its cycles, traffic and area. Keywords add to `config`. It changes no tensor."""
    if target not in TARGETS:
        raise InputError(f"target must be one of {', '.join(map(repr, TARGETS))}, not {target!r}")
    results, checked = as_tensors(outputs), parse_config(config, **options)
    graph = graph_form(results)
    if not cache:
        return _make(results, graph, checked, target)
    key = graph, checked.options(), target
    return plan_from_json(cached("plan", key, lambda: _make(results, graph, checked, target).to_json()))


def graph_form(outputs: Sequence[Tensor]) -> dict[str, Any]:
    tensors = walk(outputs)
    return {"nodes": nodes_to_json(tensors), "outputs": list(map(tensors.index, outputs))}


def _make(outputs: Sequence[Tensor], graph: dict[str, Any], config: Config, target: str) -> Plan:
    scheduled, _ = schedule(outputs, config)
    return Plan(
        scheduled.fixed_config.options(),
        target,
        scheduled.jobs,
        dict(estimate(scheduled, target)),
        scheduled.regions[0].size,
        scheduled.address_space,
        scheduled.timeline,
        graph,
    )


@dataclass(frozen=True)
class Support:
    """True where nothing stands in the way."""

    reasons: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return not self.reasons


def check_support(outputs: Any, config: Mapping[str, Any] | None = None, **options: Any) -> Support:
    """Whether `plan` and generation take these arguments. It answers where they would raise."""
    try:
        plan(outputs, config, **options)
    except InputError as refusal:
        return Support((str(refusal),))
    return Support()
