// The AXI masters and the register slave.

// Bursts are offered as AXI demands, and stay within 4 KiB. None begins during an abort.
module addresses #(parameter BUS_BYTES = 4, parameter PAGE_BITS = 8, parameter BITS = 14) (
  input clk, reset, clear, start, run_is_last, allowed, ready,
  input [BITS-1:0] base, run_offset,
  input [9:0] run_beats,
  output announced, valid, idle, ends_command,
  output [7:0] length
);
  wire [BITS-1:0] address;
  wire [BITS+8:0] first = address * BUS_BYTES, last = (address + length) * BUS_BYTES;
  reg was_clear;

  starts_in_reset begins (clk, reset);
  DESIGN_bursts #(BITS, 10, PAGE_BITS) bursts (
    .clk(clk), .reset(reset), .clear(clear), .start(start), .base(base), .run_offset(run_offset),
    .run_beats(run_beats), .run_is_last(run_is_last), .allowed(allowed), .announced(announced), .valid(valid),
    .ready(ready), .address(address), .length(length), .ends_command(ends_command), .idle(idle)
  );
  held #(BITS + 8) offer (clk, reset, valid, ready, {address, length});

  always @(posedge clk) was_clear <= clear;
  always @* if (!reset) begin
    if (valid) assert(first >> 12 == last >> 12 && !idle);
    if (was_clear) assert(!announced && idle == !valid);
  end
endmodule

// At most 16 reads are open, and the master is idle only with none. An abort takes every word at once, so it drains.
module read_master (
  input clk, reset, clear, start, run_is_last, arready, rvalid, rlast, rdata, takes,
  input [3:0] base, run_offset,
  input [9:0] run_beats
);
  wire announced, allowed, arvalid, rready, word, word_valid, none_offered, none_open;
  wire word_taken = takes && word_valid;
  reg [5:0] open;
  reg was_clear, has_cleared = 0;

  addresses #(4, 2, 4) asking (
    .clk(clk), .reset(reset), .clear(clear), .start(start), .run_is_last(run_is_last), .allowed(allowed),
    .ready(arready), .base(base), .run_offset(run_offset), .run_beats(run_beats), .announced(announced),
    .valid(arvalid), .idle(none_offered)
  );
  DESIGN_read_channel #(1) channel (
    .clk(clk), .reset(reset), .clear(clear), .announced(announced), .allowed(allowed), .idle(none_open),
    .rdata(rdata), .rlast(rlast), .rvalid(rvalid), .rready(rready), .word(word), .word_valid(word_valid),
    .word_taken(word_taken)
  );
  in_order #(1, 3) words (clk, clear || !has_cleared, rvalid && rready, word_taken, rdata, word, );

  always @(posedge clk) begin
    open <= reset ? 0 : open + (arvalid && arready) - (rvalid && rready && rlast);
    was_clear <= clear;
    if (clear) has_cleared <= 1;
  end

  always @* if (!reset) begin
    assume(!rvalid || open != 0);
    assert(open <= 16);
    if (none_offered && none_open) assert(open == 0 && !arvalid);
    if (was_clear) assert(rready && (none_offered && none_open) == (open == 0 && !arvalid));
  end
endmodule

// Each burst gets its beats, of which only the last has wlast. An abort offers every beat that is owed, with no strobe.
module write_master #(parameter OPEN_BITS = 1) (
  input clk, reset, clear, start, run_is_last, awready, wready, bvalid, word, word_valid,
  input [3:0] base, run_offset,
  input [9:0] run_beats
);
  wire announced, allowed, ends_command, awvalid, wvalid, wlast, none_offered, none_open;
  wire [7:0] awlen, wdata;
  wire [4:0] unsent;
  wire wstrb;
  reg [4:0] addressed, filled;  // bursts that memory has not answered
  reg [1:0] beat;
  reg was_clear, was_free, was_owing;
  wire ends = wvalid && wready && wlast;

  addresses #(4, 2, 4) asking (
    .clk(clk), .reset(reset), .clear(clear), .start(start), .run_is_last(run_is_last), .allowed(allowed),
    .ready(awready), .base(base), .run_offset(run_offset), .run_beats(run_beats), .announced(announced),
    .valid(awvalid), .idle(none_offered), .length(awlen), .ends_command(ends_command)
  );
  DESIGN_write_channel #(8, 8, 1, OPEN_BITS) channel (
    .clk(clk), .reset(reset), .clear(clear), .announced(announced), .length(awlen), .ends_command(ends_command),
    .allowed(allowed), .idle(none_open), .word({7'd0, word}), .last_part(1'b0), .word_valid(word_valid),
    .wdata(wdata), .wstrb(wstrb), .wlast(wlast), .wvalid(wvalid), .wready(wready), .bvalid(bvalid)
  );
  held #(10) beats (clk, reset, wvalid, wready, {wdata, wstrb, wlast});
  in_order #(2, 5) lengths (clk, reset, announced, ends, awlen[1:0], beat, unsent);

  always @(posedge clk) begin
    addressed <= reset ? 0 : addressed + (awvalid && awready) - bvalid;
    filled <= reset ? 0 : filled + ends - bvalid;
    beat <= reset || ends ? 0 : beat + (wvalid && wready);
    {was_clear, was_free, was_owing} <= {clear && !reset, !wvalid || wready, unsent != ends};
  end

  always @* if (!reset) begin
    assume(!bvalid || (addressed != 0 && filled != 0));
    assert(addressed <= 1 << OPEN_BITS && (!wvalid || unsent != 0));
    if (none_offered && none_open) assert(addressed == 0 && !awvalid && !wvalid);
    if (was_clear && was_free && was_owing) assert(wvalid && !wstrb);
    if (was_clear && addressed == 0 && !awvalid) assert(none_offered && none_open);
  end
endmodule

// Every request gets one answer, within two cycles. A write reaches the register that it named, once.
module register_slave (
  input clk, reset, awvalid, wvalid, bready, arvalid, rready,
  input [1:0] awaddr, araddr
);
  wire awready, wready, bvalid, arready, rvalid, write_bytes;
  wire [1:0] write_index, read_index, unwritten, unanswered, unread;
  wire [7:0] rdata;
  reg was_reading;

  starts_in_reset begins (clk, reset);
  DESIGN_lite_slave #(2, 8) slave (
    .clk(clk), .reset(reset), .awaddr(awaddr), .awvalid(awvalid), .awready(awready), .wstrb(1'b1), .wvalid(wvalid),
    .wready(wready), .bvalid(bvalid), .bready(bready), .araddr(araddr), .arvalid(arvalid), .arready(arready),
    .rdata(rdata), .rvalid(rvalid), .rready(rready), .write_bytes(write_bytes), .write_index(write_index),
    .read_index(read_index), .read_value({6'd0, read_index})
  );
  held #(1) answer (clk, reset, bvalid, bready, 1'b0);
  held #(8) data (clk, reset, rvalid, rready, rdata);
  in_order #(2, 2) writes (clk, reset, awvalid && awready, write_bytes, awaddr, write_index, unwritten);
  in_order #(1, 2) answers (clk, reset, wvalid && wready, bvalid && bready, 1'b0, 1'b0, unanswered);
  in_order #(2, 2) reads (clk, reset, arvalid && arready, rvalid && rready, araddr, rdata[1:0], unread);

  always @(posedge clk) was_reading <= arvalid && arready;
  always @* if (!reset) begin
    assert(wready == (unwritten != 0) && bvalid == (unanswered != 0) && rvalid == (unread != 0 && !was_reading));
    assert(awready == (unwritten == 0 && unanswered == 0) && arready == (unread == 0));
  end
endmodule

// Busy falls only when the bus is idle. From an abort until then, the engine is clear, and an idle bus ends it.
module abort (input clk, reset, start_written, reset_written, hold, programs_done, bus_idle);
  wire clear, busy;
  reg was_busy, was_idle, was_aborted, is_aborted;

  starts_in_reset begins (clk, reset);
  DESIGN_run_control control (
    .clk(clk), .reset(reset), .start_written(start_written), .reset_written(reset_written), .hold(hold),
    .programs_done(programs_done), .bus_idle(bus_idle), .clear(clear), .busy(busy)
  );

  always @(posedge clk) begin
    {was_busy, was_idle, was_aborted} <= {busy && !reset, bus_idle, is_aborted};
    is_aborted <= !reset && busy && (reset_written || is_aborted);
  end

  always @* if (!reset) begin
    if (was_busy && !busy) assert(was_idle);
    if (!busy || is_aborted) assert(clear);
    if (was_busy && was_aborted && was_idle) assert(!busy);
  end
endmodule
