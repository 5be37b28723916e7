"""A pipeline's tables. Each gives its entry one cycle after the index."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

import veriloggen as vg

from nngen_like.hardware.engine import Buffer

from .circuit import Circuit
from .wiring import Bits, join, number
from .write_port import WritePort, input_port


def constant_table(circuit: Circuit, name: str, index: Bits, entries: Sequence[int], width: int) -> Bits:
    circuit.wire(f"{name}_index", len(index), index)
    entry = circuit.reg(f"{name}_entry", width)
    # No spaces within a statement, so that lines break only between them.
    listing = " ".join(f"{name}_rom[{i}]={width}'d{value % (1 << width)};" for i, value in enumerate(entries))
    circuit.verbatim(
        f"reg [{width - 1}:0] {name}_rom [0:{len(entries) - 1}];\n"
        f"always @(posedge clk) {name}_entry <= {name}_rom[{name}_index];\n"
        f"initial begin\n{textwrap.fill(listing, 116, initial_indent='  ', subsequent_indent='  ')}\nend"
    )
    return entry


def loaded_table(circuit: Circuit, name: str, address: Bits, buffer: Buffer, width: int) -> Bits:
    """A copy of as much of the table buffer as the address reaches, since a RAM has one read port."""
    write = input_port(circuit, "table", buffer)
    bits = min(len(address), len(write.address))
    beyond = write.address[bits:]
    if buffer.lanes > 1:
        return _paired_table(circuit, name, address.fit(max(bits, 2)), write, width)
    writes = vg.Land(write.mask.v, vg.Unor(beyond.v)) if len(beyond) else write.mask
    return circuit.block(
        "ram",
        name,
        {"WIDTH": width, "ADDRESS_BITS": bits},
        {"write": writes, "write_address": write.address[:bits], "write_data": write.data.fit(width)}
        | {"read_address": address.fit(bits)},
        {"read_data": width},
    )["read_data"]


def _paired_table(circuit: Circuit, name: str, address: Bits, write: WritePort, width: int) -> Bits:
    """A long table loads two entries a cycle. A lone entry comes in both lanes."""
    beyond, nothing = write.address[len(address) :], number(0, 2).v
    mask = vg.Cond(write.address[0].v, join([number(0, 1), write.mask[0]]).v, write.mask.v)
    pair = circuit.block(
        "ram",
        name,
        {"WIDTH": 2 * width, "ADDRESS_BITS": len(address) - 1, "PARTS": 2},
        {"write": vg.Cond(vg.Uor(beyond.v), nothing, mask) if len(beyond) else mask}
        | {"write_address": write.address[1 : len(address)], "read_address": address[1:]}
        | {"write_data": join(each.as_signed().fit(width) for each in write.data.split(2))},
        {"read_data": 2 * width},
    )["read_data"]
    (is_odd,) = circuit.registered(**{f"{name}_is_odd": address[0]})
    return circuit.wire(f"{name}_of_pair", width, vg.Cond(is_odd.v, pair[width:].v, pair[:width].v))
