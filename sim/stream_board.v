// Sends beats to a stream design from a script, and checks or prints those that come back. The script is +script=FILE,
// or else testbench.script. Its first line is "streams SENT RECEIVED STALL SEED PATIENCE", in hexadecimal. Each beat to
// send has a line "LAST DATA". With CHECKED defined, each beat to expect then has a line "LAST MASK DATA".
// It prints "beat CYCLE LAST DATA" for each that it does not check, and "dropped" for each frame that the design drops.
module BENCH_board (input wire clk);
  reg [3:0] power_on = 0;
  wire reset = !power_on[3];
  reg [`INPUT_BITS-1:0] s_data = 0, data_read;
  wire [`OUTPUT_BITS-1:0] m_data;
  reg [`OUTPUT_BITS-1:0] held_data = 0, mask, expected;
  reg s_valid = 0, s_last = 0, m_ready = 0, is_held = 0, held_last = 0, last_read;
  wire s_ready, m_valid, m_last, dropped;

  `DESIGN core (
    .`CLOCK_PORT(clk), .`RESET_PORT(reset == `RESET_LEVEL), .frame_dropped(dropped),
    .s_axis_tdata(s_data), .s_axis_tvalid(s_valid), .s_axis_tready(s_ready), .s_axis_tlast(s_last),
    .m_axis_tdata(m_data), .m_axis_tvalid(m_valid), .m_axis_tready(m_ready), .m_axis_tlast(m_last)
  );

  reg [63:0] unsent, awaited, patience, cycle = 0, idle = 0;
  reg [31:0] stall_percent, noise;
  reg [8*256-1:0] name;
  integer script, found;

  initial begin
    if (!$value$plusargs("script=%s", name)) name = "testbench.script";
    script = $fopen(name, "r");
    if (script == 0) fail("the script cannot be read");
    found = $fscanf(script, "streams %h %h %h %h %h", unsent, awaited, stall_percent, noise, patience);
    if ($value$plusargs("waveform=%s", name)) begin
      $dumpfile(name);
      $dumpvars;
    end
  end

  task fail(input [8*48-1:0] why);
    begin
      $display("FAIL: %0s", why);
      $finish;
    end
  endtask

  always @(posedge clk) begin
    if (reset) power_on <= power_on + 1'b1;
    else begin
      noise = noise * 1664525 + 1013904223;
      cycle = cycle + 1;
      idle = m_valid && m_ready ? 0 : idle + 1;
      if (^{s_ready, m_valid, dropped} === 1'bx) fail("a handshake signal is unknown");
      if (is_held && (!m_valid || m_data !== held_data || m_last !== held_last)) fail("m_axis changed before its handshake");
      {is_held, held_data, held_last} <= {m_valid && !m_ready, m_data, m_last};
      if (dropped) $display("dropped");
      if (m_valid && m_ready) begin
        if (awaited == 0) fail("a beat too many");
        awaited = awaited - 1;
`ifdef CHECKED
        found = $fscanf(script, "%h %h %h", last_read, mask, expected);
        if (m_last !== last_read || (m_data & mask) !== expected) fail("a result differs");
`else
        $display("beat %0d %0d %h", cycle, m_last, m_data);
`endif
      end
      if (!s_valid || s_ready) begin
        s_valid <= 0;
        if (unsent != 0 && {16'd0, noise[31:16]} % 100 >= stall_percent) begin
          found = $fscanf(script, "%h %h", last_read, data_read);
          {s_valid, s_last, s_data} <= {1'b1, last_read, data_read};
          unsent = unsent - 1;
        end
      end
      m_ready <= {16'd0, noise[23:8]} % 100 >= stall_percent;
      if (idle > patience) fail("no result comes");
      if (awaited == 0 && unsent == 0 && !s_valid && idle > 4) begin
        $display("PASS");
        $finish;
      end
    end
  end
endmodule

`ifndef VERILATOR
module BENCH_testbench;
  reg clk = 0;
  always #5 clk = !clk;
  BENCH_board board (clk);
endmodule
`endif
