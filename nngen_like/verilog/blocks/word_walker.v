// Steps through the words of a command's runs. A step's address comes with the next `advance`.
module DESIGN_word_walker #(
  parameter ADDRESS_BITS = 9,
  parameter BEATS_BITS = 4  // at most ADDRESS_BITS
) (
  input  wire                    clk,
  input  wire                    clear,
  input  wire                    advance,
  input  wire                    step,
  input  wire [ADDRESS_BITS-1:0] base,
  input  wire [ADDRESS_BITS-1:0] run_offset,
  input  wire [BEATS_BITS-1:0]   run_beats,  // less one
  input  wire                    run_is_last,
  output wire                    next_run,
  output wire                    is_last,
  output reg  [ADDRESS_BITS-1:0] address
);
  reg [ADDRESS_BITS-1:0] beat;
  wire run_ends = beat[BEATS_BITS-1:0] == run_beats;

  assign next_run = step && run_ends;
  assign is_last = run_ends && run_is_last;

  always @(posedge clk) begin
    if (advance) address <= base + run_offset + beat;
    if (step) beat <= run_ends ? {ADDRESS_BITS{1'b0}} : beat + 1'b1;
    if (clear) beat <= 0;
  end
endmodule
