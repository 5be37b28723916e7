// Cuts bus words into shorter ones, which lie in the low eighths of `word`. Each row starts with a new bus word.
// With no eighths to spare, words pass as they are.
module DESIGN_gearbox #(
  parameter BUS_BITS = 64
) (
  input  wire                clk,
  input  wire                clear,
  input  wire [1:0]          spare_eighths,
  input  wire                row_ends,
  input  wire [BUS_BITS-1:0] bus_word,
  input  wire                bus_valid,
  output wire                bus_taken,
  output wire [BUS_BITS-1:0] word,
  output wire                valid,
  input  wire                taken
);
  localparam EIGHTH = BUS_BITS / 8;

  reg [7*EIGHTH-1:0] held;  // the top of the last bus word
  reg [2:0] left;           // its eighths that are still to come

  // Each word leaves its spare eighths behind, until they make a word by themselves.
  wire [3:0] next_left = {1'b0, left} + {2'b0, spare_eighths};
  wire has_enough = next_left[3];
  wire [15*EIGHTH-1:0] both = {bus_word, held};
  wire [11*EIGHTH-1:0] by_halves = left[2] ? both[0 +: 11*EIGHTH] : both[4*EIGHTH +: 11*EIGHTH];
  wire [9*EIGHTH-1:0] by_quarters = left[1] ? by_halves[0 +: 9*EIGHTH] : by_halves[2*EIGHTH +: 9*EIGHTH];

  assign word = left[0] ? by_quarters[0 +: BUS_BITS] : by_quarters[EIGHTH +: BUS_BITS];
  assign valid = has_enough || bus_valid;
  assign bus_taken = taken && !has_enough;

  always @(posedge clk) begin
    if (bus_taken) held <= bus_word[BUS_BITS-1:EIGHTH];
    if (taken) left <= row_ends ? 3'd0 : next_left[2:0];
    if (clear) left <= 0;
  end
endmodule
