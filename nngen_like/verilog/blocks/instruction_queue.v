// Stands in for a unit's ROM where programs come from memory. With nothing to give, it sets no field.
module DESIGN_instruction_queue #(
  parameter FIELD_BITS = 6,
  parameter VALUE_BITS = 24,
  parameter DEPTH_BITS = 7
) (
  input  wire                             clk,
  input  wire                             clear,
  input  wire                             push,
  input  wire [27:0]                      pushed,  // opcode, field and value
  output reg                              has_room,
  input  wire                             fetch,
  output reg  [FIELD_BITS+VALUE_BITS+1:0] instruction
);
  localparam [1:0] EXTEND = 2;

  reg [VALUE_BITS-1:0] upper;
  reg is_extended;
  wire [27:0] head;
  wire [DEPTH_BITS:0] level;
  wire valid;
  wire [VALUE_BITS+17:0] value = {is_extended ? upper : {VALUE_BITS{head[17]}}, head[17:0]};
  wire extends_next = head[27:26] == EXTEND;
  wire unused = &{value, head};

  DESIGN_fifo #(28, DEPTH_BITS) waiting (
    .clk(clk), .clear(clear), .push(push), .data(pushed), .pop(fetch && valid), .head(head), .valid(valid), .level(level)
  );

  always @(posedge clk) begin
    has_room <= level < (1 << DEPTH_BITS) - 4;
    if (fetch) instruction <= 0;
    if (fetch && valid) begin
      {upper, is_extended} <= {value[VALUE_BITS-1:0], extends_next};
      if (!extends_next) instruction <= {head[27:26], head[18 +: FIELD_BITS], value[VALUE_BITS-1:0]};
    end
    if (clear) {instruction, is_extended} <= 0;
  end
endmodule
