"""Searches a board's memory systems in turn, the fullest first, within one budget of plans."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from nngen_like.api.plan.plans import Plan
from nngen_like.core.bits import ceil_div
from nngen_like.core.errors import InputError
from nngen_like.hardware.area.cells import BLOCK_RAMS
from nngen_like.hardware.area.families import FAMILIES
from nngen_like.hardware.boards import Board
from nngen_like.hardware.config import parse_config
from nngen_like.operators.convolution import conv2d
from nngen_like.operators.tensor import Tensor
from nngen_like.scheduler.jobs.wide_layers import digits_of
from nngen_like.scheduler.tiling.geometry import Geometry
from nngen_like.scheduler.tiling.sizing import passes_cost_little

from .engine_search import EngineSearch, area_of, time_of
from .estimates import LARGE_ARRAY, dot_layers
from .fit import check_against, check_room_for_weights, does_not_fit, has_wide_dsps

_BUSES, _WIDEST_ON_CHIP = (32, 64, 128, 256, 512), 128
_SCRATCHPAD_SHARE = 0.5  # of the block RAM, on a board with no UltraRAM
_LUTS_FOR_A_LANE = 2000  # of a whole design
_LARGE_ARRAY = 1024
_MOST_PLANS, _MOST_MISSES = 32, 12
# A plan takes time for each layer that is unlike the others. Counting those, not seconds, keeps the search repeatable.
_MOST_LAYERS, _LEAST_PLANS = 400, 7


class Search:
    """`given` has the user's choices, which are kept. `make` gives the exact plan for a whole configuration."""

    def __init__(
        self,
        outputs: Sequence[Tensor],
        given: Mapping[str, Any],
        target: str,
        board: Board | None,
        make: Callable[[Mapping[str, Any]], Plan],
    ) -> None:
        self._outputs, self._given, self._target, self._board, self._make = outputs, given, target, board, make
        has_streams, memory = parse_config(given).has_streams, board.memory if board else {}
        self._options = {**({"maxi_datawidth": _WIDEST_ON_CHIP} if has_streams else memory), **given}
        if block := parse_config(given).intrinsic:
            self._options |= {"array_inputs": block.inputs, "array_outputs": block.outputs, "dsp_packing": False}
        layers = dot_layers(outputs)
        self._kinds = _array_kinds(layers, self._options, board is not None and has_wide_dsps(target))
        self.limits = np.array(list(board.usable.values())) if board else np.full(len(FAMILIES[target].names), np.inf)
        widest = parse_config(self._options).bus_bits
        self._memories: list[tuple[dict[str, Any], list[int]]] = []
        if board:
            check_against(board, given)
            if has_streams:
                check_room_for_weights(outputs, board)
            # A narrower bus has fewer vector lanes, which frees area.
            buses = [widest] if "maxi_datawidth" in given else [bus for bus in _BUSES if bus <= widest][::-1]
            plain = {"maxi_ports": 1, **given}
            for bus in [] if has_streams else buses[:2]:
                options = self._options | {"maxi_datawidth": bus}
                full = whole_memory_system(board, options, bool(layers)) | {**given}
                if bus == widest and full.get("scratchpad") and _has_room_for_two_banks(board, bus):
                    self._memories.append(({"vector_lanes": 2 * bus // 8} | full, [bus]))
                self._memories += [(full, [bus])] * (parse_config(full) != parse_config(plain))
            self._memories.append((plain, buses))
            if has_streams and "vector_lanes" not in given:  # each lane takes a RAM, of which a small part has few
                self._memories.append((plain | {"vector_lanes": 1}, buses[-1:]))
        else:
            self._memories.append(({}, [widest]))
        self._searches: list[EngineSearch] = []
        self._refusals: list[InputError] = []
        self.plans: list[Plan] = []

    def _in_turn(self) -> Iterator[EngineSearch]:
        """Each costs a few plans to set up, so a large network may never get to the later ones."""
        for index, (memory, buses) in enumerate(self._memories):
            if index == len(self._searches):
                choices = self._options | memory, self._given, self._kinds, buses
                self._searches.append(EngineSearch(self._outputs, *choices, self._target, self.limits))
            yield self._searches[index]

    def fastest(self) -> Plan:
        """Refuses where nothing fits the board."""
        if best := self.fastest_within(self.limits):
            return best
        last = self._searches[-1]
        for _ in range(3):  # rough areas may be too high, and a refusal needs exact figures
            if (row := last.nearest_to_fitting()) is not None:
                self._plan(last, row)
            if self._best(self.limits) and (best := self.fastest_within(self.limits)):  # now with corrected areas
                return best
        if not (self.plans and self._board):
            raise self._refusals[0]
        closest = min(self.plans, key=lambda plan: np.maximum(area_of(plan) / last.scale, 1).prod())
        raise InputError(does_not_fit(closest, self._board, self._given))

    def fastest_within(self, limits: np.ndarray, thoroughness: float = 1) -> Plan | None:
        with tqdm(desc="searching", unit="plan", leave=False, disable=None, delay=2) as bar:
            for search in self._in_turn():
                tried = 0
                while (row := search.most_promising(limits, best := self._best(limits))) is not None:
                    if tried >= thoroughness * (self._allowance() if best else _MOST_MISSES):
                        break
                    self._plan(search, row)
                    tried += 1
                    bar.set_postfix_str(f"best {best.cycles:,} cycles" if best else "none fits yet", refresh=False)
                    bar.update()
                if best and thoroughness == 1 and self._is_good_enough(best):
                    break
        return self._best(limits)

    def least_area(self, scale: np.ndarray) -> float:
        """Roughly the least that any engine takes of its scarcest resource, in units of `scale`."""
        return min(search.least_area(scale) for search in self._in_turn())

    def _is_good_enough(self, plan: Plan) -> bool:
        """A large design goes on to the next memory system only if its other parts have crowded out the array."""
        room = self.limits[2] * (1 + plan.config["dsp_packing"])
        is_large = self._allowance() < _MOST_PLANS or plan.multipliers >= _LARGE_ARRAY
        return is_large and 2 * plan.multipliers >= room

    def _allowance(self) -> int:
        """The plans to try for a memory system."""
        distinct = len({(layer.kind, layer.shape, layer.macs) for layer in self.plans[0].layers})
        return min(max(_MOST_LAYERS // distinct, _LEAST_PLANS), _MOST_PLANS)

    def _best(self, limits: np.ndarray) -> Plan | None:
        fitting = (plan for plan in self.plans if (area_of(plan) <= limits).all())
        return min(fitting, key=lambda plan: (time_of(plan), self._searches[0].cost(plan)), default=None)

    def _plan(self, search: EngineSearch, row: int) -> None:
        try:
            self.plans.append(search.plan(row, self._make))
        except InputError as refusal:  # the user's schedule may be legal on another engine
            self._refusals.append(refusal)


def whole_memory_system(board: Board, options: Mapping[str, Any], has_weights: bool) -> dict[str, Any]:
    """As many ports as the bandwidth can feed, and the largest scratchpad that the board has room for."""
    config, family, usable = parse_config(options), FAMILIES[board.family], list(board.usable.values())
    word = config.bus_bits // 8
    fed = 1 + math.ceil((config.memory_bandwidth or config.ports.maxi_ports * word) / word)
    ports = {"maxi_ports": min(config.ports.maxi_ports, fed) if has_weights else 1}
    if family.ultra_ram and options.get("ultra_ram", True):
        depth, width = family.ultra_ram
        if words := int(usable[-1]) // ceil_div(config.bus_bits, width) * depth:
            return ports | {"scratchpad": words * word, "ultra_ram": True}
    return ports | {"scratchpad": int(usable[BLOCK_RAMS] * _SCRATCHPAD_SHARE) * family.block_ram_bytes}


def _has_room_for_two_banks(board: Board, bus: int) -> bool:
    """A scratchpad and a vector unit that are twice as wide as the bus."""
    return bus in (64, 128) and 2 * bus // 8 * _LUTS_FOR_A_LANE <= board.usable["LUT"]


def _array_kinds(layers: Sequence[conv2d], options: Mapping[str, Any], may_pack: bool) -> list[dict[str, bool]]:
    """The settings of `dsp_packing` and `wide_in_passes` that can win, among those that `options` allows."""
    in_passes = options.get("wide_in_passes")
    if in_passes is None:
        shape = {key: options.get(key, size) for key, size in LARGE_ARRAY.items()}
        geometry = Geometry(parse_config(options).bus_bits, 1, **shape)
        in_passes = not options.get("intrinsic") and passes_cost_little(layers, geometry)
    plain, packed = {"dsp_packing": False, "wide_in_passes": in_passes}, {"dsp_packing": True}
    if "dsp_packing" in options:
        return [packed if options["dsp_packing"] else plain]
    if not (may_pack and layers and all(layer.has_linear_products for layer in layers)):
        return [plain]
    products = sum(layer.macs for layer in layers)
    with_passes = sum(layer.macs * digits_of(layer, packed=True).passes for layer in layers)
    if with_passes == products:
        return [packed]
    # Packing at most doubles the multipliers, and nothing is gained where passes double the work.
    return [packed, plain] if with_passes < 2 * products and options.get("wide_in_passes", True) else [plain]
