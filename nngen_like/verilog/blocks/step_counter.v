// Counts once for every divider + 1 cycles that are spent in the target step.
module DESIGN_step_counter #(
  parameter WIDTH = 32
) (
  input  wire             clk,
  input  wire             zero,
  input  wire             in_target,
  input  wire [WIDTH-1:0] divider,
  output reg  [WIDTH-1:0] count
);
  reg [WIDTH-1:0] cycles;

  always @(posedge clk)
    if (zero) {count, cycles} <= 0;
    else if (in_target && cycles == divider) {count, cycles} <= {count + 1'b1, {WIDTH{1'b0}}};
    else if (in_target) cycles <= cycles + 1'b1;
endmodule
