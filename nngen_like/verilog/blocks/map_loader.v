// Reads the table of base addresses, one entry a burst. It begins only between runs, so it has the bus to itself.
module DESIGN_map_loader #(
  parameter ENTRIES = 4,
  parameter ENTRY_BITS = 32,
  parameter BUS_BITS = 64,
  parameter ADDRESS_BITS = 32
) (
  input  wire                    clk,
  input  wire                    reset,
  input  wire                    requested,
  input  wire                    running,
  input  wire [ADDRESS_BITS-1:0] table_address,
  output wire                    busy,
  output reg                     loading,
  output reg                     arvalid,
  input  wire                    arready,
  output wire [ADDRESS_BITS-1:0] araddr,
  input  wire                    rvalid,
  input  wire [BUS_BITS-1:0]     rdata,
  output wire [ENTRIES-1:0]      write,
  output wire [ENTRY_BITS-1:0]   entry
);
  localparam BEAT_SHIFT = $clog2(BUS_BITS / 8);
  localparam integer ENTRY_BYTES = ENTRY_BITS / 8;

  reg pending;
  reg [ENTRIES-1:0] wanted;  // one-hot
  reg [ADDRESS_BITS-1:0] address;
  wire arrives = loading && rvalid;
  wire [BUS_BITS-1:0] shifted = rdata >> {address[BEAT_SHIFT-1:0], 3'd0};
  wire unused = &shifted;

  assign busy = pending || loading;
  assign araddr = {address[ADDRESS_BITS-1:BEAT_SHIFT], {BEAT_SHIFT{1'b0}}};
  assign write = arrives ? wanted : 0;
  assign entry = shifted[ENTRY_BITS-1:0];

  always @(posedge clk) begin
    if (arready) arvalid <= 0;
    if (pending && !loading && !running) begin
      {pending, loading, arvalid} <= 3'b011;
      wanted <= 1;
      address <= table_address;
    end
    if (arrives) begin
      {loading, arvalid} <= {2{!wanted[ENTRIES-1]}};
      wanted <= wanted << 1;
      address <= address + {{ADDRESS_BITS-4{1'b0}}, ENTRY_BYTES[3:0]};
    end
    if (requested) pending <= 1;
    if (reset) {pending, loading, arvalid} <= 0;
  end
endmodule
