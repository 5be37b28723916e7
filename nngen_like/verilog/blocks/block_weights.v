// From 4-bit codes to weights: (code - zero point) * scale. Shifts and adds keep these short products out of DSPs.
module DESIGN_block_weights #(
  parameter LANES = 8,
  parameter WIDTH = 8  // of a weight
) (
  input  wire [LANES*4-1:0]     codes,
  input  wire [3:0]             zero_point,
  input  wire [WIDTH-1:0]       scale,
  output wire [LANES*WIDTH-1:0] weights
);
  wire [WIDTH-1:0] thrice = scale + (scale << 1);

  function [WIDTH-1:0] times(input [1:0] digit, input [WIDTH-1:0] one, input [WIDTH-1:0] three);
    times = digit == 3 ? three : digit == 2 ? one << 1 : digit == 1 ? one : 0;
  endfunction

  wire [WIDTH-1:0] at_zero = times(zero_point[1:0], scale, thrice) + (times(zero_point[3:2], scale, thrice) << 2);

  genvar i;
  generate
    for (i = 0; i < LANES; i = i + 1) begin : lane
      wire [3:0] code = codes[4*i +: 4];
      assign weights[i*WIDTH +: WIDTH] = times(code[1:0], scale, thrice) + (times(code[3:2], scale, thrice) << 2) - at_zero;
    end
  endgenerate
endmodule
