// Starts, ends and aborts runs. The engine is held clear between runs, so each starts from the same state.
// An abort clears the engine at once, and busy falls when the open bus transfers have ended.
module DESIGN_run_control (
  input  wire clk,
  input  wire reset,
  input  wire start_written,  // ignored while busy
  input  wire reset_written,
  input  wire hold,           // a started run must wait
  input  wire programs_done,
  input  wire bus_idle,
  output reg  clear,
  output reg  busy,
  output reg  aborting,
  output wire ended
);
  initial clear = 1;  // else an engine whose registers power on as 0 would run until the first reset

  assign ended = busy && bus_idle && (aborting || (!clear && programs_done));

  always @(posedge clk) begin
    if (start_written) busy <= 1;
    if (busy && !hold && !aborting) clear <= 0;
    if (ended) {clear, busy} <= 2'b10;
    if (!busy) aborting <= 0;
    if (reset_written) {clear, aborting} <= 2'b11;
    if (reset) {clear, busy, aborting} <= 3'b100;
  end
endmodule
