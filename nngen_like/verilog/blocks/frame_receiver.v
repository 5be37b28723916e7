// Gathers frames in a ring, and hands the engine all that wait, up to BATCH, as one batch. While a further one is
// coming in without a pause, the batch waits for it.
// A frame whose tlast is early or late is dropped, and `dropped` is high for a cycle.
module DESIGN_frame_receiver #(
  parameter WIDTH = 32,
  parameter WORDS = 4,  // of a frame
  parameter BATCH = 1,
  parameter RING_BITS = 3,  // it holds two batches
  parameter COUNT_BITS = 1
) (
  input  wire                 clk,
  input  wire                 reset,
  input  wire [WIDTH-1:0]     tdata,
  input  wire                 tvalid,
  output wire                 tready,
  input  wire                 tlast,
  output reg                  dropped,
  output wire                 arrives,      // a whole frame has
  output wire                 has_batch,
  input  wire                 batch_taken,  // the one before it may then be overwritten
  input  wire                 read,
  input  wire [RING_BITS-1:0] offset,       // within the batch
  output wire [WIDTH-1:0]     word
);
  localparam integer LAST = WORDS - 1, MOST = BATCH;

  reg [RING_BITS-1:0] running, next_batch, frame, place;
  reg [COUNT_BITS-1:0] waiting;
  reg skipping;  // the rest of a frame that is too long

  wire taken = tvalid && tready && !skipping;
  wire is_last = place == LAST[RING_BITS-1:0];
  wire [RING_BITS-1:0] address = frame + place;

  assign tready = !reset && waiting != MOST[COUNT_BITS-1:0];
  assign arrives = taken && tlast && is_last;
  assign has_batch = waiting != 0 && !arrives && (!tvalid || !tready || skipping || dropped);

  DESIGN_word_ram #(WIDTH, 1 << RING_BITS, RING_BITS) ring (
    .clk(clk), .write(taken), .write_address(address), .write_data(tdata),
    .read(read), .read_address(running + offset), .read_data(word)
  );

  always @(posedge clk) begin
    dropped <= taken && tlast != is_last;
    if (tvalid && tready) skipping <= !tlast && (skipping || is_last);
    if (taken) place <= tlast || is_last ? {RING_BITS{1'b0}} : place + 1'b1;
    if (arrives) {frame, waiting} <= {address + 1'b1, waiting + 1'b1};
    if (batch_taken) {running, next_batch, waiting} <= {next_batch, frame, {COUNT_BITS{1'b0}}};
    if (reset) {next_batch, frame, place, waiting, skipping, dropped} <= 0;
  end
endmodule
