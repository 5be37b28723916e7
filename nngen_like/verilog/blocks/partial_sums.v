// Keeps sums between the commands of a long reduction. `totals` follows `sums` by 3 cycles.
// Commands are at least 3 cycles apart, so a row is written before it is read again.
module DESIGN_partial_sums #(
  parameter LANES = 4,
  parameter SUM_BITS = 24,
  parameter ROW_BITS = 9
) (
  input  wire                      clk,
  input  wire                      clear,
  input  wire                      valid,
  input  wire                      finished,
  input  wire [ROW_BITS-1:0]       first_row,  // of the command
  input  wire                      resume,
  input  wire [LANES*SUM_BITS-1:0] sums,
  output reg  [LANES*SUM_BITS-1:0] totals
);
  reg [ROW_BITS-1:0] next_row, row_d1, row_d2;
  reg begins, valid_d1, valid_d2, resume_d1;
  reg [LANES*SUM_BITS-1:0] sums_d1, sums_d2, earlier, added;
  wire [LANES*SUM_BITS-1:0] kept;
  wire [ROW_BITS-1:0] row = begins ? first_row : next_row;
  integer i;

  DESIGN_ram #(LANES * SUM_BITS, ROW_BITS) ram (
    .clk(clk), .write(valid_d2), .write_address(row_d2), .write_data(added), .read_address(row), .read_data(kept)
  );

  always @*
    for (i = 0; i < LANES; i = i + 1)
      added[i*SUM_BITS +: SUM_BITS] = sums_d2[i*SUM_BITS +: SUM_BITS] + earlier[i*SUM_BITS +: SUM_BITS];

  always @(posedge clk) begin
    if (valid) {begins, next_row} <= {finished, row + 1'b1};
    if (clear) begins <= 1;
    {valid_d1, row_d1, resume_d1, sums_d1} <= {valid, row, resume, sums};
    {valid_d2, row_d2, sums_d2} <= {valid_d1, row_d1, sums_d1};
    earlier <= resume_d1 ? kept : 0;
    totals <= added;
  end
endmodule
