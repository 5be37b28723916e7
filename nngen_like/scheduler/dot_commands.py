"""The commands of the dot-product array, with the loads that feed it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping

from ..bits import ceil_div, next_power_of_two
from .dot_formulas import merge_formulas
from .dot_tiling import DotTiling, groups_of, input_layout
from .geometry import Reduction, reduction, walks_by_tap
from .hazards import Span
from .jobs import Convolution, Job
from .loops import Box, Level, coalesce, nest_fields, pieces, tiles, volume, walk_of, whole
from .plan import Array
from .rings import Ring
from .transfers import Destination, Transfers

_Emitted = tuple[dict[str, int], list[Span]]
"""A part of a dot command: its fields, and what it reads."""


def dot_tiles(job: Job, tiling: DotTiling) -> Iterator[Box]:
    bands, blocks = list(tiles(job.space[:3], tiling.band)), pieces(range(job.space[3]), tiling.block)
    if tiling.blocks_outside:
        return ((*band, block, *whole(job.window)) for block, band in itertools.product(blocks, bands))
    return ((*band, block, *whole(job.window)) for band, block in itertools.product(bands, blocks))


class DotCommands:
    def __init__(self, jobs: Mapping[int, Job], transfers: Transfers) -> None:
        self._transfers = transfers
        self._geometry = geometry = transfers.geometry
        self._formulas = merge_formulas({i: job.convolution.operator for i, job in jobs.items() if job.convolution})
        self._input = transfers.buffer("input", geometry.input_lanes, geometry.input_capacity)
        self._weights = transfers.buffer("weights", geometry.weight_lanes, geometry.weight_capacity)
        self._channel_buffers = [
            transfers.buffer(
                name,
                next_power_of_two(geometry.array_outputs) if name == "rshift_mul" else geometry.requantizers,
                geometry.channel_capacity,
            )
            for name in self._formulas.channel_operands
        ]
        self._input_ring = Ring(geometry.input_capacity, geometry.input_lanes)
        self._weight_ring = Ring(geometry.weight_capacity, 1)
        self._channel_ring = Ring(geometry.channel_capacity, next_power_of_two(geometry.array_outputs))
        self._partial_sums = 0

    def convolve(self, convolution: Convolution, tiling: DotTiling, box: Box, to: Destination) -> None:
        """Compute a box of the convolution's results into the stage buffer."""
        geometry, pixels, block = self._geometry, box[:3], box[3]
        layer = convolution.operator
        parts = list(tiles(layer.filter_shape[1:], tiling.part))
        channel_address = self._stage_channel_operands(convolution, block)
        to.buffer.holds(layer.dtype.low, layer.dtype.high)
        for group, part in itertools.product(geometry.filter_sets(layer, tiling.part, block), parts):
            walk = reduction(layer, tuple(map(len, part)), geometry.array_inputs)
            # Weights first: they never wait for the previous job's results.
            weight_fields, weight_reads = self._stage_weights(convolution, (group, *part), walk)
            input_fields, input_reads = self._stage_input(
                convolution, (*pixels, *part, groups_of(layer, block)), groups_of(layer, group), walk
            )
            channels = channel_address + group.start - block.start
            results = to.of((*pixels, group), box)
            drain = ceil_div(len(group), geometry.requantizers)
            fields = {
                "channel_address": channels % geometry.channel_capacity,
                "stage_address": results.address % to.buffer.capacity,
                "stage_pitch": to.pitches[2],
                "drain": drain - 1,
                "tail": (len(group) - 1) % geometry.requantizers,
                "resume": int(part != parts[0]),
                "suspend": int(part != parts[-1]),
            }
            reads = weight_reads + input_reads
            for buffer in self._channel_buffers:
                buffer.read_at(channels)
                reads += buffer.spans(channels, len(group))
            to.buffer.written_at(results.address, to.pitches[2], geometry.requantizers if drain > 1 else 0)
            if len(parts) > 1:
                self._partial_sums = max(self._partial_sums, volume(pixels) * drain)
            writes = [] if fields["suspend"] else results.spans((*pixels, group))
            fields |= {**weight_fields, **input_fields, **self._formulas.settings[self._transfers.job]}
            fields |= self._transfers.waits("multiplied", reads, writes)
            self._transfers.record("dot", fields, volume(pixels) * max(walk.steps, drain))

    def _stage_channel_operands(self, convolution: Convolution, block: range) -> int:
        address, missing = self._channel_ring.place((self._transfers.job, block), len(block))
        for buffer in self._channel_buffers if missing else []:
            source, to = convolution.channel_operands.get(buffer.name), Destination(buffer, address, (1,))
            if source is not None and source.shape[0] == convolution.operator.filter_shape[0]:
                self._transfers.load(source, (block,), to)
            else:
                self._transfers.fill(source or convolution.operator.neutral_operand(buffer.name), (block,), to)
        return address

    def _stage_weights(self, convolution: Convolution, box: Box, walk: Reduction) -> _Emitted:
        address, missing = self._weight_ring.place((self._transfers.job, box), walk.steps)
        if missing:
            groups = len(groups_of(convolution.operator, box[0]))
            self._transfers.load_weights(convolution.filter, box, groups, walk, self._weights, address)
        return {"weight_address": address % self._weights.capacity}, self._weights.spans(address, walk.steps)

    def _stage_input(self, convolution: Convolution, loops: Box, groups: range, walk: Reduction) -> _Emitted:
        """Stage what the loops need, and walk the channels of some of their groups."""
        box, size, pitches = input_layout(convolution, loops, self._geometry)
        address, missing = self._input_ring.place((self._transfers.job, loops), size)
        if missing:
            self._transfers.load(convolution.input, box, Destination(self._input, address, pitches))
        offset, strides = walk_of(convolution.indices, (*loops[:6], groups), box, pitches)
        pixels = coalesce(Level(len(loops[loop]), (strides[loop],)) for loop in (2, 1, 0))
        kernel_loops = (4, 3) if walks_by_tap(convolution.operator) else (3,)
        runs = coalesce(Level(len(loops[loop]), (strides[loop],)) for loop in kernel_loops)
        along = [self._geometry.array_inputs] * (walk.run > self._geometry.array_inputs) + [walk.run] * walk.joined
        self._input.read_at(address + offset, *along, *(level.strides[0] for level in pixels + runs))
        fields = {
            "address": (address + offset) % self._input.capacity,
            "run": walk.run * len(groups),
            "joined": int(walk.joined),
        }
        if walk.joined:
            fields["gap"] = (strides[3] - walk.run) // self._input.lanes
        return fields | nest_fields(pixels) | nest_fields(runs, "run_"), self._input.spans(address, size)

    def array(self) -> Array:
        geometry, formulas = self._geometry, self._formulas
        return Array(
            geometry.array_inputs,
            geometry.array_outputs,
            formulas.product,
            geometry.dsp_packing,
            formulas.sum_bits,
            geometry.requantizers,
            formulas.requantize,
            tuple(formulas.channel_operands),
            self._partial_sums,
        )
