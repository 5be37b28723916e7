"""Finds fast engines within an area: rough figures rank them, and each exact plan corrects the ranking."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nngen_like.api.plan.plans import Plan
from nngen_like.hardware.area.cells import BLOCK_RAMS
from nngen_like.operators.tensor import Tensor
from nngen_like.scheduler.tiling.dot_tiling import TOKENS_FOR_A_CHUNK

from .space import EngineSizes, Space, design_space, engine_at

_MULTIPLIERS_WITH_NO_BOARD = 1024
SEARCHED = (
    "array_inputs",
    "array_outputs",
    "array_pixels",
    "requantizers",
    "input_buffer",
    "weight_buffer",
    "stage_buffer",
)
_DISTANCE = np.array(
    [2, 2, 2, 2, 1, 0.2, 0.3, 0.15, 0.15, 0.5, 0], np.float32
)  # of a doubling of each field of an `EngineSizes`
_NEAR = 1.02
_DOUBLED_BUFFERS = [[1 + (name == key) for name in EngineSizes._fields] for key in ("stage_buffer", "input_buffer")]
_DISTANCE_OF_KINDS = 8  # from a packed array to a plain one
_WORTH_A_PLAN = 0.995  # of the best cost so far
_PRICE_OF_AREA = 0.005  # so that the smaller of two equally fast engines wins
_PRICE_OF_TRAFFIC = 0.25  # of the cycles for which it takes the memory from the rest of the system


def time_of(plan: Plan) -> float:
    """What the search makes least: the cycles, and a share of the memory's where its bandwidth is limited."""
    traffic = (plan.bytes_read + plan.bytes_written) / (plan.config["memory_bandwidth"] or np.inf)
    return plan.cycles + TOKENS_FOR_A_CHUNK * plan.token_cycles + _PRICE_OF_TRAFFIC * traffic


def area_of(plan: Plan) -> np.ndarray:
    return np.array(list(plan.resources.values()))


class EngineSearch:
    """Among the engines of one memory system, which `options` describes. `given` has the user's own choices."""

    def __init__(
        self,
        outputs: Sequence[Tensor],
        options: Mapping[str, Any],
        given: Mapping[str, Any],
        kinds: Sequence[Mapping[str, bool]],
        buses: Sequence[int],
        target: str,
        limits: np.ndarray,
    ) -> None:
        self._given, self._options, self._limits = given, dict(options), limits
        most = options.get("maxi_ports", 1)
        ports = [most] if "maxi_ports" in given else list(range(most, min(most, 2) - 1, -1))
        spaces = [
            design_space(outputs, self._options | {**kind}, target, buses, ports, self._most(kind)) for kind in kinds
        ]
        self._space = space = Space(*map(np.concatenate, zip(*spaces, strict=True)))
        self._kinds = kinds
        self._planned: dict[int, Plan] = {}
        self._kind_of = np.repeat(np.arange(len(kinds), dtype=np.int8), [len(each.cycles) for each in spaces])
        sizes = np.log2(np.maximum(space.engines, 1), dtype=np.float32) * _DISTANCE
        self._places = np.column_stack([sizes, self._kind_of * _DISTANCE_OF_KINDS])
        self.scale = np.maximum(limits if np.isfinite(limits).all() else space.areas.max(0), 1).astype(np.float32)
        self._costs = space.cycles * (1 + _PRICE_OF_AREA * (space.areas / self.scale).mean(1))
        # Each engine takes its corrections from the nearest that has been planned.
        self._distances = np.full(len(space.cycles), np.inf, np.float32)
        self._slowdowns, self._areas = np.ones(len(space.cycles)), space.areas.copy()
        self._areas[:, BLOCK_RAMS] += space.roms

    def _most(self, kind: Mapping[str, bool]) -> int:
        """The multipliers that an array of this kind can have."""
        if np.isfinite(dsps := self._limits[2]):
            return int(dsps) * (1 + kind["dsp_packing"])
        return self._options.get("multipliers", _MULTIPLIERS_WITH_NO_BOARD)

    def most_promising(self, limits: np.ndarray, best: Plan | None) -> int | None:
        """The row of an engine that is not yet planned, and may fit and beat the best so far."""
        is_open = (self._distances > 0) & (self._areas <= limits).all(1)
        hopes = np.where(is_open, self._costs * self._slowdowns, np.inf)
        row = int(hopes.argmin())
        if hopes[row] < (_WORTH_A_PLAN * self.cost(best) if best else np.inf):
            return row
        # Rough figures know little of what a buffer is worth, so the best few are also tried with each one doubled.
        engines = self._space.engines
        for own in (row for row, plan in self._planned.items() if best and self.cost(plan) < _NEAR * self.cost(best)):
            for doubled in _DOUBLED_BUFFERS:
                if len(rows := np.flatnonzero(is_open & (engines == engines[own] * doubled).all(1))):
                    return int(rows[0])
        return None

    def nearest_to_fitting(self) -> int | None:
        overshoot = np.maximum(self._areas / self.scale, 1).prod(1) * self._costs**_PRICE_OF_AREA
        return int(np.where(self._distances > 0, overshoot, np.inf).argmin()) if self._distances.any() else None

    def least_area(self, scale: np.ndarray) -> float:
        """Roughly the least that any engine takes of its scarcest resource, in units of `scale`."""
        return float((self._areas / scale).max(1).min())

    def cost(self, plan: Plan) -> float:
        return time_of(plan) * (1 + _PRICE_OF_AREA * float((area_of(plan) / self.scale).mean()))

    def plan(self, row: int, make: Callable[[Mapping[str, Any]], Plan]) -> Plan:
        self._distances[row] = 0
        kept = {key: value for key, value in self._given.items() if key in SEARCHED}
        plan = self._planned[row] = make(
            {**self._options, **self._kinds[self._kind_of[row]], **engine_at(self._space, row).options(), **kept}
        )
        distances = np.abs(self._places - self._places[row]).sum(1)
        nearer = distances <= self._distances
        self._distances[nearer] = distances[nearer]
        # A plan that is slower or larger than its estimate counts less for distant engines, so the search tries those.
        belief = 1 / (1 + distances[nearer])
        self._slowdowns[nearer] = (time_of(plan) / self._space.cycles[row]) ** belief
        error = area_of(plan) - self._space.areas[row]
        roms, error[BLOCK_RAMS] = max(error[BLOCK_RAMS], 0), min(error[BLOCK_RAMS], 0)
        self._areas[nearer] = self._space.areas[nearer] + error
        self._areas[nearer, BLOCK_RAMS] += self._space.roms[nearer] * (roms / self._space.roms[row]) ** np.sqrt(belief)
        return plan
