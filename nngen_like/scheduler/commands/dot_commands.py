"""The commands of the dot-product array, with the loads that feed it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from nngen_like.core.bits import ceil_div, next_power_of_two
from nngen_like.hardware.digits import Digits, weight_digits
from nngen_like.hardware.engine import Array
from nngen_like.operators.convolution import conv2d
from nngen_like.scheduler.engines.on_chains import on_array
from nngen_like.scheduler.jobs.dot_formulas import merge_formulas
from nngen_like.scheduler.jobs.job import Convolution, Job, Source, Stored
from nngen_like.scheduler.loops import Box, Level, coalesce, nest_fields, tiles, volume, walk_of, whole
from nngen_like.scheduler.tiling.dot_tiling import DotTiling, groups_of, input_layout
from nngen_like.scheduler.tiling.geometry import WindowWalk, walks_by_tap

from .command import Staged
from .load_chains import LoadChains
from .transfers import Destination, Transfers, WeightWords


class Rows(NamedTuple):
    """A matrix in the input buffer."""

    address: int
    rows: int
    pitch: int
    length: int
    tokens: range | None  # its rows, where they are ragged
    to_length: bool = False  # a row ends at the sequence's length
    heads: int = 1  # rows for each of the tokens


class Sums(NamedTuple):
    """Where a command leaves its sums, besides giving results, and whether it adds those that are there."""

    first_row: int
    resumes: bool = False


class DotCommands:
    def __init__(self, jobs: Mapping[int, Job], transfers: Transfers) -> None:
        self._transfers = transfers
        self._geometry = geometry = transfers.geometry
        self._digits = {layer: geometry.digits(layer) for job in jobs.values() for layer in job.layers}
        if geometry.engine:
            self._bindings = {
                layer: on_array(layer, self._digits[layer], geometry.engine, job)
                for job in jobs.values()
                for layer in job.layers
            }
        else:
            self._formulas = merge_formulas(self._digits)
            self._bindings = {layer: self._formulas.binding(layer) for layer in self._digits}
        self.input = transfers.buffer("input", geometry.input_lanes, geometry.input_capacity)
        self._weights = transfers.buffer("weights", geometry.weight_lanes, geometry.weight_capacity)
        self._channel_buffers = {
            name: transfers.buffer(
                name,
                next_power_of_two(geometry.array_outputs) if name == "rshift_mul" else geometry.requantizers,
                geometry.channel_capacity,
            )
            for name in dict.fromkeys(name for each in self._bindings.values() for name in each.channel)
        }
        self._input_ring = transfers.ring(geometry.input_capacity, geometry.input_lanes)
        self.allocate_input = self._input_ring.allocate
        self._weight_ring = transfers.ring(geometry.weight_capacity, 1)
        self._channel_ring = transfers.ring(geometry.channel_capacity, next_power_of_two(geometry.array_outputs))
        self.partial_sums = 0
        chains = [job.convolution.on_load for job in jobs.values() if job.convolution and job.convolution.on_load]
        self.load_chains = LoadChains(chains, transfers) if chains else None

    def convolve(self, convolution: Convolution, tiling: DotTiling, box: Box, to: Destination) -> None:
        """Compute a box of the convolution's results into the stage buffer."""
        geometry, pixels, block = self._geometry, box[:3], box[3]
        layer, tokens = convolution.operator, pixels[0] if convolution.input.ragged else None
        parts = list(tiles(layer.filter_shape[1:], tiling.part))
        sets = geometry.filter_sets(layer, tiling.part, block)
        # An engine reads channel operands only in aligned vectors, so each set of an odd size gets its own.
        by_set = geometry.engine and any((each.start - block.start) % geometry.requantizers for each in sets)
        first_channel = 0 if by_set else self.stage_channel_operands(layer, convolution.channel_operands, block)
        lanes = geometry.requantizers_of(layer)
        rows = volume(pixels) * ceil_div(len(sets[0]), lanes) * tiling.parts_outside  # of sums, for a set
        turns = itertools.product(enumerate(sets), parts)
        for (index, group), part in sorted(turns, key=lambda turn: parts.index(turn[1])) if rows else turns:
            walk, channel = geometry.reduction(layer, tuple(map(len, part))), first_channel + group.start - block.start
            channel = self.stage_channel_operands(layer, convolution.channel_operands, group) if by_set else channel
            # Weights first: they never wait for the previous job's results.
            weights = self._stage_weights(convolution, pixels, (group, *part), walk)
            loops = *pixels, *part, groups_of(layer, block)
            inputs = self._stage_input(convolution, loops, groups_of(layer, group), walk, tokens)
            results, drain = to.of((*pixels, group), box), ceil_div(len(group), lanes)
            if len(parts) > 1:
                self.partial_sums = max(self.partial_sums, index * rows + volume(pixels) * drain)
            fields = (
                weights.fields | inputs.fields | {"resume": int(part != parts[0]), "suspend": int(part != parts[-1])}
            )
            fields |= {"sum_row": index * rows} if rows else {}
            self._record(
                layer,
                Staged(fields, weights.reads + inputs.reads),
                channel,
                results,
                (*pixels, group),
                self._cycles(layer, volume(pixels), walk.steps, len(group)),
                tokens,
            )

    def multiply_rows(
        self,
        layer: conv2d,
        inputs: Rows,
        weights: Staged,
        filters: int,
        channels: int,
        to: Destination,
        sums: Sums | None = None,
    ) -> None:
        """A matrix that is already on chip, times one set of filters."""
        lanes = self._geometry.array_inputs
        self.input.read_at(inputs.address, inputs.pitch, lanes * (inputs.length > lanes), lanes=lanes)
        fields = {"address": inputs.address % self.input.capacity, "run": inputs.length}
        levels = [Level(inputs.heads, (inputs.pitch,))] * (inputs.heads > 1)
        levels.append(Level(inputs.rows // inputs.heads, (inputs.heads * inputs.pitch,)))
        fields |= nest_fields(levels) | self._transfers.clip(len(levels) - 1, inputs.tokens)
        fields |= self._transfers.to_length if inputs.to_length else {}
        if sums:
            fields |= {"sum_row": sums.first_row, "resume": int(sums.resumes)}
            self.partial_sums = max(self.partial_sums, sums.first_row + self.sum_rows(layer, inputs.rows, filters))
        reads = self.input.spans(inputs.address, (inputs.rows - 1) * inputs.pitch + inputs.length)

        def cycles(length: int) -> int:
            return self._cycles(layer, inputs.rows, ceil_div(min(length, inputs.length), lanes), filters)

        operands, box = Staged(fields | weights.fields, reads + weights.reads), whole((inputs.rows, filters))
        by_length = cycles if inputs.to_length else None
        self._record(layer, operands, channels, to, box, cycles(inputs.length), inputs.tokens, by_length)

    def sum_rows(self, layer: conv2d, pixels: int, filters: int) -> int:
        return pixels * ceil_div(filters, self._geometry.requantizers_of(layer))

    def _cycles(self, layer: conv2d, pixels: int, steps: int, filters: int) -> int:
        """The last pixel's gap falls between two commands."""
        return self._geometry.dot_cycles(layer, pixels, steps, filters) - self._geometry.pixel_gap

    def _record(
        self,
        layer: conv2d,
        operands: Staged,
        channels: int,
        to: Destination,
        box: Box,
        cycles: int,
        tokens: range | None,
        by_length: Callable[[int], int] | None = None,
    ) -> None:
        """`box` is the pixels and the filters of the results."""
        geometry, filters, reads = self._geometry, len(box[-1]), list(operands.reads)
        lanes = geometry.requantizers_of(layer)
        drain = ceil_div(filters, lanes)
        for buffer in map(self._channel_buffers.__getitem__, self._bindings[layer].channel):
            buffer.read_at(channels)
            reads += buffer.spans(channels, filters)
        to.buffer.holds(layer.dtype.low, layer.dtype.high)
        to.buffer.takes(lanes)
        to.buffer.written_at(to.address, to.pitches[-2], lanes if drain > 1 else 0, period=lanes)
        fields = operands.fields | dict(self._bindings[layer].settings)
        if (digits := self._digits[layer]).passes > 1:
            fields |= {"top_input_digit": digits.input - 1, "top_weight_digit": digits.weight - 1}
        fields |= {
            "channel_address": channels % geometry.channel_capacity if self._channel_buffers else 0,
            "stage_address": to.address % to.buffer.capacity,
            "stage_pitch": to.pitches[-2],
            "drain": drain - 1,
            "tail": (filters - 1) % lanes,
        }
        fields |= {"few_lanes": 1} if lanes < geometry.requantizers else {}
        fields |= self._transfers.waits("multiplied", reads, [] if fields.get("suspend") else to.spans(box))
        self._transfers.record("dot", fields, cycles, tokens, by_length=by_length)

    def stage_channel_operands(self, layer: conv2d, sources: Mapping[str, Source], block: range) -> int:
        address, missing = self._channel_ring.place((layer, block), len(block), self._transfers.guards)
        for name, given in self._bindings[layer].channel.items() if missing else ():
            source, to = (
                sources[given] if isinstance(given, str) else given,
                Destination(self._channel_buffers[name], address, (1,)),
            )
            if isinstance(source, Source) and source.shape[0] == layer.filter_shape[0]:
                self._transfers.load(source, (block,), to)
            else:
                self._transfers.fill(source, (block,), to)
        return address

    def _stage_weights(self, convolution: Convolution, pixels: Box, box: Box, walk: WindowWalk) -> Staged:
        layer, (filters, *window) = convolution.operator, box
        matrix = int(np.ravel_multi_index([span.start for span in pixels], layer.filter_batch, "clip"))
        if convolution.is_transposed:
            columns = range(matrix, matrix + 1), window[2], filters
            return self.stage_columns(layer, convolution.filter, columns, walk.steps)
        stored, shares = convolution.filter, {0: range(len(filters))}
        chosen, first = ((range(matrix, matrix + 1),), 0) if stored.indexing else ((), matrix * layer.filter_shape[0])
        rows, groups = (range(first + filters.start, first + filters.stop), *window), len(groups_of(layer, filters))
        if groups == 1 and self._transfers.is_in_memory(stored):
            shares = self._geometry.weight_shares or shares

        def load(to: WeightWords) -> None:
            for port, share in shares.items():
                if own := rows[0][share.start : share.stop]:
                    sizes = len(own), *map(len, window)
                    self._transfers.load_weights(stored, (*chosen, own, *window), sizes, groups, walk, to, port)

        # The steps of a recurrence are jobs of their own, and find the weights that the last one left.
        owner = (
            (layer.filter, layer.filter_shape, walk, groups, self._digits[layer])
            if stored.is_weight
            else self._transfers.job
        )
        return self._placed_weights(layer, (owner, chosen, rows), walk.steps, load)

    def stage_rows(self, layer: conv2d, stored: Stored, box: Box) -> Staged:
        """A filter for each row of a box."""
        sizes = volume(box[:-1]), 1, 1, len(box[-1])
        walk = self._geometry.reduction(layer, sizes[1:])
        load = partial(self._transfers.load_weights, stored, box, sizes, 1, walk)
        return self._placed_weights(layer, self._key("rows", stored, box), walk.steps, load)

    def stage_columns(self, layer: conv2d, stored: Stored, box: Box, steps: int) -> Staged:
        """A filter for each column of a box."""
        load = partial(self._transfers.load_transposed, stored, box, steps)
        return self._placed_weights(layer, self._key("columns", stored, box), steps, load)

    def _key(self, what: str, stored: Stored, box: Box) -> Hashable:
        """A page is always loaded anew, so that the commands of all pages are alike, and roll into a loop."""
        return object() if stored.indexing else (self._transfers.job, what, stored.tensor, box)

    def _placed_weights(self, layer: conv2d, key: Hashable, steps: int, load: Callable[[WeightWords], None]) -> Staged:
        """Each digit of the weights takes `steps` words, and a load of its own."""
        count, buffer = self._digits[layer].weight, self._weights
        address, missing = self._weight_ring.place(key, count * steps, self._transfers.guards)
        for index, digit in enumerate(weight_digits(count) if missing else []):
            load(WeightWords(buffer, address + index * steps, digit if count > 1 else None))
        fields = {"weight_address": address % buffer.capacity} | ({"digit_words": steps} if count > 1 else {})
        return Staged(fields, buffer.spans(address, count * steps))

    def _stage_input(
        self, convolution: Convolution, loops: Box, groups: range, walk: WindowWalk, tokens: range | None
    ) -> Staged:
        """Stage what the loops need, and walk the channels of some of their groups."""
        box, size, pitches = input_layout(convolution, loops, self._geometry)
        address, missing = self._input_ring.place((self._transfers.job, loops), size, self._transfers.guards)
        if missing:
            to = Destination(self.input, address, pitches)
            if convolution.on_load and self.load_chains:
                to = self.load_chains.through(convolution.on_load, to, box[-1].start)
            self._transfers.load(convolution.input, box, to)
        offset, strides = walk_of(convolution.indices, (*loops[:6], groups), box, pitches)
        pixels = coalesce((Level(len(loops[loop]), (strides[loop],)) for loop in (2, 1, 0)), tokens is not None)
        kernel_loops = (4, 3) if walks_by_tap(convolution.operator) else (3,)
        runs = coalesce(Level(len(loops[loop]), (strides[loop],)) for loop in kernel_loops)
        along = [self._geometry.array_inputs] * (walk.run > self._geometry.array_inputs) + [walk.run] * walk.joined
        used = None if walk.joined else min(walk.run * len(groups), self._geometry.array_inputs)
        self.input.read_at(address + offset, *along, *(level.strides[0] for level in pixels + runs), lanes=used)
        fields = {
            "address": (address + offset) % self.input.capacity,
            "run": walk.run * len(groups),
            "joined": int(walk.joined),
        }
        if walk.joined:
            fields["gap"] = (strides[3] - walk.run) // self.input.lanes
        fields |= nest_fields(pixels) | nest_fields(runs, "run_") | self._transfers.clip(len(pixels) - 1, tokens)
        return Staged(fields, self.input.spans(address, size))

    def array(self) -> Array:
        geometry, formulas = self._geometry, self._formulas
        return Array(
            geometry.array_inputs,
            geometry.array_outputs,
            geometry.array_pixels,
            formulas.product,
            geometry.dsp_packing,
            formulas.sum_bits,
            geometry.requantizers,
            formulas.requantize,
            tuple(formulas.channel_operands),
            self.partial_sums,
            geometry.transposed_lanes,
            Digits(*map(max, zip(*self._digits.values(), strict=True))),
            geometry.intrinsic,
        )
