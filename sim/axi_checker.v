// AXI's rule for every channel: once valid is high, it and the payload hold until ready.
module BENCH_hold_checker #(
  parameter NAME = "",
  parameter WIDTH = 1
) (
  input wire             clk,
  input wire             reset,
  input wire             valid,
  input wire             ready,
  input wire [WIDTH-1:0] payload
);
  reg waiting;
  reg [WIDTH-1:0] offered;

  always @(posedge clk) begin
    waiting <= !reset && valid && !ready;
    offered <= payload;
    if (!reset && waiting && (!valid || payload !== offered)) begin
      $display("FAIL: %0s changed before its handshake", NAME);
      $finish;
    end
    if (!reset && (valid === 1'bx || (valid && ^payload === 1'bx))) begin
      $display("FAIL: %0s is undefined", NAME);
      $finish;
    end
  end
endmodule

// The rules for an address channel, and that bursts stay inside the memory.
module BENCH_burst_checker #(
  parameter NAME = "",
  parameter BEAT = 8,
  parameter BYTES = 4096
) (
  input wire        clk,
  input wire        reset,
  input wire        valid,
  input wire        ready,
  input wire [63:0] base,
  input wire [63:0] address,
  input wire [7:0]  length,
  input wire [2:0]  size,
  input wire [1:0]  burst
);
  wire [63:0] bytes = (length + 64'd1) * BEAT;

  BENCH_hold_checker #(NAME, 77) hold (clk, reset, valid, ready, {address, length, size, burst});

  task fail(input [8*40-1:0] reason);
    begin
      $display("FAIL: the %0s burst at 0x%0h %0s", NAME, address, reason);
      $finish;
    end
  endtask

  always @(posedge clk)
    if (!reset && valid) begin
      if (burst != 1 || (1 << size) != BEAT) fail("is not full-width INCR");
      else if (address % BEAT != 0) fail("is not aligned to the bus");
      else if (address % 4096 + bytes > 4096) fail("crosses a 4 KiB boundary");
      else if (address < base || address + bytes > base + BYTES) fail("is outside the address space");
    end
endmodule
