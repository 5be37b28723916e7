// Nested loops, level 0 innermost, that move STREAMS addresses. Counts are stored less one.
// A step advances the lowest level that is not at its end, and adds that level's jump to each address.
module DESIGN_nest #(
  parameter LEVELS = 2,
  parameter COUNT_BITS = 8,
  parameter STREAMS = 1,
  parameter ADDRESS_BITS = 16
) (
  input  wire                                   clk,
  input  wire                                   restart,
  input  wire                                   step,
  input  wire [LEVELS*COUNT_BITS-1:0]           counts,
  input  wire [STREAMS*ADDRESS_BITS-1:0]        firsts,
  input  wire [STREAMS*LEVELS*ADDRESS_BITS-1:0] jumps,
  output reg  [STREAMS*ADDRESS_BITS-1:0]        addresses,
  output reg  [LEVELS-1:0]                      at_end
);
  genvar l, s;
  generate
    for (l = 0; l < LEVELS; l = l + 1) begin : level
      localparam [LEVELS-1:0] NOT_INNER = {LEVELS{1'b1}} << l;
      wire [COUNT_BITS-1:0] count = counts[l*COUNT_BITS +: COUNT_BITS];
      wire moves = step && &(at_end | NOT_INNER);
      reg [COUNT_BITS-1:0] remaining;

      always @(posedge clk)
        if (restart || (moves && at_end[l])) begin
          remaining <= count;
          at_end[l] <= count == 0;
        end else if (moves) begin
          remaining <= remaining - 1'b1;
          at_end[l] <= remaining == 1;
        end
    end

    for (s = 0; s < STREAMS; s = s + 1) begin : stream
      reg [ADDRESS_BITS-1:0] jump;
      integer i;

      always @* begin
        jump = jumps[(s*LEVELS + LEVELS-1)*ADDRESS_BITS +: ADDRESS_BITS];
        for (i = LEVELS - 1; i >= 0; i = i - 1)
          if (!at_end[i]) jump = jumps[(s*LEVELS + i)*ADDRESS_BITS +: ADDRESS_BITS];
      end

      always @(posedge clk)
        if (restart) addresses[s*ADDRESS_BITS +: ADDRESS_BITS] <= firsts[s*ADDRESS_BITS +: ADDRESS_BITS];
        else if (step) addresses[s*ADDRESS_BITS +: ADDRESS_BITS] <= addresses[s*ADDRESS_BITS +: ADDRESS_BITS] + jump;
    end
  endgenerate
endmodule
