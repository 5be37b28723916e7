// Takes a ragged batch's lengths as they are loaded, and gives each sequence's start and length, then the batch's.
// A length over its limit fails the run, and `ready` then never rises, so no guarded command begins.
module DESIGN_length_checker #(
  parameter SEQUENCES = 8,
  parameter LONGEST = 64,
  parameter TOKENS = 512,
  parameter WIDTH = 33,  // more than TOKEN_BITS. A negative length is a huge one
  parameter INDEX_BITS = $clog2(SEQUENCES + 1),
  parameter TOKEN_BITS = $clog2(TOKENS + 1)
) (
  input  wire                  clk,
  input  wire                  clear,
  input  wire                  valid,
  input  wire [WIDTH-1:0]      given,
  output reg                   write,
  output reg  [INDEX_BITS-1:0] index,
  output reg  [TOKEN_BITS-1:0] start,
  output reg  [TOKEN_BITS-1:0] length,
  output reg                   ready,
  output reg                   failed
);
  localparam integer BATCH = SEQUENCES, MOST = LONGEST, ROOM = TOKENS;

  reg [INDEX_BITS-1:0] count;
  reg [TOKEN_BITS-1:0] total;
  reg totalled;

  wire [TOKEN_BITS:0] stop = {1'b0, total} + {1'b0, given[TOKEN_BITS-1:0]};
  wire too_long = given[WIDTH-1:TOKEN_BITS] != 0 || given[TOKEN_BITS:0] > MOST[TOKEN_BITS:0] || stop > ROOM[TOKEN_BITS:0];
  wire all_taken = count == BATCH[INDEX_BITS-1:0];

  always @(posedge clk) begin
    write <= valid || (all_taken && !totalled);
    index <= count;
    start <= all_taken ? 0 : total;
    length <= all_taken ? total : given[TOKEN_BITS-1:0];
    totalled <= all_taken;
    ready <= totalled && !failed;
    if (valid) begin
      count <= count + 1'b1;
      total <= stop[TOKEN_BITS-1:0];
      if (too_long) failed <= 1;
    end
    if (clear) {count, total, totalled, write, ready, failed} <= 0;
  end
endmodule
