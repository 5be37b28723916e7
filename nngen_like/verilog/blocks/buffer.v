// A ring of elements that reads and writes LANES neighbours a cycle, from any address.
// Element a lies in bank a mod LANES, so the neighbours never share a bank. A read takes 3 cycles.
// TOGETHER banks share a RAM, and so a row: an access must then not reach round into the RAM where it began.
// A block RAM is slow, so its output is registered before it is rotated.
module DESIGN_buffer #(
  parameter LANES = 4,
  parameter WIDTH = 8,
  parameter ROW_BITS = 9,
  parameter CHUNK = LANES,  // the elements of a write, which repeat across its lanes
  parameter TURNS = CHUNK - 1,  // the address bits that move them; with fewer, they repeat sooner
  parameter WRITE_WRAPS = 1,  // with 0, each write stays within a row
  parameter TOGETHER = 1,
  parameter PARTS = TOGETHER,  // with 1, a write to a RAM's first bank is one to all
  parameter ULTRA = 0,
  parameter ZEROED = 0,  // at power-on
  parameter ADDRESS_BITS = ROW_BITS + $clog2(LANES)
) (
  input  wire                    clk,
  input  wire [LANES-1:0]        write_mask,
  input  wire [ADDRESS_BITS-1:0] write_address,
  input  wire [CHUNK*WIDTH-1:0]  write_data,
  input  wire [ADDRESS_BITS-1:0] read_address,
  input  wire [LANES-1:0]        read_beyond,  // lanes that come from `read_gap` rows further on
  input  wire [ROW_BITS-1:0]     read_gap,
  output wire [LANES*WIDTH-1:0]  read_data
);
  localparam BANK_BITS = LANES > 1 ? $clog2(LANES) : 1;
  localparam CHUNK_BITS = CHUNK > 1 ? $clog2(CHUNK) : 1;
  localparam integer MOVING = TURNS & (CHUNK - 1);
  localparam [LANES-1:0] ALL = {LANES{1'b1}};

  wire [BANK_BITS-1:0] write_bank = LANES > 1 ? write_address[BANK_BITS-1:0] : 0;
  wire [BANK_BITS-1:0] read_bank = LANES > 1 ? read_address[BANK_BITS-1:0] : 0;
  wire [CHUNK_BITS-1:0] turn = -write_bank[CHUNK_BITS-1:0] & MOVING[CHUNK_BITS-1:0];
  wire [ROW_BITS-1:0] write_row = write_address[ADDRESS_BITS-1 -: ROW_BITS];
  wire [ROW_BITS-1:0] near_row = read_address[ADDRESS_BITS-1 -: ROW_BITS];
  wire [ROW_BITS-1:0] far_row = near_row + read_gap;

  // Banks before the first one hold their element in the next row.
  wire [LANES-1:0] write_wraps = WRITE_WRAPS != 0 ? ~(ALL << write_bank) : 0, read_wraps = ~(ALL << read_bank);
  reg [LANES-1:0] writing;
  wire unused = &{write_wraps, read_wraps, writing};
  wire [ROW_BITS-1:0] next_write_row = write_row + 1'b1, next_near_row = near_row + 1'b1, next_far_row = far_row + 1'b1;

  wire [LANES-1:0] bank_mask, bank_beyond;
  wire [CHUNK*WIDTH-1:0] to_banks;
  wire [LANES*WIDTH-1:0] from_banks, repeated;
  reg [CHUNK*WIDTH-1:0] written;
  reg [LANES*WIDTH-1:0] by_bank;
  reg [BANK_BITS-1:0] read_bank_d1, read_bank_d2, read_bank_d3;

  assign repeated = {LANES/CHUNK{written}};

  DESIGN_rotate #(LANES, 1, BANK_BITS) mask_to_banks (.in(write_mask), .amount(-write_bank), .out(bank_mask));
  DESIGN_rotate #(CHUNK, WIDTH, CHUNK_BITS) data_to_banks (.in(write_data), .amount(turn), .out(to_banks));
  DESIGN_rotate #(LANES, 1, BANK_BITS) beyond_to_banks (.in(read_beyond), .amount(-read_bank), .out(bank_beyond));
  DESIGN_rotate #(LANES, WIDTH, BANK_BITS) data_to_lanes (.in(by_bank), .amount(read_bank_d3), .out(read_data));

  always @(posedge clk) begin
    writing <= bank_mask;
    written <= to_banks;
    {read_bank_d3, read_bank_d2, read_bank_d1} <= {read_bank_d2, read_bank_d1, read_bank};
    by_bank <= from_banks;
  end

  genvar b;
  generate
    for (b = 0; b < LANES; b = b + TOGETHER) begin : bank
      localparam LAST = b + TOGETHER - 1;
      reg [ROW_BITS-1:0] row_written, row_read;
      wire [ROW_BITS-1:0] row_to_write = write_wraps[LAST] ? next_write_row : write_row;
      wire [ROW_BITS-1:0] row_to_read = &bank_beyond[LAST:b] ? (read_wraps[LAST] ? next_far_row : far_row)
                                                             : (read_wraps[LAST] ? next_near_row : near_row);

      always @(posedge clk) begin
        row_written <= row_to_write;
        row_read <= row_to_read;
      end

      DESIGN_ram #(TOGETHER * WIDTH, ROW_BITS, ZEROED, PARTS, ULTRA) ram (
        .clk(clk), .write(writing[b +: PARTS]), .write_address(row_written), .read_address(row_read),
        .write_data(repeated[b*WIDTH +: TOGETHER*WIDTH]), .read_data(from_banks[b*WIDTH +: TOGETHER*WIDTH])
      );
    end
  endgenerate
endmodule
