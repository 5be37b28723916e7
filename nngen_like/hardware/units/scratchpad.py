"""The units that read and write the scratchpad: a RAM of bus words, which holds tensors as memory would."""

from __future__ import annotations

from nngen_like.core.bits import ceil_div, index_bits
from nngen_like.hardware.area.cells import Cells, registers
from nngen_like.hardware.area.families import Family
from nngen_like.hardware.area.memories import ram, ultra_ram
from nngen_like.hardware.engine import Engine

from .unit import AT_RUN_TIME, NEST, STREAMS, Unit, zeroed

SCRATCHPAD_LATENCY = 5  # from a step of the reader until its word heads the queue
SCRATCHPAD_QUEUE = 16  # steps, as in scratchpad_reader.v
_FIELDS = {
    "base": zeroed("where a rolling buffer begins"),
    "wrap": zeroed("the address bits that it drops"),
    **STREAMS,
    **AT_RUN_TIME,
    **NEST,
}


def scratchpad_rows(engine: Engine) -> int:
    """The words in each bank."""
    return max(ceil_div(engine.scratchpad_words, engine.scratchpad_banks), 2)


def scratchpad_address_bits(engine: Engine) -> int:
    return index_bits(scratchpad_rows(engine) * engine.scratchpad_banks)


def _port_cells(family: Family, engine: Engine) -> Cells:
    bits, banks = scratchpad_address_bits(engine), engine.scratchpad_banks
    bank = family.adder(bits) + family.gates(bits) + registers(bits + engine.config.bus_bits)
    return (bank + family.shifter(index_bits(banks), bits + engine.config.bus_bits) * (banks > 1)) * banks


def _read_cells(family: Family, engine: Engine) -> dict[str, Cells]:
    width, banks = engine.config.bus_bits, engine.scratchpad_banks
    store = ultra_ram if engine.config.ultra_ram and family.ultra_ram else ram
    writers = ("scratchpad_write" in engine.sequencers) + any(each.name == "scratchpad" for each in engine.buffers)
    memory = (store(family, scratchpad_rows(engine), width) + registers(2 * width)) * banks + family.multiplexer(
        writers, width
    )
    queue = ram(family, SCRATCHPAD_QUEUE, banks * width, clocked=False)
    return {"scratchpad": memory, "scratchpad_read": _port_cells(family, engine) + queue}


SCRATCHPAD_READ = Unit(
    "scratchpad_read",
    "Holds the scratchpad, and reads it for the load unit, a word from each bank a cycle.",
    _FIELDS,
    events={},
    outputs=("scratchpad_word", "scratchpad_valid"),
    cells=_read_cells,
    address_bits=scratchpad_address_bits,
)
SCRATCHPAD_WRITE = Unit(
    "scratchpad_write",
    "Writes the vector unit's results to the scratchpad.",
    _FIELDS,
    events={"kept": "its results are in the scratchpad"},
    outputs=("from_results_*", "result_kept"),
    cells=lambda family, engine: {"scratchpad_write": _port_cells(family, engine)},
    address_bits=scratchpad_address_bits,
    latency=lambda engine: 3,
)
