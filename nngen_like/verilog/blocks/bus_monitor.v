// Watches the AXI master for an error response, and keeps the first one until `zero`. Addresses count bus words.
// A read's address is that of its failing word. A write has one response, so its address is the burst's.
module DESIGN_bus_monitor #(
  parameter ADDRESS_BITS = 29
) (
  input  wire                    clk,
  input  wire                    reset,
  input  wire                    zero,
  input  wire                    read_asked,
  input  wire [ADDRESS_BITS-1:0] read_address,
  input  wire                    read_arrives,
  input  wire                    rlast,
  input  wire [1:0]              rresp,
  input  wire                    write_asked,
  input  wire [ADDRESS_BITS-1:0] write_address,
  input  wire                    write_answered,
  input  wire [1:0]              bresp,
  output reg                     failed,  // for one cycle
  output reg  [2:0]              error,   // whether it was a write, and the response
  output reg  [ADDRESS_BITS-1:0] error_address
);
  reg [7:0] beat;
  wire [ADDRESS_BITS-1:0] oldest_read, oldest_write;
  wire [ADDRESS_BITS+7:0] failing_word = {8'd0, oldest_read} + {{ADDRESS_BITS{1'b0}}, beat};
  wire [13:0] levels;
  wire unused = &{levels, failing_word[ADDRESS_BITS +: 8]};

  DESIGN_fifo #(ADDRESS_BITS, 5) reads (
    .clk(clk), .clear(reset), .push(read_asked), .data(read_address),
    .pop(read_arrives && rlast), .head(oldest_read), .valid(levels[6]), .level(levels[5:0])
  );
  DESIGN_fifo #(ADDRESS_BITS, 5) writes (
    .clk(clk), .clear(reset), .push(write_asked), .data(write_address),
    .pop(write_answered), .head(oldest_write), .valid(levels[13]), .level(levels[12:7])
  );

  always @(posedge clk) begin
    if (read_arrives) beat <= rlast ? 8'd0 : beat + 1'b1;
    failed <= 0;
    if (zero) {error, error_address} <= 0;
    if (zero || !error[1]) begin
      if (write_answered && bresp[1]) {failed, error, error_address} <= {2'b11, bresp, oldest_write};
      if (read_arrives && rresp[1]) {failed, error, error_address} <= {2'b10, rresp, failing_word[ADDRESS_BITS-1:0]};
    end
    if (reset) {beat, failed, error, error_address} <= 0;
  end
endmodule
