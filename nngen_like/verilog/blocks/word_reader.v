// Paces the steps of a command that reads on-chip RAM. The address register and the RAM move only on `advance`, so the
// RAM's own output holds a word until the loader takes it.
module DESIGN_word_reader (
  input  wire clk,
  input  wire clear,
  input  wire start,
  output wire finish,
  output wire advance,
  output wire step,
  input  wire is_last,
  output reg  word_valid,
  input  wire word_taken
);
  reg active, addressed;

  assign advance = !word_valid || word_taken;
  assign step = active && advance;
  assign finish = step && is_last;

  always @(posedge clk) begin
    if (advance) {word_valid, addressed} <= {addressed, active};
    if (start) active <= 1;
    if (finish) active <= 0;
    if (clear) {active, addressed, word_valid} <= 0;
  end
endmodule
