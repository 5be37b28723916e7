"""The top level of a board: a stream design with a clock, a reset and a UART."""

from __future__ import annotations

import math

from nngen_like.hardware.accelerator import Accelerator
from nngen_like.hardware.boards.wiring import Wiring
from nngen_like.hardware.serial_protocol import BAUD, PATIENCE_SECONDS

from .hdl.circuit import Library

_TOP = """\
// The board's top level for {top}, at {mhz:g} MHz and {baud:,} baud.
module {top}_board (
  input  wire oscillator,
  input  wire rx,
  output wire tx{more_ports}
);
  wire clk, locked, core_reset, s_tvalid, s_tlast, s_tready, m_tvalid, m_tlast, m_tready;
  wire [{input_top}:0] s_tdata;
  wire [{output_top}:0] m_tdata;

  {clock}

  // Block RAMs need some microseconds after configuration.
  reg [10:0] awake = 0;
  reg is_locked = 0;
  always @(posedge clk) {{is_locked, awake}} <= {{locked, is_locked ? awake + {{10'd0, !awake[10]}} : 11'd0}};

  {top}_board_serial_bridge #(
    .INPUT_BEAT({input_beat}), .INPUT_BYTES({input_bytes}), .OUTPUT_BEAT({output_beat}),
    .BIT_CYCLES({bit_cycles}), .PATIENCE_BITS({patience_bits}), .HASH(32'h{hash:08x})
  ) bridge (
    .clk(clk), .reset(!awake[10]), .rx(rx), .tx(tx), .core_reset(core_reset),
    .s_tdata(s_tdata), .s_tvalid(s_tvalid), .s_tlast(s_tlast), .s_tready(s_tready),
    .m_tdata(m_tdata), .m_tvalid(m_tvalid), .m_tlast(m_tlast), .m_tready(m_tready)
  );

  {top} core (
    .{clock_name}(clk), .{reset_name}({reset}), .frame_dropped(),
    .s_axis_tdata(s_tdata), .s_axis_tvalid(s_tvalid), .s_axis_tlast(s_tlast), .s_axis_tready(s_tready),
    .m_axis_tdata(m_tdata), .m_axis_tvalid(m_tvalid), .m_axis_tlast(m_tlast), .m_axis_tready(m_tready)
  );
endmodule

"""


def pins_of(wiring: Wiring) -> dict[str, str]:
    """By the top level's ports."""
    held = {f"high{number}": pin for number, pin in enumerate(wiring.held_high)}
    return {"oscillator": wiring.oscillator, "rx": wiring.rx, "tx": wiring.tx} | held


def board_top(accelerator: Accelerator, wiring: Wiring, mhz: float) -> str:
    """At another clock than the oscillator's, it needs a module <top>_pll, with the ports that ecppll gives one."""
    top, ports, streams = accelerator.top, accelerator.ports, accelerator.streams
    assert streams is not None
    held = list(pins_of(wiring))[3:]
    pll = f"{top}_pll pll (.clkin(oscillator), .clkout0(clk), .locked(locked));"
    clock = "assign {clk, locked} = {oscillator, 1'b1};" if mhz == wiring.oscillator_mhz else pll
    text = _TOP.format(
        **{"top": top, "mhz": mhz, "baud": BAUD, "hash": accelerator.design_hash},
        more_ports="".join(f",\n  output wire {name}" for name in held),
        clock="\n  ".join([clock, *(f"assign {name} = 1;" for name in held)]),
        **{"input_top": 8 * streams.input_beat - 1, "output_top": 8 * streams.output_beat - 1},
        **{"input_beat": streams.input_beat, "output_beat": streams.output_beat},
        input_bytes=sum(map(accelerator.bytes_of, accelerator.inputs)),
        bit_cycles=round(mhz * 1e6 / BAUD),
        patience_bits=math.ceil(math.log2(PATIENCE_SECONDS * mhz * 1e6)),
        **{"clock_name": ports.clock_name, "reset_name": ports.reset_name},
        reset="core_reset" if ports.reset_polarity == "high" else "!core_reset",
    )
    return text + Library(f"{top}_board").block("serial_bridge").get_code()
