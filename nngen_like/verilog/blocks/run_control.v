// Starts, ends and aborts runs. The engine is held clear between runs, so each starts from the same state.
// An abort clears the engine at once, and busy falls when the open bus transfers have ended.
module DESIGN_run_control (
  input  wire clk,
  input  wire reset,
  input  wire start_written,  // ignored while busy
  input  wire reset_written,
  input  wire programs_done,
  input  wire bus_idle,
  output reg  clear,
  output reg  busy,
  output reg  aborting,
  output wire ended
);
  assign ended = busy && bus_idle && (clear || programs_done);

  always @(posedge clk) begin
    if (start_written && !busy) {clear, busy} <= 2'b01;
    if (ended) {clear, busy} <= 2'b10;
    if (!busy) aborting <= 0;
    if (reset_written) {clear, aborting} <= 2'b11;
    if (reset) {clear, busy, aborting} <= 3'b100;
  end
endmodule
