// AXI write data and responses. Data does not wait for its address to be taken, since a memory may want it first.
// While `clear` is high, announced bursts are completed with beats that write nothing.
module DESIGN_write_channel #(
  parameter BUS_BITS = 64,
  parameter WORD_BITS = 64,  // a word of results may fill several bus words
  parameter PART_BITS = 1,
  parameter OPEN_BITS = 4    // up to 2**OPEN_BITS bursts await their answers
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
  input  wire [PART_BITS-1:0]  last_part,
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
  reg [PART_BITS-1:0] part;
  reg writes;
  wire [7:0] burst_length;
  wire [OPEN_BITS:0] unsent, unanswered;
  wire burst_waits, awaiting_answer, answer_ends_command;
  wire [WORD_BITS-1:0] shifted = WORD_BITS > BUS_BITS ? word >> {part, {$clog2(BUS_BITS){1'b0}}} : word;
  wire unused = &{unsent, unanswered[OPEN_BITS-1:0], shifted};

  wire send = (!wvalid || wready) && burst_waits && (word_valid || clear);
  wire last = beat == burst_length;

  assign allowed = !unanswered[OPEN_BITS];
  assign idle = !awaiting_answer;
  assign command_answered = bvalid && answer_ends_command;
  assign word_taken = send && part == last_part;
  assign wstrb = {BUS_BITS/8{writes}};

  DESIGN_fifo #(8, OPEN_BITS) lengths (
    .clk(clk), .clear(reset), .push(announced), .data(length),
    .pop(send && last), .head(burst_length), .valid(burst_waits), .level(unsent)
  );
  DESIGN_fifo #(1, OPEN_BITS) answers (
    .clk(clk), .clear(reset), .push(announced), .data(ends_command),
    .pop(bvalid), .head(answer_ends_command), .valid(awaiting_answer), .level(unanswered)
  );

  always @(posedge clk) begin
    if (wready) wvalid <= 0;
    if (send) begin
      wvalid <= 1;
      wdata <= shifted[BUS_BITS-1:0];
      wlast <= last;
      writes <= !clear;
      beat <= last ? 8'd0 : beat + 1'b1;
      part <= part == last_part ? 0 : part + 1'b1;
    end
    if (clear) part <= 0;
    if (reset) {wvalid, beat} <= 0;
  end
endmodule
