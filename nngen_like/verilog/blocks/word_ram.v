// One write port, and one read port that holds its word until the next `read`.
module DESIGN_word_ram #(
  parameter WIDTH = 32,
  parameter WORDS = 512,
  parameter ADDRESS_BITS = 9
) (
  input  wire                    clk,
  input  wire                    write,
  input  wire [ADDRESS_BITS-1:0] write_address,
  input  wire [WIDTH-1:0]        write_data,
  input  wire                    read,
  input  wire [ADDRESS_BITS-1:0] read_address,
  output reg  [WIDTH-1:0]        read_data
);
  (* no_rw_check *) reg [WIDTH-1:0] words [0:WORDS-1] /* synthesis ramstyle = "no_rw_check" */;

  always @(posedge clk) begin
    if (write) words[write_address] <= write_data;
    if (read) read_data <= words[read_address];
  end
endmodule
