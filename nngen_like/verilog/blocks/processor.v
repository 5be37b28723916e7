// Runs a list of steps for each lane of a vector. The lanes go through one ALU, one behind the other, and each has
// registers of its own. A step takes PERIOD cycles, after which its results can be read, so there are no hazards.
// A step is an operation, the register for its result, the register a, a flag, and then the register or number b.
module DESIGN_processor #(
  parameter LANES = 8,
  parameter LANE_BITS = 3,
  parameter PERIOD = 8,
  parameter BITS = 72,
  parameter ALU_LATENCY = 5,
  parameter STEP_BITS = 10,
  parameter INPUT_BITS = 3
) (
  input  wire                  clk,
  input  wire                  clear,
  input  wire                  write_step,
  input  wire [STEP_BITS-1:0]  written_address,
  input  wire [34:0]           written_step,
  input  wire                  start,
  input  wire [STEP_BITS-1:0]  first_step,
  input  wire [STEP_BITS-1:0]  last_step,
  // an input of a lane, which is due one cycle later
  output wire [INPUT_BITS-1:0] input_number,
  output wire [LANE_BITS-1:0]  input_lane,
  input  wire [BITS-1:0]       input_value,
  // the ALU
  output reg  [3:0]            operation,
  output reg  [BITS-1:0]       a,
  output reg  [BITS-1:0]       b,
  input  wire [BITS-1:0]       result,
  output wire                  gives,  // `result` is the formula's
  output wire [LANE_BITS-1:0]  result_lane
);
  localparam [3:0] INPUT = 1;
  localparam TURN_BITS = $clog2(PERIOD + 1);
  localparam integer LAST_TURN = PERIOD - 1, LANE_COUNT = LANES;

  reg running;
  reg [STEP_BITS-1:0] address;
  reg [TURN_BITS-1:0] turn;
  reg [34:0] step, decoded;
  wire [34:0] fetched;
  wire [BITS-1:0] register_a, register_b;
  wire [5:0] target;
  wire is_valid, is_last, writes, ends;
  wire unused = &decoded;

  DESIGN_ram #(35, STEP_BITS) steps (
    .clk(clk), .write(write_step), .write_address(written_address), .write_data(written_step),
    .read_address(address), .read_data(fetched)
  );
  DESIGN_delay #(LANE_BITS + 2, 2) to_step (
    .clk(clk), .clear(clear),
    .now({running && turn < LANE_COUNT[TURN_BITS-1:0], address == last_step, turn[LANE_BITS-1:0]}),
    .later({is_valid, is_last, input_lane})
  );
  DESIGN_ram #(BITS, LANE_BITS + 6) registers_a (
    .clk(clk), .write(writes), .write_address({target, result_lane}), .write_data(result),
    .read_address({step[24:19], input_lane}), .read_data(register_a)
  );
  DESIGN_ram #(BITS, LANE_BITS + 6) registers_b (
    .clk(clk), .write(writes), .write_address({target, result_lane}), .write_data(result),
    .read_address({step[5:0], input_lane}), .read_data(register_b)
  );
  DESIGN_delay #(2, ALU_LATENCY + 2) flags_to_result (
    .clk(clk), .clear(clear), .now({is_valid, is_last}), .later({writes, ends})
  );
  DESIGN_delay #(LANE_BITS + 6, ALU_LATENCY + 2) place_to_result (
    .clk(clk), .clear(1'b0), .now({step[30:25], input_lane}), .later({target, result_lane})
  );

  assign input_number = step[INPUT_BITS-1:0];
  assign gives = writes && ends;

  always @(posedge clk) begin
    turn <= turn + 1'b1;
    if (turn == LAST_TURN[TURN_BITS-1:0]) begin
      turn <= 0;
      address <= address + 1'b1;
      if (address == last_step) running <= 0;
    end
    if (start) {running, address, turn} <= {1'b1, first_step, {TURN_BITS{1'b0}}};
    if (clear) running <= 0;

    {step, decoded} <= {fetched, step};
    operation <= decoded[34:31];
    a <= register_a;
    b <= decoded[34:31] == INPUT ? input_value : decoded[18] ? {{BITS-18{decoded[17]}}, decoded[17:0]} : register_b;
  end
endmodule
