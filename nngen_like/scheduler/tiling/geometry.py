"""The engine's lanes and capacities, and what follows from them for one layer."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from nngen_like.core.bits import ceil_div, next_power_of_two, previous_power_of_two
from nngen_like.core.block_codes import CODE_BITS, BlockCodes
from nngen_like.core.dtypes import DType
from nngen_like.hardware.accelerator import Dram
from nngen_like.hardware.config import Config
from nngen_like.hardware.digits import Digits
from nngen_like.hardware.engine import MOST_BANKS, WIDEST_RAM, Engine, weight_shares
from nngen_like.hardware.intrinsic import Intrinsic
from nngen_like.hardware.units.bus import OPEN_BURSTS
from nngen_like.operators.convolution import conv2d
from nngen_like.operators.tensor import Shape
from nngen_like.scheduler.jobs.job import Job, Stored
from nngen_like.scheduler.jobs.memory_map import tight_rows
from nngen_like.scheduler.jobs.wide_layers import digits_of
from nngen_like.scheduler.loops import Box, volume

COMMAND_CYCLES = 10
"""About what a sequencer takes to prepare a command; a shorter one does not hide it."""


class WindowWalk(NamedTuple):
    """How the array walks a window: `runs` contiguous runs of `run` elements, in `steps` cycles."""

    run: int
    runs: int
    joined: bool  # a step may finish one run and begin the next, so no lane idles between them
    steps: int


def walks_by_tap(layer: conv2d) -> bool:
    """Whether the taps of a kernel row lie apart in the input buffer."""
    return layer.groups > 1 or layer.window.span != layer.window.size


@dataclass(frozen=True)
class Geometry:
    """Capacities count elements, but the weight buffer's counts words of the array."""

    bus_bits: int
    vector_lanes: int
    array_inputs: int = 0
    array_outputs: int = 0
    requantizers: int = 0
    array_pixels: int = 1
    window_taps: int = 0
    largest_window: int = 0  # the taps of any that slides
    dsp_packing: bool = False
    has_tight_weights: bool = False
    wide_in_passes: bool | None = None  # None where no layer is wide
    intrinsic: Intrinsic | None = None
    transposed_lanes: int = 0
    dram: Dram = field(default_factory=Dram)
    ports: int = 1
    scratchpad: int = 0  # the most bytes
    input_capacity: int = 0
    weight_capacity: int = 0
    channel_capacity: int = 0
    stage_capacity: int = 0
    lane_limits: tuple[tuple[object, int], ...] = ()  # for the variants of chains that are built in fewer lanes
    window_groups: int = 16  # the most vectors in a pixel of a sliding tile
    wide_layers: frozenset[conv2d] = field(default=frozenset(), repr=False)  # no narrow requantiser serves them
    engine: Engine | None = field(default=None, compare=False, repr=False)  # if it is already built

    @property
    def cycles_per_beat(self) -> float:
        """Of the memory, for one bus word."""
        return max(self.bus_bits / 8 / self.dram.bandwidth, 1) if self.dram.bandwidth else 1

    @cached_property
    def on_chip(self) -> Geometry:
        """As the scratchpad serves it: a word from each bank at once, with no wait, and to the one loader."""
        return replace(self, bus_bits=self.bus_bits * self.banks, dram=Dram(latency=0), ports=1)

    @property
    def banks(self) -> int:
        """The scratchpad is as wide as the vector unit's bytes. On the narrowest bus, an element may take two words."""
        wanted = self.vector_lanes * 8 // self.bus_bits if self.scratchpad and self.bus_bits > 32 else 1
        return min(max(wanted, 1), MOST_BANKS)

    def serving(self, parts: Iterable[Stored]) -> Geometry:
        """For what is loaded with every tile. Weights that are, get a copy in the scratchpad."""
        return self.on_chip if self.scratchpad and all(part.slot or part.is_weight for part in parts) else self

    @cached_property
    def weight_shares(self) -> dict[int, range]:
        return weight_shares(self.array_outputs, self.ports)

    def weight_speedup(self, layer: conv2d) -> float:
        """What the further AXI masters gain for a set of filters, over one loader. 0 where they do not serve it."""
        if not self.weight_shares or self.groups_at_once(layer, layer.filter_shape[1:]) > 1:
            return 0
        stored = DType(CODE_BITS) if self.codes_of(layer) else layer.filter.dtype
        wanted = self.bus_bits / 8 / self.load_cycles(self.word(stored), stored, self.weight_lanes)
        together = min(layer.filters_per_group, self.array_outputs) / len(self.weight_shares[1])
        return max(min(together, (self.dram.bandwidth or math.inf) / wanted), 1)

    def word(self, dtype: DType) -> int:
        """Elements in a bus word."""
        return max(self.bus_bits // dtype.stored_width, 1)

    def codes_of(self, layer: conv2d) -> BlockCodes | None:
        """How its weights are stored, if that is in blocks. An engine that is built takes plain ones."""
        block = getattr(layer.filter, "block", None)
        return BlockCodes(block, self.bus_bits) if block and not self.engine else None

    def filter_word(self, layer: conv2d) -> int:
        """A load of weights begins at a multiple of so many."""
        tight = tight_rows(layer, self.bus_bits, self.scratchpad > 0) if self.has_tight_weights else None
        return codes.group if (codes := tight or self.codes_of(layer)) else self.word(layer.filter.dtype)

    def beats(self, elements: int, dtype: DType) -> int:
        return ceil_div(elements * dtype.stored_width, self.bus_bits)

    @property
    def multipliers(self) -> int:
        return self.array_inputs * self.array_outputs * self.array_pixels

    @property
    def input_lanes(self) -> int:
        return max(next_power_of_two(self.array_inputs), self.vector_lanes)

    @property
    def stage_lanes(self) -> int:
        return max(self.vector_lanes, self.requantizers)

    def staging_lanes(self, job: Job) -> int:
        """The most of the job's elements that enter the stage buffer in a cycle."""
        wide = self.engine.buffer("stage").wide_lanes if self.engine else 0
        return wide if wide and not (job.binding and job.binding.is_narrow) else self.stage_lanes

    @property
    def weight_lanes(self) -> int:
        """Elements that the weight packer takes in a cycle."""
        return previous_power_of_two(self.array_inputs)

    @property
    def pixel_gap(self) -> int:
        """Cycles with no step between two pixels, in which a user's block clears its sums."""
        return int(self.intrinsic is not None and self.intrinsic.reset == "clear")

    def reduction(self, layer: conv2d, part: Shape) -> WindowWalk:
        """For a part of one filter. Copies of the input buffer are costly, so with those, banks share their RAMs."""
        (rows, columns, channels), lanes = part, self.array_inputs
        if walks_by_tap(layer):
            return WindowWalk(channels, rows * columns, False, rows * columns * ceil_div(channels, lanes))
        run = columns * channels
        joined = rows > 1 and run > lanes and run % lanes != 0 and (self.array_pixels == 1 or run % WIDEST_RAM == 0)
        joined = joined and (not self.engine or channels % self.engine.buffer("input").together == 0)
        return WindowWalk(run, rows, joined, ceil_div(rows * run, lanes) if joined else rows * ceil_div(run, lanes))

    def digits(self, layer: conv2d) -> Digits:
        return digits_of(layer, self.dsp_packing) if self.wide_in_passes else Digits()

    def weight_words(self, layer: conv2d, part: Shape) -> int:
        """What a part of one set of filters takes of the weight buffer."""
        return self.reduction(layer, part).steps * self.digits(layer).weight

    def weight_row_cycles(self, layer: conv2d, channels: int) -> int:
        """To load one tap of one filter."""
        if codes := self.codes_of(layer):
            chunks = self.load_cycles(channels, DType(CODE_BITS), min(self.weight_lanes, codes.block))
            return (chunks + ceil_div(channels, codes.group)) * self.digits(layer).weight
        return self.load_cycles(channels, layer.filter.dtype, self.weight_lanes) * self.digits(layer).weight

    def requantizers_of(self, layer: conv2d) -> int:
        array = self.engine and self.engine.array
        return array.wide_requantizers if array and layer in self.wide_layers else self.requantizers

    def dot_cycles(self, layer: conv2d, pixels: int, steps: int, filters: int) -> int:
        """The array's or the requantiser's, whichever is slower. `steps` are those of one pass."""
        walk, drain = steps * self.digits(layer).passes + self.pixel_gap, ceil_div(filters, self.requantizers_of(layer))
        full, rest = divmod(pixels, self.array_pixels)
        return full * max(walk, self.array_pixels * drain) + (max(walk, rest * drain) if rest else 0)

    def load_cycles(self, elements: int, dtype: DType, lanes: int) -> int:
        """For one row, into a buffer that takes `lanes` elements a cycle."""
        return max(math.ceil(self.beats(elements, dtype) * self.cycles_per_beat), ceil_div(elements, lanes))

    def transfer_cycles(self, box: Box, shape: Shape, row_cycles: int) -> int:
        """For a box of a tensor. Rows run together across the axes that the box covers in full."""
        rows = together = volume(box[:-1])
        for axis in reversed(range(len(box))):
            if len(box[axis]) < shape[axis] or box[axis].step > 1:
                together = volume(box[axis + (box[axis].step > 1) : -1])
                break
        runs, each = rows // together, together * row_cycles
        # Short bursts are limited by how many may be open at once.
        return max(runs * each, (runs - 1) // OPEN_BURSTS * (self.dram.latency + each + 1) * bool(self.dram.latency))

    def groups_at_once(self, layer: conv2d, part: Shape) -> int:
        """Small groups share the array, each on its own inputs and outputs; the other weights are zero."""
        channels = layer.filter_shape[3]
        if layer.groups == 1 or part[2] < channels or not layer.has_zero_weight:
            return 1
        return max(min(self.array_inputs // channels, self.array_outputs // layer.filters_per_group, layer.groups), 1)

    def filter_sets(self, layer: conv2d, part: Shape, block: range) -> list[range]:
        """A block's filters, in the sets that the array holds together: whole groups, or a part of one."""
        sets, per_group, most = [], layer.filters_per_group, self.groups_at_once(layer, part)
        while block:
            whole = 0 if block.start % per_group else min(len(block) // per_group, most)
            size = whole * per_group if whole > 1 else min(self.array_outputs, per_group - block.start % per_group)
            sets.append(block[:size])
            block = block[size:]
        return sets

    def lanes_of(self, job: Job) -> int:
        """Results a cycle. It is one where neighbouring results do not come from neighbouring elements."""
        if job.binding:
            return job.binding.lanes
        if job not in self._lanes:
            useful = max(self.on_chip.word(job.result.placement.dtype), self.lanes_asked(job))
            if job.window and not job.convolution:  # it reads many elements for each that it writes
                useful = max(useful, self.on_chip.word(job.operands[0].dtype))
            useful = self.vector_lanes if job.sliding else useful
            self._lanes[job] = min(self.pass_lanes(job), useful) if job.keeps_neighbours else 1
        return self._lanes[job]

    def chain_lanes(self, job: Job) -> int:
        """Those that must hold the job's formula."""
        if job.kind == "attention":
            return self.pass_lanes(job)
        return min(self.pass_lanes(job), next_power_of_two(job.space[-1])) if job.passes else self.lanes_of(job)

    def pass_lanes(self, job: Job) -> int:
        """The most that it may use, as a pass that reduces rows does."""
        if job.binding:
            return job.binding.pass_lanes
        return next((lanes for variant, lanes in self.lane_limits if variant == job.variant), self.vector_lanes)

    def steps_of(self, job: Job, number: int = 0) -> int:
        """The cycles that the processor takes for one vector of this pass, or 0."""
        if not (job.binding and job.binding.microcode and self.engine and self.engine.vector.processor):
            return 0
        entry = job.binding.microcode.entries[number]
        return (entry["last_step"] - entry["first_step"] + 1) * self.engine.vector.processor.period

    @cached_property
    def _lanes(self) -> dict[Job, int]:
        return {}

    def lanes_asked(self, job: Job) -> int:
        """`par`, up to what fills the bus. That is over a bus word where operands take more reads than bus cycles."""
        result, useful = job.result.placement, 1
        if job.kind in ("map", "row"):
            loaded = sum(math.prod(x.source.shape) * x.dtype.stored_width for x in job.operands if x.source)
            on_bus = max(loaded / (math.prod(job.space) * result.dtype.stored_width), 1)
            reads = len(job.operands) + len(job.passes)
            useful = next_power_of_two(math.ceil(reads / on_bus))
        word = self.word(job.operands[0].dtype if job.reduces_rows else result.dtype)
        return min(max(getattr(operator, "par", 1) for operator in job.group.members), word * useful)

    def phases(self, job: Job) -> int:
        """The cycles that the window unit takes for one vector of results."""
        return ceil_div(math.prod(job.window), self.window_taps)

    def lanes_across(self, job: Job) -> int:
        """Elements of one window that are combined in a cycle."""
        has_tree = not self.engine or job.combine in self.engine.vector.across
        return self.vector_lanes if job.reduces_rows and has_tree else 1


def bus_geometry(config: Config, vector_lanes: int) -> Geometry:
    """What the configuration fixes, before any array or buffer."""
    bus = Geometry(config.bus_bits, vector_lanes, dsp_packing=config.dsp_packing, intrinsic=config.intrinsic)
    bus = replace(bus, window_taps=config.window_taps or 0, has_tight_weights=config.has_tight_weights)
    return replace(bus, dram=config.dram, ports=config.ports.maxi_ports, scratchpad=config.scratchpad)
