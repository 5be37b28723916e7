"""An engine for some models: the design of them all together, with buffers that also take their other sizes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from nngen_like.core.bits import next_power_of_two
from nngen_like.hardware.config import parse_config
from nngen_like.hardware.engine import Buffer, Engine, Format
from nngen_like.operators.tensor import Tensor
from nngen_like.scheduler.network import lowered
from nngen_like.scheduler.tiling.window_tiling import LONGEST_LINE

from .general import as_loadable, formats_of, general_buffer, scratchpad_buffer

_LEAST_PARTIAL_SUMS = 64


def without_load_chains(outputs: Sequence[Tensor], options: Mapping[str, Any]) -> dict[str, Any]:
    """An engine's loader has no chain, so each of those gets a job."""
    network = lowered(outputs, parse_config(options))
    riding = (group.on_load[-1] for group in network.fusion.groups if group.on_load)
    return {**options, "schedule": {network.names[each]: {"fuse": False} for each in riding}}


def generalized(engine: Engine) -> Engine:
    config, array, window = engine.config, engine.array, engine.vector.window
    held = [(each.dtype, None) for buffer in engine.buffers if _is_side(buffer) for each in buffer.formats]
    buffers = [_general(engine, each) for each in engine.buffers if each.name not in ("held", "scratchpad")]
    if held:
        bits = max(each.element_bits for each in engine.buffers if _is_side(each))
        buffers.append(general_buffer("held", 1, 1, bits, formats_of(held, 1, [1])))
    buffers += [scratchpad_buffer(engine.scratchpad_words)] * bool(engine.scratchpad_words)
    widths = {each.dtype.stored_width: each.dtype for each in engine.vector.formats}
    formats = {
        (x.dtype.stored_width, x.lanes): x for x in (*engine.vector.formats, *(Format(x, 1) for x in widths.values()))
    }
    vector = replace(
        engine.vector,
        formats=tuple(formats.values()),
        window=window and replace(window, line_length=LONGEST_LINE, groups=next_power_of_two(window.groups)),
    )
    built = replace(
        engine,
        config=replace(config, schedule={}, scratchpad=engine.scratchpad_words * config.bus_bits // 8),
        buffers=tuple(buffers),
        array=array and replace(array, partial_sums=next_power_of_two(max(array.partial_sums, _LEAST_PARTIAL_SUMS))),
        vector=vector,
    )
    return as_loadable(built, calls_host="host" in engine.sequencers)


def _is_side(buffer: Buffer) -> bool:
    return buffer.name.startswith(("channel_", "scalar_", "rshift_mul", "held", "padding"))


def _general(engine: Engine, buffer: Buffer) -> Buffer:
    """A tensor may come from memory or from the scratchpad, whichever it did here."""
    types = [(each.dtype, each.digit) for each in buffer.formats]
    words = {engine.config.bus_bits, engine.load_bits}
    if _is_side(buffer):
        words = {1, engine.config.bus_bits}
    more = [] if buffer.name == "taps" else formats_of(types, buffer.lanes, sorted(words))
    plain = [each for each in buffer.formats if not (each.block or each.is_tight)]  # an engine unpacks no others
    kept = plain if buffer.name in ("taps", "weights") else []
    general = general_buffer(
        buffer.name, buffer.lanes, buffer.capacity, buffer.element_bits, [*dict.fromkeys([*kept, *more])]
    )
    grains = {
        name: min(getattr(each, name) for each in (buffer, general)) for name in ("read_grain", "wide_read_grain")
    }
    return replace(general, **grains)
