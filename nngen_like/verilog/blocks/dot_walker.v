// Steps through each pixel's window, INPUTS elements a cycle. A window is a set of contiguous runs.
// With `joined`, the lanes that a run leaves over begin the next run.
// Where the array has a pixel axis, "pixel" stands for a group of them.
// A pixel takes one pass over its window, or several where its operands are wider than the array.
module DESIGN_dot_walker #(
  parameter INPUTS = 9,
  parameter ADDRESS_BITS = 12,
  parameter RUN_BITS = 13,  // more than ADDRESS_BITS
  parameter WEIGHT_BITS = 9,
  parameter DRAIN_BITS = 2,
  parameter GAP = 0  // 1 leaves a cycle with no step after each pixel
) (
  input  wire                    clk,
  input  wire                    clear,
  input  wire                    start,
  output wire                    finish,
  // the descriptor
  input  wire [RUN_BITS-1:0]     run,
  input  wire                    joined,
  input  wire [DRAIN_BITS-1:0]   drain,
  // the loops
  input  wire [ADDRESS_BITS-1:0] pixel_address,
  input  wire                    pixel_is_last,
  input  wire                    pixel_is_known,  // until then, its last step waits
  output wire                    next_pixel,
  input  wire [WEIGHT_BITS-1:0]  first_weights,
  input  wire                    pass_is_last,
  output wire                    next_pass,
  input  wire [ADDRESS_BITS-1:0] run_offset,
  input  wire                    run_is_last,
  output wire                    next_run,
  // the step, one cycle later
  output reg                     valid,
  output reg                     first,  // of a pass
  output reg                     last,   // of a pixel
  output reg  [ADDRESS_BITS-1:0] address,
  output reg  [WEIGHT_BITS-1:0]  weights,
  output reg  [INPUTS-1:0]       used,
  output reg  [INPUTS-1:0]       beyond
);
  localparam integer LANES = INPUTS;
  localparam [RUN_BITS-1:0] STEP = LANES[RUN_BITS-1:0];
  localparam [INPUTS-1:0] ALL = {INPUTS{1'b1}};

  reg active, pass_starts, run_ends;
  reg [RUN_BITS-1:0] remaining;
  reg [ADDRESS_BITS-1:0] along;
  reg [DRAIN_BITS-1:0] draining;  // cycles until the requantiser can take another pixel

  wire pass_ends = run_ends && run_is_last;
  wire pixel_ends = pass_ends && pass_is_last;
  wire step = active && !(pixel_ends && (draining != 0 || !pixel_is_known)) && !(GAP != 0 && last);
  wire continues = joined && !run_is_last;
  wire [INPUTS-1:0] past_run = run_ends ? ALL << remaining[$clog2(INPUTS):0] : 0;
  wire [RUN_BITS-1:0] borrowed = STEP - remaining;
  wire [RUN_BITS-1:0] next_remaining = start || (run_ends && !continues) ? run
                                     : run_ends ? run - borrowed : remaining - STEP;

  assign next_run = step && run_ends;
  assign next_pass = step && pass_ends;
  assign next_pixel = step && pixel_ends;
  assign finish = next_pixel && pixel_is_last;

  always @(posedge clk) begin
    valid <= step;
    last <= next_pixel;
    if (draining != 0) draining <= draining - 1'b1;
    if (next_pixel) draining <= drain;
    if (start || step) begin
      remaining <= next_remaining;
      run_ends <= next_remaining <= STEP;
    end
    if (step) begin
      first <= pass_starts;
      address <= pixel_address + run_offset + along;
      weights <= pass_starts ? first_weights : weights + 1'b1;
      used <= continues ? ALL : ~past_run;
      beyond <= continues ? past_run : 0;  // else a narrow read may take its data from those lanes
      along <= !run_ends ? along + STEP[ADDRESS_BITS-1:0] : continues ? borrowed[ADDRESS_BITS-1:0] : 0;
      pass_starts <= pass_ends;
    end
    if (start) active <= 1;
    if (finish) active <= 0;
    if (clear) begin
      {active, valid, last, along, draining} <= 0;
      pass_starts <= 1;
    end
  end
endmodule
