"""The banked buffers, and the ports through which the load unit writes them."""

from __future__ import annotations

import veriloggen as vg

from nngen_like.core.bits import index_bits
from nngen_like.hardware.engine import NARROW_BITS, Array, Buffer
from nngen_like.hardware.units.unit import READ_LATENCY
from nngen_like.verilog.hdl.circuit import Circuit
from nngen_like.verilog.hdl.wiring import Bits, join, number
from nngen_like.verilog.hdl.write_port import WritePort, address_bits, input_port


def row_bits(buffer: Buffer) -> int:
    return index_bits(buffer.rows)


def unloaded_filters(array: Array) -> dict[str, int]:
    """For blocks that hold weights. Where filters may share a multiplier, one never loaded must not read as X."""
    return {"ZEROED": 1} if array.intrinsic or array.packed else {}


def place_buffer(
    circuit: Circuit,
    buffer: Buffer,
    write: WritePort,
    read: Bits,
    beyond: Bits | None = None,
    gap: Bits | None = None,
    suffix: str = "",
) -> list[Bits]:
    """Gives the lanes that are read. Address bits that are always 0 are tied, which removes their rotators."""

    def aligned(address: Bits, grain: int) -> Bits:
        return address.fit(address_bits(buffer)).shifted(-index_bits(grain)).shifted(index_bits(grain))

    data = circuit.block(
        "buffer",
        f"{buffer.name}_buffer{suffix}",
        {
            "LANES": buffer.lanes,
            "WIDTH": buffer.element_bits,
            "ROW_BITS": row_bits(buffer),
            "CHUNK": buffer.chunk,
            "TURNS": buffer.write_turns,
        }
        | (
            {"TOGETHER": buffer.together, "PARTS": 1 if buffer.is_written_whole else buffer.together}
            if buffer.together > 1
            else {}
        )
        | ({} if buffer.write_wraps or buffer.write_grain == buffer.lanes else {"WRITE_WRAPS": 0})
        | ({"ULTRA": 1} if buffer.in_ultra_ram else {})
        | ({"ZEROED": 1} if buffer.name == "taps" else {}),  # a tap that is never loaded is still multiplied, by 0
        {
            "write_mask": write.mask,
            "write_address": aligned(write.address, buffer.write_grain),
            "write_data": _with_wide_lanes_repeated(buffer, write.data.fit(buffer.chunk * buffer.element_bits)),
            "read_address": aligned(read, buffer.wide_read_grain),
            "read_beyond": (beyond or number(0, 1)).fit(buffer.lanes),
            "read_gap": (gap or number(0, 1)).fit(row_bits(buffer)),
        },
        {"read_data": buffer.lanes * buffer.element_bits},
    )["read_data"]
    if buffer.read_grain < buffer.wide_read_grain:
        circuit.comment("A narrow read lies within a wide one, so only its own lanes have to move.")
        low, high, name = (
            index_bits(buffer.read_grain),
            index_bits(buffer.wide_read_grain),
            f"{buffer.name}_part{suffix}",
        )
        part = circuit.delayed("at_data", {name: read.fit(high).shifted(-low)}, READ_LATENCY)[name]
        for bit in reversed(range(low, high)):
            half = buffer.element_bits << bit
            chosen = vg.Cond(part[bit - low].v, data[half : 2 * half].v, data[:half].v)
            data = join([circuit.wire(f"{name}_of_{1 << bit}", half, chosen), data[half:]])
    return data.as_signed().split(buffer.lanes)


def _with_wide_lanes_repeated(buffer: Buffer, data: Bits) -> Bits:
    """Where the upper bits repeat, synthesis drops most of their rotator."""
    if not (wide := buffer.wide_lanes):
        return data
    data.discard()
    lanes = data.split(buffer.chunk)
    return join(join([lane[:NARROW_BITS], lanes[n % wide][NARROW_BITS:]]) for n, lane in enumerate(lanes))


def shared_port(circuit: Circuit, buffer: Buffer, producer: str) -> WritePort:
    """The producer has the write port whenever it wants; the loader is told in time to keep clear."""
    loaded, computed = (input_port(circuit, prefix, buffer) for prefix in (f"to_{buffer.name}", f"from_{producer}"))
    valid, parts = circuit.input(f"from_{producer}_valid"), zip(WritePort._fields, computed, loaded, strict=True)
    return WritePort(*(circuit.wire(f"{buffer.name}_{n}", len(a), vg.Cond(valid.v, a.v, b.v)) for n, a, b in parts))
