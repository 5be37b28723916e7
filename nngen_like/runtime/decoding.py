"""Run a decoder's bundle a few tokens at a time, on the integer model or beside it in a simulator."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from nngen_like.core.errors import InputError, SimulationError
from nngen_like.core.paging import continuations
from nngen_like.operators.cache import cache_pool
from nngen_like.operators.graph import evaluate, walk
from nngen_like.operators.tensor import Tensor

from .bundle import Bundle
from .simulator.script import Conditions
from .simulator.system import SimulatedSystem, simulated_board


class Decoding:
    """Its `run` is what a `PagedCache` calls. `cycles` has a simulator's for each run."""

    def __init__(self, bundle: Bundle, board: SimulatedSystem | None) -> None:
        self._bundle, self._board = bundle, board
        pools = (tensor for tensor in walk(bundle.graph_outputs) if isinstance(tensor, cache_pool))
        self._pools: dict[Tensor, np.ndarray] = {pool: np.zeros(pool.shape, np.int64) for pool in pools}
        self.cycles: list[int] = []

    def run(self, inputs: dict[str, np.ndarray], rows: list[int]) -> np.ndarray:
        bundle, tokens = self._bundle, int(inputs["lengths"].sum())
        by_slot = [inputs[each.port.name] for each in sorted(bundle.inputs, key=lambda each: each.slot)]
        in_use = (value[:tokens] if value.ndim > 1 else value for value in by_slot)
        (logits,) = evaluate(bundle.graph_outputs, dict(zip(bundle.graph_inputs, in_use, strict=True)) | self._pools)
        if board := self._board:
            board.start(by_slot)
            board.finish()
            self.cycles.append(int(board.answer("cycles")))
            if wrong := rows and np.count_nonzero(board.read_tensor(bundle.accelerator.outputs[0])[:tokens] != logits):
                raise SimulationError(
                    f"the Verilog differs from the integer model in {wrong} of the {logits.size} logits of "
                    f"run {len(self.cycles)}"
                )
        return bundle.outputs[0].grid.to_reals(logits[rows]).astype(np.float32) if rows else np.zeros((0, 0))


@contextmanager
def decoding(bundle: Bundle, backend: str, conditions: Conditions | None = None) -> Iterator[Decoding]:
    with ExitStack() as stack:
        board = None
        if backend != "model":
            board = stack.enter_context(simulated_board(bundle.accelerator, conditions or Conditions(), backend))
            board.set_up(bundle.parameters)
        yield Decoding(bundle, board)


def stream_tokens(
    bundle: Bundle, prompts: Sequence[Any], count: int, backend: str = "model", **options: Any
) -> Iterator[tuple[int, int]]:
    """As the Python driver's `stream`, with its options."""
    if bundle.ends.cache is None:
        raise InputError("the bundle is no decoder's; use run_bundle, or build with --context")
    with decoding(bundle, backend) as decoder:
        yield from continuations(bundle.ends.cache, decoder.run, prompts, count, **options)
