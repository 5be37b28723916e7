"""Records the commands of each job's tiles, and of each cascade's stripes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial

from nngen_like.core.bits import ceil_div
from nngen_like.operators.cache import cached_attention
from nngen_like.scheduler.guards import Guard
from nngen_like.scheduler.jobs.attention_job import AttentionJob
from nngen_like.scheduler.jobs.cascades import Cascade
from nngen_like.scheduler.jobs.job import WIDEST_CHANNEL_TILE, HostJob, Job, Source, Stored
from nngen_like.scheduler.jobs.live_ranges import Slot, Space
from nngen_like.scheduler.loops import Box, pieces, whole
from nngen_like.scheduler.network import Network
from nngen_like.scheduler.tiling.geometry import Geometry
from nngen_like.scheduler.tiling.tile_choice import Tiling
from nngen_like.scheduler.tiling.vector_tiling import paired_axis

from .attention_commands import AttentionCommands
from .cache_commands import CacheCommands
from .dot_commands import DotCommands
from .transfers import Transfers
from .vector_commands import Convolve, VectorCommands
from .window_commands import WindowCommands, row_pieces

_TILES_IN_A_STRETCH = 3  # enough for the units to fall into step
_LEAST_LEFT_OUT = 2


class Emitter:
    """`abridged` lists only the start, the steady state and the end of a long loop."""

    def __init__(
        self,
        network: Network,
        cascades: Sequence[Cascade],
        tilings: Sequence[Tiling],
        geometry: Geometry,
        abridged: bool,
    ) -> None:
        self._jobs, self._tilings, self._abridged = network.jobs, tilings, abridged
        self.transfers = Transfers(geometry, network.scalars)
        for scalars in network.scalars.first:
            self.transfers.load_scalars(scalars)
        own = {n: job for cascade in cascades for n in cascade.jobs if isinstance(job := network.jobs[n], Job)}
        widths = {job: tilings[n].width(job) for n, job in own.items() if job.side or job.sliding}
        self.vector = VectorCommands(own, widths, self.transfers)
        sliding = {job: width for job, width in widths.items() if job.sliding}
        self.window = WindowCommands(sliding, self.transfers, self.vector) if sliding else None
        self.dot = DotCommands(own, self.transfers) if any(job.layers for job in own.values()) else None
        self.scratchpad = Space(geometry.scratchpad)
        for tensor, slot in network.residence.slots.items():
            self.scratchpad.hold(slot, network.residence.live[tensor])
        turns = {job for jobs, period in network.repeats for job in jobs[::period]}
        for cascade in cascades:
            if cascade.jobs.start in turns:
                self.transfers.begin_turn()
            is_last = cascade.jobs.start == len(network.jobs) - 1
            with self.transfers.only_if(*network.scalars.for_an_answer * is_last):
                self._cascade(cascade)

    def _cascade(self, cascade: Cascade) -> None:
        self.transfers.begin(cascade.jobs.start)
        if self.transfers.geometry.scratchpad:
            self._copy_weights(cascade)
        if not cascade.rounds:
            self._job(cascade.jobs.start, None)
            return
        rounds, is_full = cascade.rounds, [len(each) == len(cascade.jobs) for each in cascade.rounds]
        if self._abridged and sum(is_full) >= 4 + _LEAST_LEFT_OUT:
            lead, trail = is_full.index(True) + 1, is_full[::-1].index(True) + 1
            turns = itertools.chain.from_iterable(self.transfers.steady_state(rounds, lead, 1, trail))
        else:
            turns = itertools.chain.from_iterable(rounds)
        for index, rows in turns:
            self._job(index, rows)

    def _copy_weights(self, cascade: Cascade) -> None:
        """Those that would be read more than once, as far as the scratchpad has room. The smallest come first."""
        wanted = {
            part.tensor: (index, part)
            for index in cascade.jobs
            for part in (self._jobs[index].stored if cascade.rounds else self._read_again(index))
            if part.is_weight
        }
        for self.transfers.job, part in sorted(wanted.values(), key=lambda each: each[1].placement.size):
            if (address := self.scratchpad.take(part.placement.size, cascade.jobs)) is not None:
                self.transfers.copy_on_chip(part, Slot(address, part.placement.size))

    def _read_again(self, index: int) -> Iterator[Stored]:
        job, tiling = self._jobs[index], self._tilings[index]
        if isinstance(job, HostJob):
            return
        layer = job.convolution
        for source in *(each.source for each in job.operands), layer.input if layer else None:
            if source and isinstance(source.fill, Source) and source.fills_by_channel:
                yield from source.fill.parts
            if source and tiling.tiles > 1 and math.prod(source.shape) < math.prod(job.space):
                yield from source.parts
        if job.space[-1] > 2 * WIDEST_CHANNEL_TILE and math.prod(job.space[:-1]) > 1:
            yield from (part for each in job.side.values() for part in each.source.parts if each.leaf.length > 1)
        if layer and tiling.dot and tiling.dot.reloads_weights:
            yield layer.filter

    def _job(self, index: int, rows: range | None) -> None:
        """All of it, or the stripe of these rows."""
        job, tiling, transfers = self._jobs[index], self._tilings[index], self.transfers
        transfers.job, tile = index, tiling.choices.tile or ()
        if isinstance(job, HostJob):
            transfers.call_host(job)
            return
        self.vector.load_tables(job)
        for scalars in job.scalars:
            transfers.load_scalars(scalars)
        box = whole(job.space + job.window)
        box = (box[0], rows, *box[2:]) if rows else box
        if isinstance(job, AttentionJob) and self.dot:
            kind = CacheCommands if isinstance(job.operator, cached_attention) else AttentionCommands
            kind(job, tile[0], transfers, self.dot, self.vector).emit()
        elif job.convolution and tiling.dot and self.dot:
            convolve, sizes = (
                partial(self.dot.convolve, job.convolution, tiling.dot),
                (*tiling.dot.band, tiling.dot.block),
            )
            order = (3, 0, 1, 2) if tiling.dot.blocks_outside else (0, 1, 2, 3)
            if job.sliding:
                self._slide(job, box, sizes, order, tiling.staged_rows, convolve)
                return
            for loops in self._tiles(job, box, sizes, order, not rows):
                self.vector.emit_tile(job, loops + box[4:], convolve)
        elif job.sliding:
            self._slide(job, box, tile[:4], range(4), tiling.staged_rows, None)
        elif job.passes:
            self._rows(job, box, tile, not rows)
        else:
            axes = sorted(range(len(tile)), key=lambda axis: axis != job.indexed_axis)
            for loops in self._tiles(job, box, tile, axes, not rows):
                self.vector.emit_tile(job, loops)

    def _rows(self, job: Job, box: Box, tile: Sequence[int], is_whole: bool) -> None:
        """Two tiles make one turn of the loop, where the stage buffer has room for them and for the next two."""
        sizes, axis = list(tile[:-1]), paired_axis(job, tuple(tile), self.transfers.geometry)
        if axis is not None:
            sizes[axis] *= 2
        for loops in self._tiles(job, box, sizes, range(len(sizes)), is_whole):
            tiles = list(itertools.product(*map(pieces, loops, tile)))
            self.vector.emit_rows(job, tiles, pieces(box[-1], tile[-1]))

    def _slide(
        self, job: Job, box: Box, sizes: Sequence[int], order: Sequence[int], staged: int, convolve: Convolve | None
    ) -> None:
        """Rows come innermost, so that each tile finds the rows above it in the line buffers."""
        assert self.window is not None
        cuts = [pieces(span, size) for span, size in zip(box, sizes, strict=False)]
        cuts[1] = row_pieces(job, box[1], sizes[1], staged)
        for loops in self._in_order(job, cuts, sorted(order, key=lambda axis: axis == 1), len(box[1]) == job.space[1]):
            self.window.emit_tile(job, loops + box[4:], loops[1] == cuts[1][0], staged, convolve)

    def _tiles(self, job: Job, box: Box, sizes: Sequence[int], order: Sequence[int], is_whole: bool) -> Iterator[Box]:
        return self._in_order(job, [pieces(box[axis], sizes[axis]) for axis in range(len(order))], order, is_whole)

    def _in_order(
        self, job: Job, cuts: Sequence[Sequence[range]], order: Sequence[int], is_whole: bool
    ) -> Iterator[Box]:
        """`order` has the axes, outermost first. Each tile of a ragged job stands behind a guard."""
        loops = [cuts[axis] for axis in order]
        places = [order.index(axis) for axis in range(len(order))]
        may_abridge = self._abridged and is_whole and job.ragged_axis is None
        for spans in self._sampled(loops) if may_abridge else itertools.product(*loops):
            tile = tuple(spans[place] for place in places)
            with self._only_if_in_use(job, tile):
                yield tile

    def _only_if_in_use(self, job: Job, tile: Box) -> AbstractContextManager[None]:
        axis, tokens = job.ragged_axis, self.transfers.whole_batch
        if axis is not None and job.indexed_axis is not None:  # it has a tile for each token
            return self.transfers.only_beyond(tokens, tile[axis].start, 1, job.space[axis])
        return self.transfers.only_if(*([] if axis is None else [Guard(tokens, tile[axis].start)]))

    def _sampled(self, loops: Sequence[Sequence[range]]) -> Iterator[Box]:
        """The outermost loop that is long enough is abridged."""
        if not loops:
            yield ()
            return
        outer, *inner = loops
        stretch = ceil_div(_TILES_IN_A_STRETCH, math.prod(map(len, inner)))
        if len(outer) < 3 * stretch + 1 + _LEAST_LEFT_OUT:
            yield from ((span, *rest) for span in outer for rest in self._sampled(inner))
            return
        for span in self.transfers.steady_state(outer, stretch, stretch, 1):
            yield from ((span, *rest) for rest in itertools.product(*inner))
