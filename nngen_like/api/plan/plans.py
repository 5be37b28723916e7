"""The `Plan` that users hold, and its JSON."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from nngen_like.api.generate import to_verilog
from nngen_like.api.summary import table
from nngen_like.core.errors import InputError
from nngen_like.core.files import Kind, write_whole
from nngen_like.core.records import from_record
from nngen_like.hardware.config import parse_config
from nngen_like.hardware.overrides import parse_override
from nngen_like.hardware.program import Design
from nngen_like.operators.first_axis import ragged_part
from nngen_like.operators.graph import fed_value, walk
from nngen_like.operators.graph_json import nodes_from_json
from nngen_like.operators.tensor import Tensor
from nngen_like.scheduler import schedule
from nngen_like.scheduler.reports import JobReport
from nngen_like.scheduler.timing import Activity

FORMAT = 2
_SINCE_FORMAT_2: dict[str, Any] = {
    "maxi_ports": 1,
    "memory_line": 1,
    "scratchpad": 0,
    "ultra_ram": False,
    "packed_inputs": False,
    "vector_lanes": None,
    "array_pixels": 1,
    "window_taps": 0,
    "spare_dsps": False,
    "packed_filters": False,
}
_PLAN = Kind("a plan", rb'\s*\{\s*"format":\s*\d+,\s*"config":')


@dataclass(frozen=True, repr=False)
class Plan:
    """One design for one graph, with its predicted cycles, traffic and area. `plan` and `load_plan` give one.

    `config` fixes every choice, so generating the same graph with it gives this design. docs/plans.md has the rest.
    """

    config: dict[str, Any]
    target: str
    layers: tuple[JobReport, ...]
    resources: dict[str, float]
    workspace_bytes: int
    memory_bytes: int
    timeline: tuple[Activity, ...]
    graph: dict[str, Any] = field(compare=False)  # shapes, types and knobs; no weights
    token_cycles: int = 0  # for a decoder: a token for each sequence, in the middle of the context

    @property
    def cycles(self) -> int:
        return sum(layer.cycles for layer in self.layers)

    @property
    def macs(self) -> int:
        return sum(layer.macs for layer in self.layers)

    @property
    def bytes_read(self) -> int:
        return sum(layer.bytes_read for layer in self.layers)

    @property
    def bytes_written(self) -> int:
        return sum(layer.bytes_written for layer in self.layers)

    @property
    def multipliers(self) -> int:
        """The array's, and the window unit's."""
        config, has_weights = self.config, any(layer.window_macs for layer in self.layers)
        in_array = (config["array_inputs"] or 0) * (config["array_outputs"] or 0) * config["array_pixels"]
        return in_array + (config["vector_lanes"] * config["window_taps"] if has_weights else 0)

    def outputs(self) -> list[Tensor]:
        """A new copy of the graph, with no weight values."""
        try:
            tensors = nodes_from_json(self.graph["nodes"])
            return [tensors[number] for number in self.graph["outputs"]]
        except (LookupError, TypeError, AttributeError) as error:
            raise InputError(f"the plan's graph is damaged ({error!r}); make the plan again") from None

    def design(self) -> Design:
        """The engine and its program, as the scheduler gives them."""
        return schedule(self.outputs(), parse_config(self.config)).design

    def for_lengths(self, lengths: Sequence[int], known: Sequence[int] | None = None, logits: bool = True) -> Plan:
        """The same design, with the cycles, products and traffic of a ragged batch of these lengths.

        For a decoder, `known` has the tokens that each sequence then has in the cache. By default it is full.
        Without `logits` the run only fills the cache, as all but the last of a prompt's do.
        """
        outputs = self.outputs()
        if (ragged := ragged_part(walk(outputs))) is None:
            raise InputError("the plan's graph has no ng.ragged tensor, so no lengths change its cycles")
        given, port = np.asarray(lengths), ragged.source.lengths
        if given.ndim != 1 or len(given) > port.length:
            raise InputError(f"the plan takes a list of up to {port.length} lengths, not {lengths!r}")
        (checked,) = ragged.source.checked_lengths(fed_value(port, np.pad(given, (0, port.length - len(given)))))
        if known is not None and (len(known) != len(given) or np.any(np.asarray(known) < given)):
            raise InputError(f"`known` counts the tokens of `lengths` too, so give at least {lengths!r}, not {known!r}")
        in_cache = known and [*known, *[0] * (port.length - len(known))]
        scheduled = schedule(outputs, parse_config(self.config), checked.tolist(), known=in_cache, answers=logits)
        return replace(self, layers=scheduled.jobs, timeline=scheduled.timeline)

    def to_verilog(self, name: str, filename: str | PathLike[str] | None = None) -> str:
        """The design's Verilog. It needs neither the original graph nor its weights."""
        return to_verilog(self.outputs(), name, filename, self.config, silent=True)

    def to_json(self) -> dict[str, Any]:
        parts = {"layers": [asdict(layer) for layer in self.layers], "timeline": list(map(list, self.timeline))}
        checksum = _intrinsic_checksum(self.config)
        return {"format": FORMAT, **vars(self), **parts} | ({"intrinsic_checksum": checksum} if checksum else {})

    def save(self, filename: str | PathLike[str]) -> None:
        write_whole(Path(filename), json.dumps(self.to_json()).encode(), _PLAN)

    def __repr__(self) -> str:
        cost = ", ".join(f"{used:,g} {name}" for name, used in self.resources.items())
        return f"<Plan: {self.cycles:,} cycles on {self.multipliers} multipliers; about {cost}>"

    def __str__(self) -> str:
        rows = [("step", "kind", "cycles", "read", "written", "bound", "tile", "layers")]
        for step, job in enumerate(self.layers, 1):
            counts = f"{job.cycles:,}", f"{job.bytes_read:,}", "on chip" if job.on_chip else f"{job.bytes_written:,}"
            rows.append((str(step), job.kind, *counts, job.bound, job.tiling, job.name))
        return f"{repr(self)[1:-1]}\n{table(rows)}"


def _intrinsic_checksum(config: Mapping[str, Any]) -> str | None:
    """A plan's block is never run to check it again, so an edit to it has to show in another way."""
    record = config.get("intrinsic")
    return record and hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()


def plan_from_json(data: Mapping[str, Any]) -> Plan:
    """Parsing the overrides turns their lists back into tuples."""
    plan = from_record(Plan, data)
    layers = (replace(job, schedule=parse_override(job.name, job.schedule).given()) for job in plan.layers)
    schedule = {name: parse_override(name, each).given() for name, each in plan.config["schedule"].items()}
    return replace(plan, config=plan.config | {"schedule": schedule}, layers=tuple(layers))


def load_plan(filename: str | PathLike[str]) -> Plan:
    """A plan that `Plan.save` wrote.

    Args:
        filename: The plan's JSON file.
    """
    try:
        data = json.loads(Path(filename).read_bytes())
        if data["format"] == 1:
            data["config"] = _SINCE_FORMAT_2 | data["config"]
        plan = plan_from_json(data) if data["format"] in (1, FORMAT) else None
        checksum = plan and _intrinsic_checksum(plan.config)
    except OSError as error:
        raise InputError(f"cannot read the plan {filename}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{filename} is not a plan, or is damaged; make it again with ng.plan(...).save") from None
    if plan is None:
        raise InputError(
            f"{filename} has the format {data['format']!r}, and this version reads 1 to {FORMAT}; upgrade nngen-like"
        )
    if data.get("intrinsic_checksum", checksum) != checksum:
        raise InputError(
            f"the intrinsic in {filename} is not the one that was checked; declare it with ng.Intrinsic, and plan again"
        )
    return plan
