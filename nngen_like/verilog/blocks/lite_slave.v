// Turns AXI4-Lite into single register reads and writes. Addresses here count registers.
module DESIGN_lite_slave #(
  parameter INDEX_BITS = 6,
  parameter WIDTH = 32
) (
  input  wire                  clk,
  input  wire                  reset,
  input  wire [INDEX_BITS-1:0] awaddr,
  input  wire                  awvalid,
  output wire                  awready,
  input  wire [WIDTH/8-1:0]    wstrb,
  input  wire                  wvalid,
  output wire                  wready,
  output reg                   bvalid,
  input  wire                  bready,
  input  wire [INDEX_BITS-1:0] araddr,
  input  wire                  arvalid,
  output wire                  arready,
  output reg  [WIDTH-1:0]      rdata,
  output reg                   rvalid,
  input  wire                  rready,
  output wire [WIDTH/8-1:0]    write_bytes,
  output reg  [INDEX_BITS-1:0] write_index,
  output reg  [INDEX_BITS-1:0] read_index,
  input  wire [WIDTH-1:0]      read_value
);
  reg writing, reading;

  assign awready = !writing && !bvalid;
  assign wready = writing;
  assign arready = !reading && !rvalid;
  assign write_bytes = wvalid && wready ? wstrb : 0;

  always @(posedge clk) begin
    if (awvalid && awready) {writing, write_index} <= {1'b1, awaddr};
    if (bready) bvalid <= 0;
    if (wvalid && wready) {writing, bvalid} <= 2'b01;

    reading <= arvalid && arready;
    if (arvalid && arready) read_index <= araddr;
    if (rready) rvalid <= 0;
    if (reading) {rvalid, rdata} <= {1'b1, read_value};

    if (reset) {writing, bvalid, reading, rvalid} <= 0;
  end
endmodule
