// The engine writes a whole batch's results into a ring. When it is done, those of the frames that really came are sent.
module DESIGN_frame_sender #(
  parameter WIDTH = 32,
  parameter WORDS = 4,  // of a frame
  parameter BATCH = 1,
  parameter RING_BITS = 3  // with room for two batches, one is sent while the next is computed
) (
  input  wire                 clk,
  input  wire                 reset,
  input  wire                 arrives,  // an input frame, which is owed a result
  output wire                 has_room,
  input  wire                 batch_taken,
  input  wire                 batch_done,
  input  wire                 write,
  input  wire [RING_BITS-1:0] offset,   // within the batch
  input  wire [WIDTH-1:0]     word,
  output wire [WIDTH-1:0]     tdata,
  output reg                  tvalid,
  input  wire                 tready,
  output reg                  tlast
);
  localparam integer FRAME = WORDS, LAST = WORDS - 1, ROOM = (1 << RING_BITS) - BATCH * WORDS;

  // Each marks a place in the ring, with one more bit, so that a full ring differs from an empty one.
  reg [RING_BITS:0] sent, finished, running, owed;
  reg [RING_BITS-1:0] place;

  wire [RING_BITS:0] unsent = finished - sent;
  wire advance = !tvalid || tready;
  wire is_last = place == LAST[RING_BITS-1:0];

  assign has_room = unsent <= ROOM[RING_BITS:0];

  DESIGN_word_ram #(WIDTH, 1 << RING_BITS, RING_BITS) ring (
    .clk(clk), .write(write), .write_address(finished[RING_BITS-1:0] + offset), .write_data(word),
    .read(advance), .read_address(sent[RING_BITS-1:0]), .read_data(tdata)
  );

  always @(posedge clk) begin
    if (arrives) owed <= owed + FRAME[RING_BITS:0];
    if (batch_taken) running <= owed;
    if (batch_done) finished <= running;
    if (advance) {tvalid, tlast} <= {sent != finished, is_last};
    if (advance && sent != finished) {sent, place} <= {sent + 1'b1, is_last ? {RING_BITS{1'b0}} : place + 1'b1};
    if (reset) {sent, finished, owed, place, tvalid} <= 0;
  end
endmodule
