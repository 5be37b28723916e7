// The on-chip memory for tensors. It moves BANKS words a cycle each way, which lie in different banks: word a is in
// bank a mod BANKS. A read takes 3 cycles, which leaves a large RAM two registers for its output.
// The schedule never uses a word that is read while it is written.
module DESIGN_scratchpad #(
  parameter WIDTH = 64,
  parameter ROWS = 512,  // words in each bank
  parameter BANKS = 1,
  parameter ULTRA = 0,  // 1 asks for the UltraRAM of an UltraScale+
  parameter ADDRESS_BITS = $clog2(ROWS) + $clog2(BANKS)
) (
  input  wire                          clk,
  input  wire [BANKS-1:0]              write,
  input  wire [BANKS*ADDRESS_BITS-1:0] write_addresses,
  input  wire [BANKS*WIDTH-1:0]        write_data,
  input  wire [BANKS*ADDRESS_BITS-1:0] read_addresses,
  output reg  [BANKS*WIDTH-1:0]        read_data
);
  localparam BANK_BITS = BANKS > 1 ? $clog2(BANKS) : 1, ROW_BITS = $clog2(ROWS);

  wire [BANK_BITS-1:0] write_bank = BANKS > 1 ? write_addresses[BANK_BITS-1:0] : 0;
  wire [BANK_BITS-1:0] read_bank = BANKS > 1 ? read_addresses[BANK_BITS-1:0] : 0;
  wire [BANKS-1:0] writing;
  wire [BANKS*ADDRESS_BITS-1:0] written_at, read_at;
  wire [BANKS*WIDTH-1:0] written, in_order;
  wire unused = &{written_at, read_at};
  reg [BANKS*WIDTH-1:0] by_bank;
  reg [BANK_BITS-1:0] read_bank_d1, read_bank_d2;

  DESIGN_rotate #(BANKS, 1, BANK_BITS) enables (.in(write), .amount(-write_bank), .out(writing));
  DESIGN_rotate #(BANKS, ADDRESS_BITS, BANK_BITS) writes (.in(write_addresses), .amount(-write_bank), .out(written_at));
  DESIGN_rotate #(BANKS, WIDTH, BANK_BITS) to_banks (.in(write_data), .amount(-write_bank), .out(written));
  DESIGN_rotate #(BANKS, ADDRESS_BITS, BANK_BITS) reads (.in(read_addresses), .amount(-read_bank), .out(read_at));
  DESIGN_rotate #(BANKS, WIDTH, BANK_BITS) from_banks (.in(by_bank), .amount(read_bank_d2), .out(in_order));

  genvar b;
  generate
    for (b = 0; b < BANKS; b = b + 1) begin : bank
      wire [ROW_BITS-1:0] write_row = written_at[(b+1)*ADDRESS_BITS-1 -: ROW_BITS];
      wire [ROW_BITS-1:0] read_row = read_at[(b+1)*ADDRESS_BITS-1 -: ROW_BITS];
      reg [WIDTH-1:0] from_ram;

      if (ULTRA != 0) begin : ultra
        (* no_rw_check, ram_style = "ultra" *) reg [WIDTH-1:0] words [0:ROWS-1];

        always @(posedge clk) begin
          if (writing[b]) words[write_row] <= written[b*WIDTH +: WIDTH];
          from_ram <= words[read_row];
        end
      end else begin : plain
        (* no_rw_check *) reg [WIDTH-1:0] words [0:ROWS-1] /* synthesis ramstyle = "no_rw_check" */;

        always @(posedge clk) begin
          if (writing[b]) words[write_row] <= written[b*WIDTH +: WIDTH];
          from_ram <= words[read_row];
        end
      end

      always @(posedge clk) by_bank[b*WIDTH +: WIDTH] <= from_ram;
    end
  endgenerate

  always @(posedge clk) begin
    {read_bank_d2, read_bank_d1} <= {read_bank_d1, read_bank};
    read_data <= in_order;
  end
endmodule
