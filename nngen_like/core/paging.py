"""The host's side of a decoder: which page of the cache holds which tokens, and which token comes next.

The Python driver embeds this file, so it may use only Python 3.8, NumPy and the two errors that it defines too.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from .errors import InputError, LengthError


class CacheLayout(NamedTuple):
    """Up to `sequences` of up to `context` tokens share a `pool` of pages. A run takes up to `chunk` tokens."""

    context: int
    page: int
    pool: int
    sequences: int
    chunk: int
    vocabulary: int

    @property
    def pages(self) -> int:
        """Of one sequence."""
        return -(-self.context // self.page)

    @property
    def input_shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the hardware's inputs. A slot is a token's row of the pool. `known` ends with 1 if logits are wanted."""
        by_token = dict.fromkeys(("tokens", "positions", "slots"), (self.chunk, 1))
        by_sequence = {"lengths": (self.sequences,), "known": (self.sequences + 1,)}
        return {**by_token, **by_sequence, "page_table": (self.sequences * self.pages,)}

    def checked_tokens(self, given: Any) -> list[int]:
        ids = np.asarray(given)
        if ids.ndim != 1 or not ids.size or ids.dtype.kind not in "iu":
            raise InputError(f"a sequence is one or more whole token ids, not {ids.dtype} of the shape {ids.shape}")
        if len(wrong := ids[(ids < 0) | (ids >= self.vocabulary)]):
            raise InputError(
                f"the model has no token {wrong[0]}, only 0 to {self.vocabulary - 1}; use its own tokenizer"
            )
        return ids.tolist()

    def check_room(self, lengths: Collection[int]) -> None:
        """For sequences of these lengths, side by side."""
        if max(lengths) > self.context:
            raise LengthError(
                f"the cache is full: a sequence needs {max(lengths):,} tokens, and it holds {self.context:,}; "
                "ask for fewer, or build with a larger --context"
            )
        if (pages := sum(-(-length // self.page) for length in lengths)) > self.pool:
            raise LengthError(
                f"the cache is full: the sequences need {pages} pages of {self.page} tokens, and its pool has "
                f"{self.pool}; run fewer or shorter ones, or build with a larger --pool"
            )


class Run(Protocol):
    def __call__(self, inputs: dict[str, np.ndarray], rows: list[int], /) -> np.ndarray:
        """Runs the hardware once on its inputs, and gives these rows of the logits."""


class PagedCache:
    """It starts empty. Sequences go by their numbers, and take pages as they grow."""

    def __init__(self, layout: CacheLayout, run: Run) -> None:
        self._layout, self._run = layout, run
        self._free = list(range(layout.pool))[::-1]
        self._pages: list[list[int]] = [[] for _ in range(layout.sequences)]
        self._known = [0] * layout.sequences

    def release(self, sequence: int) -> None:
        self._free += self._pages[sequence]
        self._pages[sequence], self._known[sequence] = [], 0

    def feed(self, tokens: Mapping[int, Sequence[int]], every: bool = False) -> dict[int, np.ndarray]:
        """Adds tokens to some sequences. Gives the logits after each one's last, or after `every` one."""
        self._layout.check_room([known + len(tokens.get(n, ())) for n, known in enumerate(self._known)])
        queue = [(sequence, token) for sequence in sorted(tokens) for token in tokens[sequence]]
        ends = [every or now[0] != later[0] for now, later in zip(queue, [*queue[1:], (-1, 0)])]
        rows: dict[int, list[np.ndarray]] = {sequence: [] for sequence in tokens}
        for first in range(0, len(queue), self._layout.chunk):
            chunk = queue[first : first + self._layout.chunk]
            wanted = [row for row in range(len(chunk)) if ends[first + row]]
            for row, logits in zip(wanted, self._run(self._inputs(chunk, bool(wanted)), wanted)):
                rows[chunk[row][0]].append(logits)
        return {sequence: np.stack(each) for sequence, each in rows.items()}

    def _inputs(self, chunk: Sequence[tuple[int, int]], wants_logits: bool) -> dict[str, np.ndarray]:
        layout = self._layout
        inputs = {name: np.zeros(shape, np.int64) for name, shape in layout.input_shapes.items()}
        for row, (sequence, token) in enumerate(chunk):
            position, pages = self._known[sequence], self._pages[sequence]
            if position % layout.page == 0:
                pages.append(self._free.pop())
            inputs["tokens"][row], inputs["positions"][row] = token, position
            inputs["slots"][row] = pages[-1] * layout.page + position % layout.page
            inputs["lengths"][sequence] += 1
            self._known[sequence] += 1
        inputs["known"][:] = [*self._known, wants_logits]
        for table, pages in zip(inputs["page_table"].reshape(layout.sequences, -1), self._pages):
            table[: len(pages)] = pages
        return inputs


def logits_of(layout: CacheLayout, run: Run, input_ids: Any) -> Any:
    """For every position of each sequence: as one array, or as a list where the sequences differ in length."""
    is_list = isinstance(input_ids, (list, tuple)) and len(input_ids) and np.ndim(input_ids[0])
    sequences = [layout.checked_tokens(each) for each in (input_ids if is_list else np.atleast_2d(input_ids))]
    if not sequences:
        raise InputError("the input 'input_ids' is empty; give at least one sequence")
    layout.check_room([max(map(len, sequences))])
    results = [PagedCache(layout, run).feed({0: each}, every=True)[0] for each in sequences]
    return np.stack(results) if len({*map(len, results)}) == 1 else results


def continuations(
    layout: CacheLayout,
    run: Run,
    prompts: Sequence[Any],
    count: int,
    temperature: float = 0.0,
    stop: Collection[int] = (),
    seed: int | None = None,
) -> Iterator[tuple[int, int]]:
    """A prompt's number and its next token, as they come. Each gets `count` tokens, or ends with one of `stop`."""
    pending = dict(enumerate(map(layout.checked_tokens, prompts)))
    if not 0 < len(pending) <= layout.sequences:
        raise InputError(
            f"the design takes 1 to {layout.sequences} prompts at once, not {len(pending)}; see --sequences"
        )
    if not (isinstance(count, (int, np.integer)) and count >= 0 and 0 <= temperature < math.inf):
        raise InputError(f"the count and the temperature must be 0 or more, unlike {count!r} and {temperature!r}")
    layout.check_room([len(each) + (0 if len(stop) else count - 1) for each in pending.values()])
    cache, generator = PagedCache(layout, run), np.random.default_rng(seed)
    for _ in range(count):
        for sequence, (logits,) in cache.feed(pending).items():
            # The largest of the logits plus Gumbel noise is a draw from their softmax.
            token = int(np.argmax(logits + temperature * generator.gumbel(size=len(logits)) if temperature else logits))
            yield sequence, token
            pending[sequence] = [token]
            if token in stop:
                cache.release(sequence)
                del pending[sequence]
        if not pending:
            return
