"""The commands of attention. A head's keys and values are the array's weights, and stay while they fit."""

from __future__ import annotations

import itertools
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from ..bits import ceil_div
from ..operators.tensor import Tensor
from .attention_job import AttentionJob, TileSizes, head_words, tile_sizes
from .dot_commands import DotCommands, Rows
from .jobs import Stored
from .loops import Box, Level, pieces
from .ragged import Guard
from .transfers import Destination, Transfers
from .vector_commands import VectorCommands, Walk

_COARSER = 4


@dataclass
class _Tile:
    """Some queries of one head, the keys that they can see, and where each step leaves its results."""

    sequence: int
    head: int
    queries: range
    keys: int
    sizes: TileSizes
    scores: int = 0
    weights: int = 0
    row_values: int = 0
    sums: int = 0


class AttentionCommands:
    def __init__(self, job: AttentionJob, transfers: Transfers, dot: DotCommands, vector: VectorCommands) -> None:
        self._job, self._operator, self._sizes = job, job.operator, job.operator.sizes
        self._transfers, self._geometry, self._dot, self._vector = transfers, transfers.geometry, dot, vector
        self._channels = [
            dot.stage_channel_operands(
                product,
                {name: job.sources[tensor] for name, tensor in product.channel_tensors().items()},
                range(min(self._geometry.array_outputs, product.filter_shape[0])),
            )
            for product in job.products
        ]

    def emit(self, rows: int) -> None:
        sizes = self._sizes
        for sequence in range(sizes.batch):
            tiles = [
                _Tile(sequence, head, queries, min(queries.stop, sizes.keys) if self._operator.causal else sizes.keys,
                      tile_sizes(self._job, len(queries), self._geometry))
                for head, queries in itertools.product(range(sizes.heads), pieces(range(sizes.queries), rows))
            ]  # fmt: skip
            with self._only_if_longer(sequence, 0, rows):
                # Tiles are staggered, so that the array works on one while the vector unit works on the other.
                for earlier, tile in itertools.pairwise([None, *tiles, None]):
                    steps = (self._score, tile), (self._sum, earlier), (self._weigh, tile), (self._divide, earlier)
                    for step, each in steps:
                        if each is not None:
                            with self._only_if_longer(sequence, each.queries.start, rows):
                                step(each)

    def _only_if_longer(self, sequence: int, tokens: int, step: int) -> AbstractContextManager[None]:
        """Guards `step` tokens apart stand behind a few coarse ones, so that a short sequence skips them at once."""
        coarse = itertools.takewhile(lambda n: n <= tokens, (step * _COARSER**power for power in itertools.count(1)))
        needs = *(n for n in coarse if self._sizes.keys - n > _COARSER * step), tokens
        return self._transfers.only_if(*(Guard(sequence, n) for n in needs if self._operator.ragged))

    def _clipped(self, tokens: range) -> range | None:
        return tokens if self._operator.ragged else None

    def _box(self, tile: _Tile, tensor: Tensor, tokens: range, columns: range | None = None) -> Box:
        is_shared = tensor.shape[self._head_axis] < self._sizes.heads
        head = tile.head * self._sizes.key_heads // self._sizes.heads if is_shared else tile.head
        sequence = range(tile.sequence, tile.sequence + 1)
        return self._operator.in_own_order(sequence, tokens, range(head, head + 1), columns or range(tensor.shape[-1]))

    @property
    def _head_axis(self) -> int:
        return self._operator.in_own_order(*"bths").index("h")

    def _stored(self, tensor: Tensor) -> Stored:
        return self._job.sources[tensor].parts[0]

    def _score(self, tile: _Tile) -> None:
        operator, dot, size, outputs = self._operator, self._dot, self._sizes.key_size, self._geometry.array_outputs
        tile.scores = self._vector.allocate(tile.sizes.stage - tile.sizes.sums)
        queries = dot.allocate_input(tile.sizes.queries)
        to = Destination(dot.input, queries, operator.in_own_order(0, size, 0, 1))
        self._transfers.load(self._job.sources[operator.q], self._box(tile, operator.q, tile.queries), to)
        for keys in pieces(range(tile.keys), outputs):
            with self._only_if_longer(tile.sequence, keys.start, outputs):
                box = self._box(tile, operator.k, range(self._sizes.keys)[keys.start :][:outputs])
                weights = dot.stage_rows(self._job.products[0], self._stored(operator.k), box)
                hidden = max(keys.start - tile.queries.start, 0) * operator.causal  # from these queries
                rows, pitch = tile.queries[hidden:], tile.sizes.pitch
                results = Destination(self._vector.stage, tile.scores + hidden * pitch + keys.start, (pitch, 1))
                inputs = Rows(queries + hidden * size, len(rows), size, size, self._clipped(rows))
                dot.multiply_rows(self._job.products[0], inputs, weights, len(keys), self._channels[0], results)

    def _weigh(self, tile: _Tile) -> None:
        """A pass for each row's largest score. Then one that sums its weights and hands them to the array."""
        operator, sizes, stage, count = self._operator, tile.sizes, self._vector.stage, len(tile.queries)
        operands = [(tile.scores, sizes.pitch)]
        if operator.causal:  # one row of ones and zeros serves all queries, each reading it from one place earlier
            start, length = tile.scores + sizes.scores, tile.keys + count - 1
            for value, span in (1, range(length)[: tile.queries.stop]), (0, range(length)[tile.queries.stop :]):
                if span:
                    self._transfers.fill(value, (span,), Destination(stage, start + span.start, (1,)))
            operands.append((start + count - 1, -1))
        if operator.mask is not None:
            start = tile.scores + sizes.scores + sizes.causal
            spans = range(tile.sequence, tile.sequence + 1), range(tile.head, tile.head + 1), tile.queries
            box = (span if size > 1 else range(1) for span, size in zip(spans, operator.mask_shape, strict=False))
            to = Destination(stage, start, (0, 0, sizes.pitch, 1))
            self._transfers.load(self._job.sources[operator.mask], (*box, range(tile.keys)), to)
            operands.append((start, sizes.pitch * (operator.mask_shape[2] > 1)))
        walk = self._walk(tile, operands, tile.keys, sizes.stage - sizes.sums)
        walk = replace(walk, to_length=operator.ragged is not None)
        tile.row_values, tile.weights = self._vector.allocate_rows(count), self._dot.allocate_input(sizes.weights)
        self._dot.input.holds(0, operator.weight_type.high)
        self._vector.reduce(self._job, walk, 1, tile.row_values)
        handover = Destination(self._dot.input, tile.weights, (sizes.pitch, 1))
        self._vector.reduce(self._job, walk, 2, tile.row_values, handover=handover)

    def _walk(self, tile: _Tile, operands: list[tuple[int, int]], length: int, size: int) -> Walk:
        """Each operand is an address, and its stride from row to row."""
        addresses, strides = zip(*operands, strict=True)
        rows, reads = [Level(len(tile.queries), strides)], self._vector.stage.spans(addresses[0], size)
        return Walk(addresses, Level(length, (1,) * len(operands)), rows, reads, self._clipped(tile.queries))

    def _sum(self, tile: _Tile) -> None:
        operator, geometry, product = self._operator, self._geometry, self._job.products[1]
        tile.sums = self._vector.allocate(tile.sizes.sums)
        stay = head_words(self._job, geometry) <= geometry.weight_capacity
        keys = range(self._sizes.keys if stay else tile.keys)
        inputs = Rows(tile.weights, len(tile.queries), tile.sizes.pitch, tile.keys, self._clipped(tile.queries))
        inputs = inputs._replace(to_length=operator.ragged is not None)
        for columns in pieces(range(self._sizes.value_size), geometry.array_outputs):
            box = self._box(tile, operator.v, keys, columns)
            weights = self._dot.stage_columns(self._stored(operator.v), box, ceil_div(len(keys), geometry.array_inputs))
            results = Destination(self._vector.stage, tile.sums + columns.start, (tile.sizes.sums_pitch, 1))
            self._dot.multiply_rows(product, inputs, weights, len(columns), self._channels[1], results)

    def _divide(self, tile: _Tile) -> None:
        walk = self._walk(tile, [(tile.sums, tile.sizes.sums_pitch)], self._sizes.value_size, tile.sizes.sums)
        self._vector.finish(self._job, walk, self._box(tile, self._operator, tile.queries), tile.row_values)
