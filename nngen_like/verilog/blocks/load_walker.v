// Steps through a load command's rows, one chunk of elements a cycle. Loop 0 counts the chunks of a row.
// Each row starts with a new bus word. Nothing after this block can stall.
module DESIGN_load_walker #(
  parameter LANES = 8,
  parameter LANE_BITS = 3,
  parameter PART_BITS = 1,
  parameter BUS_BITS = 64,
  parameter WORD_BITS = 64
) (
  input  wire                 clk,
  input  wire                 clear,
  input  wire                 start,
  output wire                 finish,
  // the descriptor
  input  wire                 from_bus,
  input  wire                 wide,
  input  wire                 spill,
  input  wire [LANE_BITS-1:0] lanes,
  input  wire [LANE_BITS-1:0] head,
  input  wire [LANE_BITS-1:0] tail,
  input  wire [PART_BITS-1:0] first_part,
  input  wire [PART_BITS-1:0] last_part,
  // the loops
  input  wire                 row_ends,
  input  wire                 run_ends,
  input  wire                 command_ends,
  output wire                 step,
  input  wire                 port_claimed,  // the array will use the buffer's write port when a chunk would
  // the bus
  input  wire [BUS_BITS-1:0]  bus_word,
  input  wire                 bus_valid,
  output wire                 bus_taken,
  // the chunk, one cycle after `step`
  output reg                  valid,
  output reg  [WORD_BITS-1:0] word,
  output reg  [PART_BITS-1:0] part,
  output reg  [LANES-1:0]     mask,
  output reg  [LANE_BITS-1:0] last_lane
);
  localparam [LANES-1:0] ALL = {LANES{1'b1}};

  reg active, paused, row_starts, has_lower_half;
  reg [PART_BITS-1:0] next_part;

  wire go = active && !paused && !port_claimed && (bus_valid || !from_bus);
  wire takes_lower_half = wide && !has_lower_half;
  wire [LANE_BITS-1:0] highest = row_ends ? tail : lanes;

  assign step = go && !takes_lower_half;
  assign finish = step && command_ends;
  assign bus_taken = go && from_bus && (row_ends || next_part == last_part);

  always @(posedge clk) begin
    valid <= step;
    paused <= step && run_ends && spill;
    if (go) begin
      word[WORD_BITS-1 -: BUS_BITS] <= bus_word;
      if (!has_lower_half) word[BUS_BITS-1:0] <= bus_word;
      has_lower_half <= takes_lower_half;
    end
    if (step) begin
      part <= next_part;
      mask <= ~(ALL << 1 << highest) & (row_starts ? ALL << head : ALL);
      last_lane <= highest;
      row_starts <= row_ends;
      next_part <= row_ends ? first_part : next_part == last_part ? 0 : next_part + 1'b1;
    end
    if (start) begin
      {active, row_starts} <= 2'b11;
      next_part <= first_part;
    end
    if (finish) active <= 0;
    if (clear) {active, valid, has_lower_half} <= 0;
  end
endmodule
