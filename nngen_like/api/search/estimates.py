"""Rough cycles and area for any engine, from one schedule of the network. They rank engines before any is planned."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nngen_like.core.bits import ceil_div, previous_power_of_two
from nngen_like.hardware.accelerator import MOST_PORTS
from nngen_like.hardware.area.cells import BLOCK_RAMS
from nngen_like.hardware.config import parse_config
from nngen_like.hardware.engine import WIDEST_RAM, Buffer, Engine
from nngen_like.hardware.estimate import estimate, estimate_datapaths
from nngen_like.hardware.program import Design
from nngen_like.hardware.units import UNITS
from nngen_like.hardware.units.unit import on_port
from nngen_like.operators.attention import scaled_dot_product_attention
from nngen_like.operators.convolution import conv2d
from nngen_like.operators.graph import walk
from nngen_like.operators.tensor import Tensor
from nngen_like.scheduler import schedule
from nngen_like.scheduler.jobs.job import Job
from nngen_like.scheduler.jobs.window_formula import window_for
from nngen_like.scheduler.tiling.dot_tiling import TOKENS_FOR_A_CHUNK
from nngen_like.scheduler.tiling.geometry import Geometry
from nngen_like.scheduler.tiling.rough_model import (
    input_cycles,
    layer_bounds,
    layer_kind,
    layer_kinds,
    output_cycles,
)
from nngen_like.scheduler.tiling.sizing import channel_capacity

LARGE_ARRAY = {"array_inputs": 16, "array_outputs": 32, "requantizers": 4}
_LEAST_ROM_BLOCKS = 0.1  # a short program lies in logic, but moves to block RAM as it grows
_MOST_PIXELS = 4
_ARRAY_UNITS, _VECTOR_UNITS = tuple(name for name in UNITS if name.startswith(("dot", "load", "read"))), ("vector",)


class Core(NamedTuple):
    """The array's shape, which is all 0 with no array, and the AXI masters that feed it."""

    inputs: int
    outputs: int
    pixels: int
    requantizers: int
    ports: int = 1


class WindowChoice(NamedTuple):
    taps: int
    spare_dsps: bool


class EngineEstimates:
    """For one bus width and one vector unit, with a window unit or with none."""

    def __init__(self, outputs: Sequence[Tensor], options: Mapping[str, Any], target: str, multipliers: int) -> None:
        # A large array has few tiles, so it is quick to schedule. Its speed also decides which chains get all lanes.
        pixels = min(max(multipliers // (LARGE_ARRAY["array_inputs"] * LARGE_ARRAY["array_outputs"]), 1), _MOST_PIXELS)
        large = {**LARGE_ARRAY, "multipliers": None, "array_pixels": pixels if options.get("scratchpad") else 1}
        if options.get("scratchpad") and (lanes := options.get("vector_lanes")):
            large["requantizers"] = min(lanes, LARGE_ARRAY["array_outputs"])
        if options.get("intrinsic"):
            large = {"requantizers": previous_power_of_two(min(options["array_outputs"], 4)), "multipliers": None}
        planners = dict.fromkeys(("input_buffer", "weight_buffer", "stage_buffer"))
        config = parse_config({**options, **large, **planners, "spare_dsps": False})
        fusion = {name: {"fuse": each.fuse} for name, each in config.schedule.items()}
        scheduled = schedule(outputs, parse_config(config.options(), schedule=fusion))
        whole, self._engine, self._target = scheduled.outline, scheduled.outline.engine, target
        self.usual_input, self.usual_stage = (scheduled.geometry.input_capacity, scheduled.geometry.stage_capacity)
        self.vector_lanes = scheduled.geometry.vector_lanes
        # Another tiling has other programs, so their ROMs are counted apart.
        bare = replace(whole.program, code={unit: code[:1] for unit, code in whole.program.code.items()})
        with_roms, self.base = (_row(estimate(each, target)) for each in (whole, Design(self._engine, bare)))
        self.rom_blocks = max(with_roms[BLOCK_RAMS] - self.base[BLOCK_RAMS], _LEAST_ROM_BLOCKS)

        self._geometry, network = scheduled.geometry, scheduled.network
        alike = (network.jobs[kind] for kind in network.kinds)
        self._jobs = Counter(job for job in alike if isinstance(job, Job) and (job.layers or job.sliding))
        self.layers = list(layer_kinds([layer for job in self._jobs for layer in job.layers]))
        pairs = zip(network.jobs, scheduled.jobs, strict=True)
        self._other_cycles = sum(report.cycles for job, report in pairs if not (job.layers or job.sliding))
        self._other_cycles += TOKENS_FOR_A_CHUNK * scheduled.token_cycles()
        self._known_traffic: dict[int, list[tuple[int, int]]] = {}
        self._usual = {units: self._datapaths(self._engine, units) for units in (_ARRAY_UNITS, _VECTOR_UNITS)}

    def layer_bounds(self, core: Core) -> np.ndarray:
        """For each of `layers`: its bounds, the words that a set of its filters takes, and the number of sets."""
        shape = self._with_array(core)
        words = (shape.weight_words(layer, layer.filter_shape[1:]) for layer in self.layers)
        sets = (ceil_div(layer.filter_shape[0], core.outputs) for layer in self.layers)
        rows = [(*layer_bounds(layer, shape), *sizes) for layer, *sizes in zip(self.layers, words, sets, strict=True)]
        return np.array(rows).reshape(-1, 5)

    def cycles(
        self, bounds: np.ndarray, window: WindowChoice, depths: Any = np.inf, input_buffer: float = np.inf
    ) -> np.ndarray:
        """For each of several `layer_bounds`, and weight buffers. A job takes as long as the busiest of its units."""
        places, total = {layer_kind(layer): n for n, layer in enumerate(self.layers)}, np.zeros(len(bounds))
        for (job, count), (inputs, results) in zip(self._jobs.items(), self._traffic(window.taps), strict=True):
            products, weights, lost, words, sets = bounds[:, [places[layer_kind(x)] for x in job.layers]].sum(1).T
            loading = inputs + np.zeros(len(bounds))
            if job.convolution and (layer := job.convolution.operator).groups == 1:
                loading += weights * (not self._geometry.weight_speedup(layer))
                # Where neither stays, the input comes again for each block of filters, or the filters for each band.
                blocks, bands = np.ceil(sets / np.maximum(depths / words, 1)), 2 * layer.input.length / input_buffer
                reloads = bands * self._geometry.on_chip.beats(layer.filter.length, layer.filter.dtype)
                loading += np.minimum(np.maximum(blocks - 1, 0) * inputs, reloads) * (bands > 2)
            total += count * (np.maximum(np.maximum(products, weights), np.maximum(loading, results)) + lost)
        return np.maximum(total + self._other_cycles, 1)

    def _traffic(self, taps: int) -> list[tuple[int, int]]:
        """Each job's cycles in the loader and in the vector unit."""
        if taps not in self._known_traffic:
            geometry = replace(self._geometry, window_taps=taps)
            self._known_traffic[taps] = [
                (input_cycles(job, geometry), output_cycles(job, geometry)) for job in self._jobs
            ]
        return self._known_traffic[taps]

    def array_area(self, core: Core, depth: int) -> np.ndarray:
        """What that array adds to `base`, with the usual input buffer."""
        return self._datapaths(self._resized(core, depth, self.usual_input), _ARRAY_UNITS) - self._usual[_ARRAY_UNITS]

    def input_area(self, core: Core, capacities: Sequence[int]) -> np.ndarray:
        """What an input buffer of each size adds to the usual one."""
        *sized, usual = (self._datapaths(self._resized(core, 2, n), ("dot",)) for n in (*capacities, self.usual_input))
        return np.array(sized) - usual

    def vector_area(self, requantizers: int, capacity: int, window: WindowChoice) -> np.ndarray:
        """What that stage buffer and that choice of window unit add to `base`."""
        engine, lanes = self._engine, replace(self._geometry, requantizers=requantizers).stage_lanes
        sizes = {"stage": (lanes, max(capacity, lanes))}
        if built := engine.vector.window:
            unit = window_for([job for job in self._jobs if job.sliding], window.taps)
            unit = replace(unit, line_length=built.line_length, groups=built.groups)
            engine = replace(engine, vector=replace(engine.vector, window=unit))
        engine = _with_buffers(
            replace(engine, array=engine.array and replace(engine.array, requantizers=requantizers)), sizes
        )
        as_built = replace(engine, config=replace(engine.config, spare_dsps=window.spare_dsps)).as_built()
        spared = self._datapaths(as_built, ("dot",)) - self._datapaths(engine, ("dot",))
        return self._datapaths(as_built, _VECTOR_UNITS) - self._usual[_VECTOR_UNITS] + spared

    def _with_array(self, core: Core) -> Geometry:
        shape = replace(self._geometry, array_inputs=core.inputs, array_outputs=core.outputs)
        return replace(shape, array_pixels=core.pixels, requantizers=core.requantizers, ports=core.ports)

    def _resized(self, core: Core, depth: int, input_capacity: int) -> Engine:
        if not (array := self._engine.array):
            return self._engine
        shape = self._with_array(core)
        rows = channel_capacity(self._engine.config, core.requantizers, core.outputs) // core.requantizers
        sizes = dict.fromkeys(array.channel_buffers, (core.requantizers, rows * core.requantizers))
        sizes |= {
            "input": (shape.input_lanes, max(input_capacity, shape.input_lanes)),
            "weights": (shape.weight_lanes, depth),
        }
        array = replace(
            array, inputs=core.inputs, outputs=core.outputs, pixels=core.pixels, requantizers=core.requantizers
        )
        config = replace(self._engine.config, ports=replace(self._engine.config.ports, maxi_ports=core.ports))
        unused = {on_port(unit, port) for unit in ("read", "load") for port in range(core.ports, MOST_PORTS)}
        units = {name: each for name, each in self._engine.sequencers.items() if name not in unused}
        engine = _with_buffers(replace(self._engine, config=config, array=array, sequencers=units), sizes)
        is_joined = any(shape.reduction(layer, layer.filter_shape[1:]).joined for layer in self.layers)
        has_room = not is_joined and core.inputs + WIDEST_RAM <= shape.input_lanes
        sharing = 1 if is_joined and core.pixels == 1 else WIDEST_RAM if has_room else math.gcd(core.inputs, WIDEST_RAM)
        buffers = (replace(each, may_share=sharing) if each.name == "input" else each for each in engine.buffers)
        return replace(engine, buffers=tuple(buffers))

    def _datapaths(self, engine: Engine, units: Sequence[str]) -> np.ndarray:
        return _row(estimate_datapaths(engine, self._target, units))


def dot_layers(outputs: Sequence[Tensor]) -> list[conv2d]:
    tensors = (t.products() if isinstance(t, scaled_dot_product_attention) else (t,) for t in walk(outputs))
    return [layer for each in tensors for layer in each if isinstance(layer, conv2d)]


def _with_buffers(engine: Engine, sizes: Mapping[str, tuple[int, int]]) -> Engine:
    """`sizes` are lanes and capacities. What was aligned stays so."""

    def resized(buffer: Buffer) -> Buffer:
        lanes, capacity = sizes[buffer.name]
        grains = (getattr(buffer, name) for name in ("write_grain", "read_grain", "wide_read_grain"))
        write, read, wide = (lanes if grain == buffer.lanes else min(grain, lanes) for grain in grains)
        return replace(buffer, lanes=lanes, capacity=capacity, write_grain=write, read_grain=read, wide_read_grain=wide)

    return replace(engine, buffers=tuple(resized(each) if each.name in sizes else each for each in engine.buffers))


def _row(resources: Mapping[str, float]) -> np.ndarray:
    return np.array(list(resources.values()), float)
