// Delays a signal by CYCLES, which is at least 1. With `clear` tied low it maps to shift-register cells.
module DESIGN_delay #(
  parameter WIDTH = 1,
  parameter CYCLES = 1
) (
  input  wire             clk,
  input  wire             clear,
  input  wire [WIDTH-1:0] now,
  output wire [WIDTH-1:0] later
);
  reg  [CYCLES*WIDTH-1:0]     stages;
  wire [(CYCLES+1)*WIDTH-1:0] line = {stages, now};

  assign later = line[CYCLES*WIDTH +: WIDTH];

  always @(posedge clk) stages <= clear ? 0 : line[CYCLES*WIDTH-1:0];
endmodule
