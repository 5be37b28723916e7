"""The standard engine's sizes for a board: the first of a ladder that fits."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from nngen_like.api.search.fit import has_wide_dsps
from nngen_like.api.search.search import whole_memory_system
from nngen_like.hardware.boards import Board

from .standard import Extras


class _Rung(NamedTuple):
    array_inputs: int
    array_outputs: int
    array_pixels: int
    requantizers: int
    vector_lanes: int
    window_taps: int
    maxi_ports: int
    input_buffer: int
    stage_buffer: int
    extras: Extras


_LADDER = (
    _Rung(20, 32, 3, 32, 32, 9, 4, 131072, 32768, Extras(4, 3, 64)),
    _Rung(16, 32, 3, 32, 32, 5, 3, 131072, 32768, Extras(2, 3, 512)),
    _Rung(16, 16, 2, 16, 16, 5, 2, 16384, 16384, Extras(2, 3, 32, taps_in_logic=3)),
    _Rung(8, 16, 2, 8, 16, 3, 1, 16384, 16384, Extras(2, 3, 32, taps_in_logic=1)),
    _Rung(8, 12, 1, 4, 8, 5, 1, 8192, 8192, Extras(2, 3, 64, taps_in_logic=3)),
    _Rung(8, 8, 1, 2, 8, 0, 1, 8192, 4096, Extras(1, 0, 64)),
    _Rung(4, 4, 1, 1, 2, 0, 1, 4096, 2048, Extras(1, 0, 64)),
)
_WEIGHT_WORDS = 512  # the depth of a block RAM at its widest
_MOST_INPUTS_IN_BLOCK_RAM = 32768
_SCRATCHPAD_SHARES, _SCRATCHPAD_STEP = 16, 16384


def standard_sizes(board: Board, bus_bits: int | None) -> Iterator[tuple[dict[str, Any], list[int], Extras]]:
    """The fastest first. Each comes with the sizes of its scratchpad, the largest first."""
    for rung in _LADDER:
        options = {**board.memory, **rung._asdict(), "dsp_packing": has_wide_dsps(board.family)}
        options["maxi_datawidth"] = bus_bits or options["maxi_datawidth"]
        options["maxi_ports"] = min(rung.maxi_ports, board.memory.get("maxi_ports", 1))
        options["weight_buffer"] = _WEIGHT_WORDS * rung.array_inputs * rung.array_outputs
        extras = options.pop("extras")
        options |= whole_memory_system(board, options, has_weights=True)
        if not options.get("ultra_ram"):
            options["input_buffer"] = min(rung.input_buffer, _MOST_INPUTS_IN_BLOCK_RAM)
        sizes = (options["scratchpad"] * n // _SCRATCHPAD_SHARES for n in range(_SCRATCHPAD_SHARES, -1, -1))
        yield options, list(dict.fromkeys(size - size % _SCRATCHPAD_STEP for size in sizes)), extras
