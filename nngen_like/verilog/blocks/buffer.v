// A ring of elements that reads and writes LANES neighbours a cycle, from any address.
// Element a lies in bank a mod LANES, so the neighbours never share a bank. A read takes 3 cycles.
module DESIGN_buffer #(
  parameter LANES = 4,
  parameter WIDTH = 8,
  parameter ROW_BITS = 9,
  parameter ADDRESS_BITS = ROW_BITS + $clog2(LANES)
) (
  input  wire                    clk,
  input  wire [LANES-1:0]        write_mask,
  input  wire [ADDRESS_BITS-1:0] write_address,
  input  wire [LANES*WIDTH-1:0]  write_data,
  input  wire [ADDRESS_BITS-1:0] read_address,
  input  wire [LANES-1:0]        read_beyond,  // lanes that come from `read_gap` rows further on
  input  wire [ROW_BITS-1:0]     read_gap,
  output reg  [LANES*WIDTH-1:0]  read_data
);
  localparam BANK_BITS = LANES > 1 ? $clog2(LANES) : 1;
  localparam [LANES-1:0] ALL = {LANES{1'b1}};

  wire [BANK_BITS-1:0] write_bank = LANES > 1 ? write_address[BANK_BITS-1:0] : 0;
  wire [BANK_BITS-1:0] read_bank = LANES > 1 ? read_address[BANK_BITS-1:0] : 0;
  wire [ROW_BITS-1:0] write_row = write_address[ADDRESS_BITS-1 -: ROW_BITS];
  wire [ROW_BITS-1:0] near_row = read_address[ADDRESS_BITS-1 -: ROW_BITS];
  wire [ROW_BITS-1:0] far_row = near_row + read_gap;

  // Banks before the first one hold their element in the next row.
  wire [LANES-1:0] write_wraps = ~(ALL << write_bank), read_wraps = ~(ALL << read_bank);
  wire [ROW_BITS-1:0] next_write_row = write_row + 1'b1, next_near_row = near_row + 1'b1, next_far_row = far_row + 1'b1;

  wire [LANES-1:0] bank_mask, bank_beyond;
  wire [LANES*WIDTH-1:0] to_banks, from_banks, in_order;
  reg [LANES-1:0] writing;
  reg [LANES*WIDTH-1:0] written;
  reg [BANK_BITS-1:0] read_bank_d1, read_bank_d2;

  DESIGN_rotate #(LANES, 1, BANK_BITS) mask_to_banks (.in(write_mask), .amount(-write_bank), .out(bank_mask));
  DESIGN_rotate #(LANES, WIDTH, BANK_BITS) data_to_banks (.in(write_data), .amount(-write_bank), .out(to_banks));
  DESIGN_rotate #(LANES, 1, BANK_BITS) beyond_to_banks (.in(read_beyond), .amount(-read_bank), .out(bank_beyond));
  DESIGN_rotate #(LANES, WIDTH, BANK_BITS) data_to_lanes (.in(from_banks), .amount(read_bank_d2), .out(in_order));

  always @(posedge clk) begin
    writing <= bank_mask;
    written <= to_banks;
    read_bank_d1 <= read_bank;
    read_bank_d2 <= read_bank_d1;
    read_data <= in_order;
  end

  genvar b;
  generate
    for (b = 0; b < LANES; b = b + 1) begin : bank
      reg [ROW_BITS-1:0] row_written, row_read;
      wire [ROW_BITS-1:0] row_to_write = write_wraps[b] ? next_write_row : write_row;
      wire [ROW_BITS-1:0] row_to_read = bank_beyond[b] ? (read_wraps[b] ? next_far_row : far_row)
                                                       : (read_wraps[b] ? next_near_row : near_row);

      always @(posedge clk) begin
        row_written <= row_to_write;
        row_read <= row_to_read;
      end

      DESIGN_ram #(WIDTH, ROW_BITS) ram (
        .clk(clk), .write(writing[b]), .write_address(row_written), .write_data(written[b*WIDTH +: WIDTH]),
        .read_address(row_read), .read_data(from_banks[b*WIDTH +: WIDTH])
      );
    end
  endgenerate
endmodule
