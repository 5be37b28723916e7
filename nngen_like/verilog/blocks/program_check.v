// Lets a block of 15 instructions through only once its 16th word has matched their CRC-32.
// Each checksum goes on from the one before, so a block is right only in its place, and after the right `seed`.
module DESIGN_program_check #(
  parameter BUS_BITS = 64,
  parameter PART_BITS = BUS_BITS > 32 ? $clog2(BUS_BITS / 32) : 1
) (
  input  wire                clk,
  input  wire                clear,
  input  wire [31:0]         seed,
  input  wire [BUS_BITS-1:0] word,
  input  wire                word_valid,
  output wire                word_taken,
  output reg                 failed,
  output wire [31:0]         instruction,
  output wire                valid,
  input  wire                taken
);
  localparam [31:0] POLYNOMIAL = 32'hedb88320;

  reg [PART_BITS-1:0] part;
  reg [3:0] place;
  reg [31:0] latest, crc, next_crc;
  reg is_instruction, is_checksum, has_room;
  reg [5:0] checked;  // instructions that may leave
  wire [5:0] level;
  wire waits;
  wire [BUS_BITS-1:0] shifted = BUS_BITS > 32 ? word >> {part, 5'd0} : word;
  wire unused = &{shifted, waits};
  integer i;

  wire step = word_valid && has_room;
  wire passes = is_checksum && latest == ~crc && !failed;

  assign word_taken = step && (BUS_BITS == 32 || &part);
  assign valid = checked != 0;

  always @* begin
    next_crc = crc ^ latest;
    for (i = 0; i < 32; i = i + 1) next_crc = (next_crc >> 1) ^ (next_crc[0] ? POLYNOMIAL : 32'd0);
  end

  DESIGN_fifo #(32, 5) instructions (
    .clk(clk), .clear(clear), .push(is_instruction), .data(latest),
    .pop(taken), .head(instruction), .valid(waits), .level(level)
  );

  always @(posedge clk) begin
    has_room <= level < 29;
    latest <= shifted[31:0];
    {is_instruction, is_checksum} <= {step && !(&place), step && &place};
    if (step) {part, place} <= {part + 1'b1, place + 1'b1};
    if (is_instruction) crc <= next_crc;
    if (is_checksum && !passes) failed <= 1;
    checked <= checked + (passes ? 6'd15 : 6'd0) - {5'd0, taken};
    if (clear) begin
      {part, place, is_instruction, is_checksum, checked, failed} <= 0;
      crc <= ~seed;
    end
  end
endmodule
