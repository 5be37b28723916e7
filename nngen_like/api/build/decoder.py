"""Build a decoder: check its import, quantize it on whole sequences, and put it behind a cache."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nngen_like.core.boundary import Arrangement, Port, Value
from nngen_like.core.errors import InputError
from nngen_like.core.grid import Grid
from nngen_like.core.paging import CacheLayout, PagedCache
from nngen_like.onnx_import import Decoder
from nngen_like.onnx_import.decoder import LOGITS
from nngen_like.operators.tensor import Tensor
from nngen_like.quantize import Judged, Open, quantize_decoder
from nngen_like.runtime import Bundle, Connection
from nngen_like.runtime.host import Ends

from .cached_model import Lookup, behind_cache, stored_tables
from .compile_model import bare_bundle
from .quantize_model import OPT_IN, check_verdict
from .verdict import Verdict
from .verify_import import verify_import

_LONGEST_PIECE, _MOST_TOKENS, _FEWEST_DISTINCT = 128, 8192, 16
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class CachedDecoder:
    layout: CacheLayout
    inputs: Mapping[str, Tensor]
    logits: Tensor
    grid: Grid
    judged: Judged
    verdict: Verdict


def in_pieces(sequences: list[list[int]] | None, context: int) -> np.ndarray:
    """Calibration takes sequences of one length, and so many that its time is bounded. With none, it takes noise."""
    length = min(context - 1, _LONGEST_PIECE, max(map(len, sequences or []), default=_LONGEST_PIECE // 8))
    if sequences is None:
        return np.zeros((0, length), np.int64)
    if length < 2:
        raise InputError("the calibration data has only single tokens; give sequences, or a text of a thousand words")
    pieces = [each[at : at + length] for each in sequences for at in range(0, len(each) - length + 1, length)]
    return np.array(pieces[:: -(-len(pieces) * length // _MOST_TOKENS)])


def check_decoder(decoder: Decoder, ids: np.ndarray, layout: CacheLayout) -> None:
    """Refuses what a cache cannot hold, before the long work of quantizing."""
    for each in ids:
        layout.checked_tokens(each)
    verify_import(decoder.body, decoder.model, decoder.samples(_or_noise(ids, layout)[:1], np.zeros(1, int)))
    lookups = {tensor: Lookup(table[:1], "tokens") for tensor, table in stored_tables(decoder).items()}
    behind_cache(decoder.model.output_tensors[0], lookups, layout)


def _or_noise(ids: np.ndarray, layout: CacheLayout) -> np.ndarray:
    return ids if len(ids) else np.random.default_rng(0).integers(0, layout.vocabulary, (4, ids.shape[1]))


def quantize_behind_cache(
    decoder: Decoder,
    given: np.ndarray,
    layout: CacheLayout,
    choices: Open,
    allow_inaccurate: bool,
    say: Callable[[str], None],
) -> CachedDecoder:
    model, ids, tables = decoder.model, _or_noise(given, layout), stored_tables(decoder)
    flaw = None if len(given) else "the ranges come from random tokens"
    if not flaw and (distinct := len(np.unique(ids))) < min(_FEWEST_DISTINCT, layout.vocabulary // 2):
        flaw = f"the calibration data has only {distinct} different tokens"
    if flaw and not allow_inaccurate:
        raise InputError(f"{flaw}; give --calibrate a text of a thousand words or more, or its input_ids. {OPT_IN}")
    # Every other sequence begins later, so that calibration sees the angles of the whole context.
    starts = np.linspace(0, layout.context - ids.shape[1], len(ids)).astype(int) * (np.arange(len(ids))[::-1] % 2 == 0)
    judged = quantize_decoder(model.output_tensors, model.feeds(decoder.samples(ids, starts)), tables, choices, say)
    (logits,), quantized = model.output_tensors, judged.quantized
    verdict = Verdict(
        {LOGITS: judged.noises[logits]},
        "calibration samples" if len(given) else "random noise",
        judged.sample_count,
        flaw,
    )
    check_verdict(verdict, judged, allow_inaccurate)

    lookups = {}
    for port, tensor in model.inputs.items():
        parts = np.array_split(tables[tensor], -(-len(tables[tensor]) // _ROWS_AT_ONCE))
        table = np.concatenate([quantized.to_integers(tensor, part).astype(tensor.dtype.compact) for part in parts])
        lookups[quantized.integer[tensor]] = Lookup(
            table, "tokens" if decoder.tables[port.name].by_token else "positions"
        )
    cached, inputs = behind_cache(quantized.integer[logits], lookups, layout)
    return CachedDecoder(layout, inputs, cached, quantized.grids[logits], judged, verdict)


def compile_decoder(source: CachedDecoder, name: str, config: Mapping[str, Any]) -> Bundle:
    def port(name: str, tensor: Tensor, kind: str) -> Port:
        return Port(name, tensor.shape, kind, Arrangement(tensor.shape, tuple(range(len(tensor.shape))), tensor.shape))

    bundle = bare_bundle([source.logits], name, config, source.verdict)
    slots = bundle.graph_inputs
    inputs = tuple(Connection(port(name, x, "int32"), Grid(1.0), slots.index(x)) for name, x in source.inputs.items())
    ends = Ends(
        tuple(Value(name, x.shape, "int32") for name, x in source.inputs.items()), (LOGITS,), cache=source.layout
    )
    return replace(
        bundle, inputs=inputs, outputs=(Connection(port(LOGITS, source.logits, "float32"), source.grid, 0),), ends=ends
    )


def first_run(layout: CacheLayout) -> dict[str, np.ndarray]:
    """The hardware's inputs for a few tokens, which the test bench runs."""
    seen: dict[str, np.ndarray] = {}

    def keep(inputs: dict[str, np.ndarray], rows: list[int]) -> np.ndarray:
        seen.update(inputs)
        return np.zeros((len(rows), 1))

    PagedCache(layout, keep).feed({0: range(min(layout.chunk, layout.vocabulary, 3))})
    return seen
