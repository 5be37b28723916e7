"""The top module's ports, in NNgen's order, and the names that users may give."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from pyverilog.vparser.lexer import VerilogLexer

from nngen_like.core.errors import InputError
from nngen_like.hardware.accelerator import Ports, Streams

# Pyverilog knows only the words that it parses. Verilator reads .v files as SystemVerilog, so its words count too.
_MORE_RESERVED = """
    alias always_comb always_ff always_latch and assert assume automatic before bind bins binsof bit break buf bufif0
    bufif1 byte cell chandle checker class clocking cmos config const constraint context continue cover covergroup
    coverpoint cross deassign defparam design disable dist do edge endchecker endclass endclocking endconfig endgroup
    endinterface endpackage endprimitive endprogram endproperty endsequence endspecify endtable enum event eventually
    expect export extends extern final first_match force foreach forkjoin global highz0 highz1 iff ifnone ignore_bins
    illegal_bins implements implies import incdir include inside instance int interconnect interface intersect join_any
    join_none large let liblist library local logic longint macromodule matches medium modport nand nettype new nexttime
    nmos nor noshowcancelled not notif0 notif1 null package packed pmos primitive priority program property protected
    pull0 pull1 pulldown pullup pulsestyle_ondetect pulsestyle_onevent pure rand randc randcase randsequence rcmos
    realtime ref release repeat restrict return rnmos rpmos rtran rtranif0 rtranif1 scalared sequence shortint shortreal
    showcancelled small soft solve specify specparam static string strong strong0 strong1 struct super table tagged this
    throughout time timeprecision timeunit tran tranif0 tranif1 tri0 tri1 triand trior trireg type typedef union unique
    unique0 unsigned until until_with untyped use uwire var vectored virtual void wait_order wand weak weak0 weak1
    wildcard with within wor xnor xor accept_on reject_on s_always s_eventually s_nexttime s_until s_until_with
    sync_accept_on sync_reject_on bool wone wreal
"""
_RESERVED = frozenset([*VerilogLexer.reserved, *_MORE_RESERVED.split()])


class Pin(NamedTuple):
    name: str
    is_output: bool
    width: int


def check_identifier(what: str, name: object) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,99}", name):
        raise InputError(
            f"{what} {name!r} is not a legal Verilog name; use up to 100 letters, digits and underscores, "
            "and do not start with a digit"
        )
    if name in _RESERVED:
        raise InputError(f"{what} {name!r} is a reserved word of Verilog; choose another, such as '{name}_0'")


def port_list(ports: Ports, streams: Streams | None = None) -> list[Pin]:
    """The ports that users name come first."""
    named = named_ports(ports, streams)
    listed = [Pin(name, key == "interrupt_name", 1) for key, name in named.items()]
    listed += _stream_pins(streams) if streams else _bus_pins(ports)
    for key, name in named.items():
        check_identifier(f"config[{key!r}]", name)
        if [port.name for port in listed].count(name) > 1:
            raise InputError(f"config[{key!r}] is {name!r}, which another port has too; choose another name")
    return listed


def named_ports(ports: Ports, streams: Streams | None) -> dict[str, str]:
    named = {"clock_name": ports.clock_name, "reset_name": ports.reset_name}
    return named | ({"interrupt_name": ports.interrupt_name} if ports.interrupt_enable and not streams else {})


def _stream_pins(streams: Streams) -> Iterator[Pin]:
    for prefix, beat, sends in ("s_axis", streams.input_beat, False), ("m_axis", streams.output_beat, True):
        yield from (
            Pin(f"{prefix}_{name}", sends, bits) for name, bits in (("tdata", 8 * beat), ("tvalid", 1), ("tlast", 1))
        )
        yield Pin(f"{prefix}_tready", not sends, 1)
    yield Pin("frame_dropped", True, 1)


def _bus_pins(ports: Ports) -> Iterator[Pin]:
    burst = {"addr": ports.maxi_addrwidth, "len": 8, "size": 3, "burst": 2, "lock": 1}
    burst |= {"cache": 4, "prot": 3, "qos": 4, "user": 2}
    single = {"addr": ports.saxi_addrwidth, "cache": 4, "prot": 3}
    for prefix, address, width, last in (
        *((master, burst, ports.maxi_datawidth, {"last": 1}) for master in ports.masters),
        ("saxi", single, ports.saxi_datawidth, {}),
    ):
        channels = {
            "aw": address,
            "w": {"data": width, "strb": width // 8, **last},
            "b": {"resp": 2},
            "ar": address,
            "r": {"data": width, "resp": 2, **last},
        }
        for channel, payload in channels.items():
            sends = (channel in ("aw", "w", "ar")) == (prefix != "saxi")
            yield from (
                Pin(f"{prefix}_{channel}{name}", sends, bits) for name, bits in (payload | {"valid": 1}).items()
            )
            yield Pin(f"{prefix}_{channel}ready", not sends, 1)
