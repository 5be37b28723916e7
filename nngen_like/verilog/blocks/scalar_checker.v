// Takes scalars as they are loaded, and passes each on as a count and an offset. Both are the number itself, but the
// first SEQUENCES are a ragged batch's lengths: their offsets are the tokens before them, and their sum follows them.
// A number above `most` fails the run, and is passed on as 0, so that no address strays before the run has stopped.
// `ready` rises after the lengths, unless a number has failed.
module DESIGN_scalar_checker #(
  parameter SEQUENCES = 8,
  parameter TOKENS = 512,
  parameter INDEX_BITS = 4,
  parameter BITS = 10,
  parameter WIDTH = 33  // more than BITS. A negative number is a huge one
) (
  input  wire                  clk,
  input  wire                  clear,
  input  wire                  valid,
  input  wire [INDEX_BITS-1:0] address,
  input  wire [WIDTH-1:0]      given,
  input  wire [BITS-1:0]       most,
  output reg                   write,
  output reg  [INDEX_BITS-1:0] index,
  output reg  [BITS-1:0]       count,
  output reg  [BITS-1:0]       offset,
  output wire                  changing,
  output reg                   ready,
  output reg                   failed
);
  localparam integer BATCH = SEQUENCES, ROOM = TOKENS;
  localparam [INDEX_BITS-1:0] TOTAL = BATCH[INDEX_BITS-1:0];

  reg [BITS-1:0] total;
  reg total_is_due, totalled;

  wire [INDEX_BITS:0] next_address = {1'b0, address} + 1'b1;
  wire is_length = next_address <= {1'b0, TOTAL};
  wire [BITS:0] stop = {1'b0, total} + {1'b0, given[BITS-1:0]};
  wire too_large = given[WIDTH-1:BITS] != 0 || given[BITS-1:0] > most;
  wire [BITS-1:0] number = too_large ? 0 : given[BITS-1:0];
  assign changing = valid || write;

  always @(posedge clk) begin
    total_is_due <= valid && next_address == {1'b0, TOTAL};
    write <= valid || total_is_due;
    index <= total_is_due ? TOTAL : address;
    count <= total_is_due ? total : number;
    offset <= is_length ? total : number;
    if (total_is_due) totalled <= 1;
    ready <= totalled && !failed;
    if (valid && is_length) total <= stop[BITS-1:0];
    if (valid && (too_large || (is_length && stop > ROOM[BITS:0]))) failed <= 1;
    if (clear) {total, total_is_due, totalled, write, ready, failed} <= 0;
  end
endmodule
