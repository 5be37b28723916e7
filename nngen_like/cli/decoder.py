"""The flags of a decoder's cache, and the steps that `check` and `build` take for it."""

from __future__ import annotations

import argparse
from typing import NamedTuple

import numpy as np

from nngen_like.api.build.cached_model import CacheChoice
from nngen_like.api.build.decoder import check_decoder, in_pieces
from nngen_like.api.plan import Plan
from nngen_like.core.errors import InputError
from nngen_like.core.paging import CacheLayout
from nngen_like.onnx_import import Decoder, fix_values, import_decoder, load_model
from nngen_like.operators.cache import cache_pool
from nngen_like.operators.graph import walk
from nngen_like.runtime import Bundle, Preparation
from nngen_like.runtime.data import load_tokens
from nngen_like.runtime.vocabulary import Vocabulary, vocabulary_beside

from .options import preparation_from, wants_streams

_PROMPT = 128


class ImportedDecoder(NamedTuple):
    decoder: Decoder
    layout: CacheLayout
    calibration: np.ndarray
    vocabulary: Vocabulary | None


def add_decoder_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("decoders", "The cache stays in the accelerator's memory.")
    group.add_argument(
        "--context", type=int, metavar="N", help="build a decoder whose cache holds N tokens of a sequence"
    )
    group.add_argument("--sequences", type=int, metavar="N", help="the sequences that run side by side (default: 1)")
    group.add_argument("--pool", type=int, metavar="N", help="the tokens that they may hold together (default: all)")


def is_decoder(arguments: argparse.Namespace) -> bool:
    if arguments.context is None and (arguments.sequences, arguments.pool) != (None, None):
        raise InputError("--sequences and --pool size a decoder's cache; add --context N")
    return arguments.context is not None


def read_decoder(arguments: argparse.Namespace) -> ImportedDecoder:
    others = [f"--{flag}" for flag in ("shape", "host", "ragged", "state", "engine") if getattr(arguments, flag)]
    others += ["--interface and --unroll"] * wants_streams(arguments)
    if others or preparation_from(arguments, Preparation()) != Preparation():
        raise InputError(
            f"--context takes tokens, and sets the shapes; leave out {', '.join(others) or 'the image options'}"
        )
    sequences = 1 if arguments.sequences is None else arguments.sequences
    layout = CacheChoice(arguments.context, sequences, arguments.pool, arguments.max_tokens).layout(0)
    file, vocabulary = load_model(arguments.model, mapped=True), vocabulary_beside(arguments.model)
    fix_values(file, arguments.fix)
    ids = in_pieces(arguments.calibrate and load_tokens(arguments.calibrate, vocabulary), layout.context)
    decoder = import_decoder(file, layout.context, ids.shape[1])
    check_decoder(decoder, ids, layout := layout._replace(vocabulary=decoder.vocabulary))
    return ImportedDecoder(decoder, layout, ids, vocabulary)


def describe_decoder(bundle: Bundle, plan: Plan, clock_mhz: float) -> dict[str, str]:
    """Rows of the bundle's summary."""
    layout = bundle.ends.cache
    assert layout is not None
    pools = [tensor for tensor in walk(bundle.graph_outputs) if isinstance(tensor, cache_pool)]
    types = " and ".join(dict.fromkeys(f"{pool.dtype} {str(pool.name).rpartition('.')[2]}" for pool in pools))
    first, last = (plan.for_lengths([1], [known]).cycles for known in (1, layout.context))
    prompt = min(_PROMPT, layout.context)
    chunks = [(min(layout.chunk, prompt - start), start) for start in range(0, prompt, layout.chunk)]
    reading = sum(plan.for_lengths([count], [start + count], start + count == prompt).cycles for count, start in chunks)
    size, hertz = sum(pool.memory_size for pool in pools), clock_mhz * 1e6
    return {
        "Cache": f"{layout.pool} pages of {layout.page} tokens, with {types}: {size:,} bytes",
        "Predicted": f"{first:,} cycles for the first token, {last:,} for the last, {reading:,} to read {prompt}",
        "Time": f"{hertz / first:,.1f} to {hertz / last:,.1f} tokens a second, at an assumed {clock_mhz:g} MHz",
        "Ragged": "",
    }
