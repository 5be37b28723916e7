"""The commands of attention behind a cache. It takes a page at a time, so no buffer limits the context.

The first round over a sequence's pages finds each row's largest score. The second computes the scores again, and sums
the weights and the weighted values. Every page leaves running results, so it does not matter which is the last.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from nngen_like.core.bits import ceil_div
from nngen_like.operators.cache import cached_attention
from nngen_like.operators.tensor import Tensor
from nngen_like.scheduler.guards import Guard
from nngen_like.scheduler.jobs.attention_job import AttentionJob, heads_together
from nngen_like.scheduler.jobs.job import Stored
from nngen_like.scheduler.loops import Box, Level, pieces
from nngen_like.scheduler.tiling.attention_tiling import tile_sizes

from .attention_commands import stage_scales
from .dot_commands import DotCommands, Rows, Sums
from .transfers import Destination, Transfers
from .vector_commands import VectorCommands, Walk


class _Tile(NamedTuple):
    """Some tokens of one sequence, in heads that share their keys. It has a row for each token and head."""

    sequence: int
    tokens: range
    heads: range
    row_values: int

    @property
    def rows(self) -> int:
        return len(self.tokens) * len(self.heads)


class CacheCommands:
    """Pages take turns on two places in each buffer, so that the array works on one beside the vector unit."""

    def __init__(
        self, job: AttentionJob, tokens: int, transfers: Transfers, dot: DotCommands, vector: VectorCommands
    ) -> None:
        assert isinstance(job.operator, cached_attention)
        self._job, self._operator, self._sizes, self._tokens = job, job.operator, job.operator.sizes, tokens
        self._transfers, self._geometry, self._dot, self._vector = transfers, transfers.geometry, dot, vector
        self._channels = stage_scales(job, dot, self._geometry.array_outputs)
        self._room = room = tile_sizes(job, tokens, self._geometry)
        self._sums, self._queries = vector.allocate(room.stage), dot.allocate_input(room.input)
        self._columns = pieces(range(self._sizes.value_size), self._geometry.array_outputs)
        rows = (dot.sum_rows(job.products[1], tokens * heads_together(job), len(each)) for each in self._columns)
        self._sum_rows = list(itertools.accumulate(rows, initial=0))  # the scores, which resume nothing, take the last

    def emit(self) -> None:
        sizes, transfers = self._sizes, self._transfers
        for sequence, tokens in itertools.product(range(sizes.batch), pieces(range(sizes.queries), self._tokens)):
            with transfers.of_sequence(sequence), transfers.only_if(Guard(sequence, 0), Guard(sequence, tokens.start)):
                for heads in pieces(range(sizes.heads), heads_together(self._job)):
                    row_values = self._vector.allocate_rows(len(tokens) * len(heads))
                    self._attend(_Tile(sequence, tokens, heads, row_values))

    def _attend(self, tile: _Tile) -> None:
        size, pages = self._sizes.key_size, range(self._operator.pages)
        to = Destination(self._dot.input, self._queries, (len(tile.heads) * size, size, 1))
        self._transfers.load(self._job.sources[self._operator.q], (tile.tokens, tile.heads, range(size)), to)
        for page in pages:
            with self._only_if_in_use(tile, page):
                self._score(tile, page)
                self._vector.reduce(self._job, self._scores(tile, page), 1, tile.row_values, resumes=page > 0)
        for earlier, next_page in itertools.pairwise([None, *pages, None]):
            for step, each in (self._score, next_page), (self._sum, earlier), (self._weigh, next_page):
                if each is not None:
                    with self._only_if_in_use(tile, each):
                        step(tile, each)
        columns = range(self._sizes.value_size)
        walk = self._walk(
            tile, len(columns), (self._sums, self._room.sums_pitch, self._room.sums_pitch * len(tile.heads))
        )
        self._vector.finish(self._job, walk, (tile.tokens, tile.heads, columns), tile.row_values)

    @contextmanager
    def _only_if_in_use(self, tile: _Tile, page: int) -> Iterator[None]:
        """The first page always is."""
        transfers, size = self._transfers, self._operator.page
        known = transfers.scalars.places[self._operator.known] + tile.sequence
        if not page:
            yield
            return
        with transfers.only_if(Guard(known, size)), transfers.only_beyond(known, page * size, size, self._sizes.keys):
            yield

    def _pool(self, tensor: Tensor) -> Stored:
        return self._job.sources[tensor].parts[0]

    def _in_pool(self, tile: _Tile, page: int, tokens: range, columns: range) -> Box:
        head, entry = (
            tile.heads[0] * self._sizes.key_heads // self._sizes.heads,
            tile.sequence * self._operator.pages + page,
        )
        return range(head, head + 1), range(entry, entry + 1), tokens, columns

    def _scores_at(self, page: int) -> int:
        """The page's mask lies behind them."""
        return self._sums + self._room.sums + page % 2 * (self._room.scores + self._room.mask)

    def _weights_at(self, page: int) -> int:
        return self._queries + self._room.queries + page % 2 * self._room.weights

    def _score(self, tile: _Tile, page: int) -> None:
        operator, product, size, pitch = self._operator, self._job.products[0], self._sizes.key_size, self._room.pitch
        inputs = Rows(self._queries, tile.rows, size, size, tile.tokens, heads=len(tile.heads))
        for keys in pieces(range(operator.page), self._geometry.array_outputs):
            weights = self._dot.stage_rows(
                product, self._pool(operator.k), self._in_pool(tile, page, keys, range(size))
            )
            to = Destination(self._vector.stage, self._scores_at(page) + keys.start, (pitch, 1))
            self._dot.multiply_rows(
                product, inputs, weights, len(keys), self._channels[0], to, Sums(self._sum_rows[-1])
            )
        assert operator.mask is not None
        to = Destination(self._vector.stage, self._scores_at(page) + self._room.scores, (pitch, 1))
        box = tile.tokens, range(page * operator.page, (page + 1) * operator.page)
        self._transfers.load(self._job.sources[operator.mask], box, to)

    def _scores(self, tile: _Tile, page: int) -> Walk:
        start, pitch = self._scores_at(page), self._room.pitch
        operands = (start, pitch, pitch * len(tile.heads)), (start + self._room.scores, 0, pitch)
        return self._walk(tile, self._operator.page, *operands)

    def _walk(self, tile: _Tile, length: int, *operands: tuple[int, int, int]) -> Walk:
        """Each operand is an address, and its strides for a head and for a token."""
        addresses, by_head, by_token = zip(*operands, strict=True)
        outer = [*[Level(len(tile.heads), by_head)] * (len(tile.heads) > 1), Level(len(tile.tokens), by_token)]
        reads = [
            span for address, _, step in operands for span in self._vector.stage.spans(address, step * len(tile.tokens))
        ]
        return Walk(addresses, Level(length, (1,) * len(operands)), outer, reads, tile.tokens)

    def _weigh(self, tile: _Tile, page: int) -> None:
        self._dot.input.holds(0, self._operator.weight_type.high)
        handover = Destination(self._dot.input, self._weights_at(page), (self._room.pitch, 1))
        self._vector.reduce(
            self._job, self._scores(tile, page), 2, tile.row_values, handover=handover, resumes=page > 0
        )

    def _sum(self, tile: _Tile, page: int) -> None:
        operator, product = self._operator, self._job.products[1]
        inputs = Rows(
            self._weights_at(page), tile.rows, self._room.pitch, operator.page, tile.tokens, heads=len(tile.heads)
        )
        for columns, first_row in zip(self._columns, self._sum_rows, strict=False):
            box, steps = (
                self._in_pool(tile, page, range(operator.page), columns),
                ceil_div(operator.page, self._geometry.array_inputs),
            )
            weights = self._dot.stage_columns(product, self._pool(operator.v), box, steps)
            to = Destination(self._vector.stage, self._sums + columns.start, (self._room.sums_pitch, 1))
            self._dot.multiply_rows(
                product, inputs, weights, len(columns), self._channels[1], to, Sums(first_row, page > 0)
            )
