"""From an engine's datapath to one that loads its programs, and can take any layer that its arithmetic can."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

from nngen_like.core.bits import next_power_of_two
from nngen_like.core.dtypes import DType
from nngen_like.core.formula.matching import with_plain_settings
from nngen_like.hardware.digits import WeightDigit
from nngen_like.hardware.engine import Buffer, Engine, Format
from nngen_like.hardware.engine_json import description_of
from nngen_like.hardware.loadable_fields import loadable_sequencers
from nngen_like.hardware.units.unit import on_port

_STEP_BITS = 16


def general_buffer(name: str, lanes: int, capacity: int, bits: int, formats: Sequence[Format]) -> Buffer:
    """The input and stage buffers reach any element. The others are read in aligned vectors, or parts of them."""
    is_ring, chunk = name in ("input", "stage"), max((each.lanes for each in formats), default=1)
    is_whole = name in ("taps", "padding", "rshift_mul")
    return Buffer(
        *(name, lanes, bits, capacity, tuple(formats)),
        write_grain=min(each.lanes for each in formats) if name == "taps" else 1,
        read_grain=lanes if is_whole else 1,
        wide_read_grain=1 if is_ring else lanes,
        write_turns=(lanes - 1) * is_ring,
        chunk=lanes if is_ring else min(chunk, lanes),
        may_share=1,
        is_filled=name not in ("weights", "taps", "held", "table", "scratchpad"),
        is_written_whole=False,
        write_wraps=is_ring,
    )


def formats_of(types: Iterable[tuple[DType, WeightDigit | None]], lanes: int, words: Iterable[int]) -> list[Format]:
    """For each type, a chunk for each size of word, in bits."""
    chunks = (Format(x, min(max(bits // x.stored_width, 1), lanes), digit) for x, digit in types for bits in words)
    return list(dict.fromkeys(chunks))


def as_loadable(engine: Engine, calls_host: bool) -> Engine:
    """Its buffers must be general already."""
    vector, array, config = engine.vector, engine.array, engine.config
    chains = with_plain_settings([*vector.chains, *(vector.rows.shared if vector.rows else ())], "chain")
    rows = vector.rows and replace(vector.rows, shared=chains[len(vector.chains) :])
    if array:
        product, wide, *narrow = with_plain_settings([array.product, *array.requantizer_formulas], "requantize")
        array = replace(array, product=product, requantize=wide)
        array = replace(array, narrow=replace(array.narrow, formula=narrow[0])) if array.narrow else array
    units = ["read", "load", "vector", "write", *["dot"] * bool(array), *["host"] * calls_host]
    units += (on_port(unit, port) for port in engine.weight_shares for unit in ("read", "load"))
    units += ["scratchpad_read", "scratchpad_write"] * bool(engine.scratchpad_words)
    built = replace(
        engine,
        array=array,
        vector=replace(vector, chains=chains[: len(vector.chains)], rows=rows),
        bases=0,
        offset_bits=min(config.ports.maxi_addrwidth, 32),
        step_bits=_STEP_BITS,
        loadable_hash=1,
    )
    built = replace(built, sequencers=loadable_sequencers(built, units))
    text = json.dumps([config.options(), description_of(built)])
    return replace(built, loadable_hash=zlib.crc32(text.encode()) or 1)


def scratchpad_buffer(words: int) -> Buffer:
    """Through which the loader copies weights."""
    return general_buffer("scratchpad", 1, next_power_of_two(max(words, 2)), 1, ())
