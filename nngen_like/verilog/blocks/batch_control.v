// Starts a run whenever samples wait and their results have room. The engine is held clear between runs, for long
// enough that each starts from the same state.
module DESIGN_batch_control (
  input  wire clk,
  input  wire reset,
  input  wire may_start,
  input  wire writes_done,
  output wire started,
  output reg  ended,  // the last write has landed
  output reg  clear
);
  reg [3:0] cleared;
  initial clear = 1;

  assign started = clear && cleared[3] && may_start;

  always @(posedge clk) begin
    cleared <= clear ? {cleared[2:0], 1'b1} : 4'd0;
    ended <= !clear && writes_done && !ended;
    if (started) clear <= 0;
    if (ended) clear <= 1;
    if (reset) {clear, cleared, ended} <= 6'b100000;
  end
endmodule
