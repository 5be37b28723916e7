// Lane i of `out` is lane (i + amount) mod LANES of `in`. LANES is a power of two.
module DESIGN_rotate #(
  parameter LANES = 4,
  parameter WIDTH = 8,
  parameter AMOUNT_BITS = 2
) (
  input  wire [LANES*WIDTH-1:0] in,
  input  wire [AMOUNT_BITS-1:0] amount,
  output reg  [LANES*WIDTH-1:0] out
);
  integer i;

  always @* begin
    out = in;
    for (i = 0; i < AMOUNT_BITS; i = i + 1)
      if (amount[i]) out = (out >> (WIDTH << i)) | (out << (LANES * WIDTH - (WIDTH << i)));
  end
endmodule
