"""The read and write units, which drive the AXI masters."""

from __future__ import annotations

from nngen_like.core.bits import index_bits
from nngen_like.hardware.accelerator import master
from nngen_like.hardware.area.cells import Cells, registers
from nngen_like.hardware.area.families import Family
from nngen_like.hardware.area.memories import ram
from nngen_like.hardware.engine import Engine

from .unit import AT_RUN_TIME, NEST, STREAMS, Unit, free, on_port

OPEN_BURSTS = 8
"""In each direction, as in read_channel.v and write_channel.v."""
READ_QUEUE = 4  # bus words
_BURSTS = {"region": free("which base-address register"), "beats": free("bus words in each contiguous run")} | STREAMS
_MONITOR = Cells(luts=70, flip_flops=60)  # that watches a further master for errors
_BURST_CONTROL = 40  # gates, and as many registers, that count a channel's bursts and beats


def _address_channel(family: Family, engine: Engine, unit: str) -> Cells:
    """It adds the global offset, a base and a run's offset, and steps from burst to burst."""
    if engine.stream:  # it only counts words
        return (family.adder(2) + registers(2)) * index_bits(max(engine.stream.depths))
    bits = engine.config.ports.maxi_addrwidth - index_bits(engine.config.bus_bits // 8)
    regions = engine.bases if engine.sequencers[unit].varies("region") else 1
    address = family.adder(2.5 * bits) + family.multiplexer(regions, bits) + registers(3 * bits)
    return address + (family.gates(1) + registers(1)) * _BURST_CONTROL


def _word_offset_bits(engine: Engine) -> int:
    return max(engine.offset_bits - index_bits(engine.config.bus_bits // 8), 0)


def _write_cells(family: Family, engine: Engine) -> dict[str, Cells]:
    return {"write": _address_channel(family, engine, "write") + registers(engine.config.bus_bits)}


def read_unit(port: int) -> Unit:
    name, bus = on_port("read", port), master(port)

    def cells(family: Family, engine: Engine) -> dict[str, Cells]:
        queue = ram(family, READ_QUEUE, engine.config.bus_bits, clocked=False)
        queue = family.multiplexer(3, engine.config.bus_bits) if engine.stream else queue
        return {name: _address_channel(family, engine, name) + queue + _MONITOR * bool(port)}

    own = (on_port(each, port) for each in ("bus_word", "bus_valid", "reads_idle"))
    behind_map = () if port else ("engine_araddr", "engine_arlen", "engine_arvalid", "engine_rready")
    return Unit(
        name,
        f"Asks memory, through {bus}, for what its load unit needs, once the buffer has room.",
        _BURSTS | AT_RUN_TIME | NEST,
        events={},
        outputs=(f"{bus}_ar*", f"{bus}_rready", *behind_map, *own, f"{name}_strays", "asked_*"),
        cells=cells,
        address_bits=_word_offset_bits,
        when_absent={on_port("reads_idle", port): 1} | dict.fromkeys(behind_map, 0),
    )


WRITE = Unit(
    "write",
    "Writes the vector unit's results to memory.",
    _BURSTS | AT_RUN_TIME | NEST,
    events={"written": "memory has answered it"},
    outputs=("maxi_aw*", "maxi_w*", "result_taken", "writes_idle", "writes_done", "write_strays", "stored_*"),
    cells=_write_cells,
    address_bits=_word_offset_bits,
    when_absent={"writes_idle": 1, "writes_done": 1, "result_taken": 0},
)
