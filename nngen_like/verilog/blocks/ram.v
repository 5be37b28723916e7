// One write port and one read port, as every FPGA's block RAM has.
// The schedule never uses a word that is read while it is written.
module DESIGN_ram #(
  parameter WIDTH = 8,
  parameter ADDRESS_BITS = 9,
  parameter ZEROED = 0  // at power-on
) (
  input  wire                    clk,
  input  wire                    write,
  input  wire [ADDRESS_BITS-1:0] write_address,
  input  wire [WIDTH-1:0]        write_data,
  input  wire [ADDRESS_BITS-1:0] read_address,
  output reg  [WIDTH-1:0]        read_data
);
  (* no_rw_check *) reg [WIDTH-1:0] words [0:(1 << ADDRESS_BITS)-1];

  generate
    if (ZEROED != 0) begin : zeroed
      integer i;
      initial for (i = 0; i < 1 << ADDRESS_BITS; i = i + 1) words[i] = 0;
    end
  endgenerate

  always @(posedge clk) begin
    if (write) words[write_address] <= write_data;
    read_data <= words[read_address];
  end
endmodule
