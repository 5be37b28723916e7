"""The commands of attention. A head's keys and values are the array's weights, and stay while they fit."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple

from nngen_like.core.bits import ceil_div
from nngen_like.operators.tensor import Shape, Tensor
from nngen_like.scheduler.jobs.attention_job import AttentionJob
from nngen_like.scheduler.jobs.job import Stored
from nngen_like.scheduler.loops import Box, Level, pieces
from nngen_like.scheduler.tiling.attention_tiling import head_words, tile_sizes

from .dot_commands import DotCommands, Rows
from .transfers import Destination, Transfers
from .vector_commands import VectorCommands, Walk


class _Operand(NamedTuple):
    address: int
    pitch: int


def _one(index: int) -> range:
    return range(index, index + 1)


@dataclass
class _Tile:
    """Some queries of one head, the keys that they can see, and where each step leaves its results."""

    sequence: int
    head: int
    queries: range
    keys: int
    scores: int
    sums: int
    weights: int = 0
    row_values: int = 0

    def box_in(self, shape: Shape, keys: int) -> Box:
        """Of an operand that broadcasts to the scores."""
        spans = _one(self.sequence), _one(self.head), self.queries, range(keys)
        return tuple(span if size > 1 else range(1) for span, size in zip(spans, shape, strict=True))


def stage_scales(job: AttentionJob, dot: DotCommands, outputs: int) -> list[int]:
    """Gives each product's address in the channel buffers."""
    return [
        dot.stage_channel_operands(
            product,
            {name: job.sources[tensor] for name, tensor in product.channel_tensors().items()},
            range(min(outputs, product.filter_shape[0])),
        )
        for product in job.products
    ]


class AttentionCommands:
    def __init__(
        self, job: AttentionJob, rows: int, transfers: Transfers, dot: DotCommands, vector: VectorCommands
    ) -> None:
        self._job, self._operator, self._sizes, self._rows = job, job.operator, job.operator.sizes, rows
        self._transfers, self._geometry, self._dot, self._vector = transfers, transfers.geometry, dot, vector
        self._channels = stage_scales(job, dot, self._geometry.array_outputs)
        self._room = room = tile_sizes(job, rows, self._geometry)
        # Tiles keep to fixed places, so that a mask of keys can stay beside them for all the tiles that it serves.
        size = room.stage - room.key_mask
        copies = min((vector.stage.capacity - room.key_mask) // size, 2)
        self._key_mask = vector.allocate(room.key_mask + copies * size)
        self._places = itertools.cycle(self._key_mask + room.key_mask + n * size for n in range(copies))
        self._mask_held: Box | None = None

    def emit(self) -> None:
        for sequence in range(self._sizes.batch):
            with self._transfers.of_sequence(sequence), self._only_if_longer(sequence, 0, self._rows):
                # Tiles are staggered, so that the array works on one while the vector unit works on the other.
                for earlier, tile in itertools.pairwise([None, *self._tiles(sequence), None]):
                    steps = (self._score, tile), (self._sum, earlier), (self._weigh, tile), (self._divide, earlier)
                    for step, each in steps:
                        if each is not None:
                            with self._only_if_longer(sequence, each.queries.start, self._rows):
                                step(each)

    def _tiles(self, sequence: int) -> Iterator[_Tile]:
        sizes = self._sizes
        parts = itertools.product(range(sizes.heads), pieces(range(sizes.queries), self._rows))
        for (head, queries), place in zip(parts, self._places, strict=False):
            keys = min(queries.stop, sizes.keys) if self._operator.causal else sizes.keys
            yield _Tile(sequence, head, queries, keys, place + self._room.sums, place)

    def _only_if_longer(self, sequence: int, tokens: int, step: int) -> AbstractContextManager[None]:
        if not self._operator.ragged:
            return nullcontext()
        return self._transfers.only_beyond(sequence, tokens, step, self._sizes.keys)

    def _clipped(self, tokens: range) -> range | None:
        return tokens if self._operator.ragged else None

    def _box(self, tile: _Tile, tokens: range, columns: range, heads: int) -> Box:
        """Of a tensor that has this many heads."""
        head = tile.head * heads // self._sizes.heads
        return self._operator.in_own_order(_one(tile.sequence), tokens, _one(head), columns)

    def _stored(self, tensor: Tensor) -> Stored:
        return self._job.sources[tensor].parts[0]

    def _score(self, tile: _Tile) -> None:
        operator, dot, size, outputs = self._operator, self._dot, self._sizes.key_size, self._geometry.array_outputs
        queries = dot.allocate_input(self._room.queries)
        to = Destination(dot.input, queries, operator.in_own_order(0, size, 0, 1))
        self._transfers.load(
            self._job.sources[operator.q], self._box(tile, tile.queries, range(size), self._sizes.heads), to
        )
        for keys in pieces(range(tile.keys), outputs):
            with self._only_if_longer(tile.sequence, keys.start, outputs):
                box = self._box(
                    tile, range(self._sizes.keys)[keys.start :][:outputs], range(size), self._sizes.key_heads
                )
                weights = dot.stage_rows(self._job.products[0], self._stored(operator.k), box)
                hidden = max(keys.start - tile.queries.start, 0) * operator.causal  # from these queries
                rows, pitch = tile.queries[hidden:], self._room.pitch
                results = Destination(self._vector.stage, tile.scores + hidden * pitch + keys.start, (pitch, 1))
                inputs = Rows(queries + hidden * size, len(rows), size, size, self._clipped(rows))
                dot.multiply_rows(self._job.products[0], inputs, weights, len(keys), self._channels[0], results)

    def _weigh(self, tile: _Tile) -> None:
        """A pass for each row's largest score. Then one that sums its weights and hands them to the array."""
        operator, room, count = self._operator, self._room, len(tile.queries)
        operands = [_Operand(tile.scores, room.pitch)]
        operands += [self._causal_mask(tile)] if operator.causal else []
        operands += [self._given_mask(tile, operator.mask)] if operator.mask is not None else []
        operands += [self._bias(tile, operator.bias)] if operator.bias is not None else []
        walk = replace(self._walk(tile, operands, tile.keys), to_length=operator.ragged is not None)
        tile.row_values, tile.weights = self._vector.allocate_rows(count), self._dot.allocate_input(room.weights)
        self._dot.input.holds(0, operator.weight_type.high)
        self._vector.reduce(self._job, walk, 1, tile.row_values)
        handover = Destination(self._dot.input, tile.weights, (room.pitch, 1))
        self._vector.reduce(self._job, walk, 2, tile.row_values, handover=handover)

    def _causal_mask(self, tile: _Tile) -> _Operand:
        """One row of ones and zeros serves all queries, each reading it from one place earlier."""
        start, row = tile.scores + self._room.scores, range(tile.keys + len(tile.queries) - 1)
        for value, span in (1, row[: tile.queries.stop]), (0, row[tile.queries.stop :]):
            if span:
                self._transfers.fill(value, (span,), Destination(self._vector.stage, start + span.start, (1,)))
        return _Operand(start + len(tile.queries) - 1, -1)

    def _given_mask(self, tile: _Tile, mask: Tensor) -> _Operand:
        room, shape = self._room, self._operator.mask_shape
        box = tile.box_in(shape, shape[3] if room.key_mask else tile.keys)
        start = self._key_mask if room.key_mask else tile.scores + room.scores + room.causal
        if box != self._mask_held:
            to = Destination(self._vector.stage, start, (0, 0, room.pitch, 1))
            self._transfers.load(self._job.sources[mask], box, to)
            self._mask_held = box if room.key_mask else None
        return _Operand(start, 0 if room.key_mask else room.pitch)

    def _bias(self, tile: _Tile, bias: Tensor) -> _Operand:
        room, shape = self._room, self._operator.bias_shape
        start = tile.scores + room.scores + room.causal + room.mask
        to = Destination(self._vector.stage, start, (0, 0, room.pitch, 1))
        self._transfers.load(self._job.sources[bias], tile.box_in(shape, tile.keys), to)
        return _Operand(start, room.pitch if shape[2] > 1 else 0)

    def _walk(self, tile: _Tile, operands: list[_Operand], length: int) -> Walk:
        rows, reads = len(tile.queries), []
        for address, pitch in operands:
            reads += self._vector.stage.spans(
                min(address, address + pitch * (rows - 1)), abs(pitch) * (rows - 1) + length
            )
        addresses, pitches = zip(*operands, strict=True)
        return Walk(
            addresses, Level(length, (1,) * len(operands)), [Level(rows, pitches)], reads, self._clipped(tile.queries)
        )

    def _sum(self, tile: _Tile) -> None:
        operator, geometry, product = self._operator, self._geometry, self._job.products[1]
        stay = head_words(self._job, geometry) <= geometry.weight_capacity
        keys = range(self._sizes.keys if stay else tile.keys)
        inputs = Rows(tile.weights, len(tile.queries), self._room.pitch, tile.keys, self._clipped(tile.queries))
        inputs = inputs._replace(to_length=operator.ragged is not None)
        for columns in pieces(range(self._sizes.value_size), geometry.array_outputs):
            box = self._box(tile, keys, columns, self._sizes.key_heads)
            steps = ceil_div(len(keys), geometry.array_inputs)
            weights = self._dot.stage_columns(product, self._stored(operator.v), box, steps)
            results = Destination(self._vector.stage, tile.sums + columns.start, (self._room.sums_pitch, 1))
            self._dot.multiply_rows(product, inputs, weights, len(columns), self._channels[1], results)

    def _divide(self, tile: _Tile) -> None:
        columns = range(self._sizes.value_size)
        walk = self._walk(tile, [_Operand(tile.sums, self._room.sums_pitch)], len(columns))
        self._vector.finish(self._job, walk, self._box(tile, tile.queries, columns, self._sizes.heads), tile.row_values)
