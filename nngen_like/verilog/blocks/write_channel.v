// AXI write data and responses. Data does not wait for its address to be taken, since a memory may want it first.
// While `clear` is high, announced bursts are completed with beats that write nothing.
module DESIGN_write_channel #(
  parameter BUS_BITS = 64,
  parameter WORD_BITS = 64  // twice the bus where an element is wider than it
) (
  input  wire                  clk,
  input  wire                  reset,
  input  wire                  clear,
  input  wire                  announced,
  input  wire [7:0]            length,
  input  wire                  ends_command,
  output wire                  allowed,
  output wire                  idle,
  output wire                  command_answered,
  input  wire [WORD_BITS-1:0]  word,
  input  wire                  word_is_wide,
  input  wire                  word_valid,
  output wire                  word_taken,
  output reg  [BUS_BITS-1:0]   wdata,
  output wire [BUS_BITS/8-1:0] wstrb,
  output reg                   wlast,
  output reg                   wvalid,
  input  wire                  wready,
  input  wire                  bvalid
);
  reg [7:0] beat;
  reg upper_half, writes;
  wire [7:0] burst_length;
  wire [4:0] unsent, unanswered;
  wire burst_waits, awaiting_answer, answer_ends_command;
  wire unused = &{unsent, unanswered[3:0]};

  wire send = (!wvalid || wready) && burst_waits && (word_valid || clear);
  wire last = beat == burst_length;

  assign allowed = !unanswered[4];
  assign idle = !awaiting_answer;
  assign command_answered = bvalid && answer_ends_command;
  assign word_taken = send && (!word_is_wide || upper_half);
  assign wstrb = {BUS_BITS/8{writes}};

  DESIGN_fifo #(8, 4) lengths (
    .clk(clk), .clear(reset), .push(announced), .data(length),
    .pop(send && last), .head(burst_length), .valid(burst_waits), .level(unsent)
  );
  DESIGN_fifo #(1, 4) answers (
    .clk(clk), .clear(reset), .push(announced), .data(ends_command),
    .pop(bvalid), .head(answer_ends_command), .valid(awaiting_answer), .level(unanswered)
  );

  always @(posedge clk) begin
    if (wready) wvalid <= 0;
    if (send) begin
      wvalid <= 1;
      wdata <= upper_half ? word[WORD_BITS-1 -: BUS_BITS] : word[BUS_BITS-1:0];
      wlast <= last;
      writes <= !clear;
      beat <= last ? 8'd0 : beat + 1'b1;
      upper_half <= word_is_wide && !upper_half;
    end
    if (clear) upper_half <= 0;
    if (reset) {wvalid, beat} <= 0;
  end
endmodule
