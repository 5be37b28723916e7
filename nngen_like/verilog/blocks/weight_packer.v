// Packs chunks of a filter into words as wide as the array, which need not be a power of two.
// Lanes past a chunk's end are zero. If a run's last chunk overflows its word, the next cycle must be idle.
// Each group's filters begin `indent` lanes after the previous group's, and are zero elsewhere.
module DESIGN_weight_packer #(
  parameter LANES = 8,  // no more than INPUTS
  parameter INPUTS = 9,
  parameter OUTPUTS = 16,
  parameter WIDTH = 8,
  parameter ADDRESS_BITS = 9,
  parameter FILL_BITS = $clog2(INPUTS) + 1
) (
  input  wire                    clk,
  input  wire                    clear,
  input  wire                    valid,
  input  wire [LANES*WIDTH-1:0]  chunk,
  input  wire [FILL_BITS-1:0]    last_lane,
  input  wire                    run_ends,
  input  wire                    filter_ends,
  input  wire                    group_ends,
  input  wire                    command_ends,
  input  wire [FILL_BITS-1:0]    indent,
  input  wire [ADDRESS_BITS-1:0] first_address,
  output reg  [OUTPUTS-1:0]      write,
  output reg  [ADDRESS_BITS-1:0] address,
  output reg  [INPUTS*WIDTH-1:0] word
);
  localparam integer LAST = INPUTS - 1;
  localparam [FILL_BITS-1:0] LAST_INPUT = LAST[FILL_BITS-1:0];

  reg [INPUTS*WIDTH-1:0] pending;
  reg [FILL_BITS-1:0] filled, margin;
  reg [OUTPUTS-1:0] filter;
  reg spills, filter_starts;
  reg [2*INPUTS*WIDTH-1:0] placed;
  integer i;

  wire [FILL_BITS-1:0] highest = filled + last_lane;
  wire [FILL_BITS-1:0] next_margin = command_ends ? 0 : group_ends ? margin + indent : margin;
  wire overflows = highest > LAST_INPUT;
  wire word_ends = overflows || highest == LAST_INPUT || run_ends;

  always @* begin
    placed = {{(2*INPUTS-LANES)*WIDTH{1'b0}}, chunk};
    for (i = 0; i < FILL_BITS - 1; i = i + 1)
      if (filled[i]) placed = placed << (WIDTH << i);
  end
  wire [INPUTS*WIDTH-1:0] completed = pending | placed[INPUTS*WIDTH-1:0];

  always @(posedge clk) begin
    spills <= valid && run_ends && overflows;
    if (spills) begin
      word <= pending;
      address <= address + 1'b1;
      {pending, filled} <= 0;
    end else begin
      write <= valid && word_ends ? filter : 0;
    end
    if (valid) begin
      word <= completed;
      pending <= word_ends ? placed[INPUTS*WIDTH +: INPUTS*WIDTH] : completed;
      filled <= overflows ? highest - LAST_INPUT : word_ends ? next_margin : highest + 1'b1;
      margin <= next_margin;
      if (word_ends) begin
        address <= filter_starts ? first_address : address + 1'b1;
        filter_starts <= filter_ends;
      end
      if (filter_ends) filter <= command_ends ? 1 : filter << 1;
    end
    if (clear) begin
      {pending, filled, margin, spills, write} <= 0;
      filter <= 1;
      filter_starts <= 1;
    end
  end
endmodule
