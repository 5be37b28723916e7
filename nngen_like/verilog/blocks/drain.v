// Takes a pixel's sums from the array all at once, and passes them to the requantiser LANES at a time.
module DESIGN_drain #(
  parameter OUTPUTS = 16,  // a multiple of LANES
  parameter LANES = 4,
  parameter LANE_BITS = 2,
  parameter SUM_BITS = 24,
  parameter DRAIN_BITS = 2,
  parameter CHANNEL_BITS = 10,
  parameter STAGE_BITS = 14
) (
  input  wire                        clk,
  input  wire                        clear,
  input  wire                        load,
  input  wire [OUTPUTS*SUM_BITS-1:0] sums,
  input  wire                        ends_command,
  // the descriptor of the command that the sums belong to
  input  wire [DRAIN_BITS-1:0]       drain,
  input  wire [LANE_BITS-1:0]        tail,
  input  wire [CHANNEL_BITS-1:0]     first_channel,
  input  wire [STAGE_BITS-1:0]       first_address,
  input  wire [STAGE_BITS-1:0]       pitch,
  // from the next cycle on
  output reg                         valid,
  output wire                        finished,
  output wire [LANES*SUM_BITS-1:0]   lanes,
  output wire [LANES-1:0]            mask,
  output reg  [CHANNEL_BITS-1:0]     channel,
  output reg  [STAGE_BITS-1:0]       address
);
  localparam integer STEP = LANES;
  localparam [LANES-1:0] ALL = {LANES{1'b1}};

  reg [OUTPUTS*SUM_BITS-1:0] waiting;
  reg [DRAIN_BITS-1:0] remaining;
  reg [LANES-1:0] last_mask;
  reg [STAGE_BITS-1:0] next_pixel;
  reg last_pixel;

  wire [STAGE_BITS-1:0] pixel = last_pixel ? first_address : next_pixel;

  assign lanes = waiting[LANES*SUM_BITS-1:0];
  assign mask = remaining == 0 ? last_mask : ALL;
  assign finished = valid && last_pixel && remaining == 0;

  always @(posedge clk) begin
    if (load) begin
      valid <= 1;
      waiting <= sums;
      remaining <= drain;
      last_mask <= ~(ALL << 1 << tail);
      last_pixel <= ends_command;
      channel <= first_channel;
      address <= pixel;
      next_pixel <= pixel + pitch;
    end else if (valid) begin
      valid <= remaining != 0;
      waiting <= waiting >> LANES * SUM_BITS;
      remaining <= remaining - 1'b1;
      channel <= channel + STEP[CHANNEL_BITS-1:0];
      address <= address + STEP[STAGE_BITS-1:0];
    end
    if (clear) {valid, last_pixel} <= 2'b01;
  end
endmodule
