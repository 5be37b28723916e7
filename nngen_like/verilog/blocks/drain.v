// Takes a pixel's sums from the array all at once, and passes them to the requantiser LANES at a time.
// With several copies of the array, each has its sums one cycle after the one before it, and they drain in turn.
// With `few_lanes`, the sums pass through the first FEW lanes only, and so take more steps.
module DESIGN_drain #(
  parameter OUTPUTS = 16,  // a multiple of LANES
  parameter LANES = 4,
  parameter LANE_BITS = 2,
  parameter FEW = LANES,
  parameter SUM_BITS = 24,
  parameter DRAIN_BITS = 2,
  parameter CHANNEL_BITS = 10,
  parameter STAGE_BITS = 14,
  parameter PIXELS = 1,
  parameter PIXEL_BITS = PIXELS > 1 ? $clog2(PIXELS) : 1
) (
  input  wire                               clk,
  input  wire                               clear,
  input  wire                               load,
  input  wire [PIXELS*OUTPUTS*SUM_BITS-1:0] sums,
  input  wire [PIXEL_BITS-1:0]              last_copy,
  input  wire                               ends_command,
  // the descriptor of the command that the sums belong to
  input  wire                               few_lanes,
  input  wire [DRAIN_BITS-1:0]              drain,
  input  wire [LANE_BITS-1:0]               tail,
  input  wire [CHANNEL_BITS-1:0]            first_channel,
  input  wire [STAGE_BITS-1:0]              first_address,
  input  wire [STAGE_BITS-1:0]              pitch,
  // from the next cycle on
  output reg                                valid,
  output wire                               finished,
  output reg  [LANES*SUM_BITS-1:0]          lanes,
  output wire [LANES-1:0]                   mask,
  output reg  [CHANNEL_BITS-1:0]            channel,
  output reg  [STAGE_BITS-1:0]              address
);
  localparam integer STEP = LANES, SMALL_STEP = FEW, PIXEL = OUTPUTS * SUM_BITS;
  localparam PART_BITS = FEW < LANES ? $clog2(LANES / FEW) : 1;
  localparam [LANES-1:0] ALL = {LANES{1'b1}};

  reg [PIXELS*PIXEL-1:0] waiting;
  reg [PIXELS-1:0] loaded;
  reg [PIXEL_BITS-1:0] copy, held_last_copy;
  reg [DRAIN_BITS-1:0] remaining, held_drain;
  reg [CHANNEL_BITS-1:0] held_channel;
  reg [LANES-1:0] last_mask;
  reg [STAGE_BITS-1:0] next_pixel, held_pitch;
  reg [PART_BITS-1:0] part;
  reg last_group, held_few;
  integer p, q;

  wire [PIXELS:0] loads = {loaded, load};
  wire unused = loads[PIXELS];
  wire is_few = FEW < LANES && held_few;
  wire is_last_copy = PIXELS == 1 || copy == held_last_copy;
  wire [STAGE_BITS-1:0] pixel = last_group ? first_address : next_pixel;

  assign mask = remaining == 0 ? last_mask : is_few ? ~(ALL << FEW) : ALL;
  assign finished = valid && last_group && is_last_copy && remaining == 0;

  always @* begin
    lanes = waiting[LANES*SUM_BITS-1:0];
    for (q = 1; q < PIXELS; q = q + 1)
      if (copy == q[PIXEL_BITS-1:0]) lanes = waiting[q*PIXEL +: LANES*SUM_BITS];
    for (q = 1; q < LANES / FEW; q = q + 1)
      if (part == q[PART_BITS-1:0]) lanes[FEW*SUM_BITS-1:0] = lanes[q*FEW*SUM_BITS +: FEW*SUM_BITS];
  end

  always @(posedge clk) begin
    loaded <= loads[PIXELS-1:0];
    for (p = 0; p < PIXELS; p = p + 1)
      if (loads[p]) waiting[p*PIXEL +: PIXEL] <= sums[p*PIXEL +: PIXEL];
      else if (OUTPUTS > LANES && valid && (!is_few || &part) && (PIXELS == 1 || copy == p[PIXEL_BITS-1:0]))
        waiting[p*PIXEL +: PIXEL] <= waiting[p*PIXEL +: PIXEL] >> LANES * SUM_BITS;

    if (load) begin
      valid <= 1;
      {copy, part, held_few} <= {{PIXEL_BITS+PART_BITS{1'b0}}, few_lanes};
      {held_last_copy, held_drain, held_channel, held_pitch} <= {last_copy, drain, first_channel, pitch};
      {remaining, channel, address} <= {drain, first_channel, pixel};
      last_mask <= ~(ALL << 1 << tail);
      last_group <= ends_command;
      next_pixel <= pixel + pitch;
    end else if (valid && remaining == 0 && !is_last_copy) begin
      copy <= copy + 1'b1;
      part <= 0;
      {remaining, channel, address} <= {held_drain, held_channel, next_pixel};
      next_pixel <= next_pixel + held_pitch;
    end else if (valid) begin
      valid <= remaining != 0;
      remaining <= remaining - 1'b1;
      if (is_few) part <= part + 1'b1;
      channel <= channel + (is_few ? SMALL_STEP[CHANNEL_BITS-1:0] : STEP[CHANNEL_BITS-1:0]);
      address <= address + (is_few ? SMALL_STEP[STAGE_BITS-1:0] : STEP[STAGE_BITS-1:0]);
    end
    if (clear) {valid, last_group} <= 2'b01;
  end
endmodule
