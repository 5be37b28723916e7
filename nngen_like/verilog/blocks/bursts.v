// Cuts a command's runs of bus words into AXI bursts. Addresses count bus words.
// Bursts end at multiples of 2**PAGE_BITS words, which keeps them within 256 beats and within 4 KiB.
// `clear` stops new bursts; one that is already offered stays until it is taken, as AXI demands.
module DESIGN_bursts #(
  parameter ADDRESS_BITS = 29,
  parameter BEATS_BITS = 9,  // more than 8
  parameter PAGE_BITS = 8
) (
  input  wire                    clk,
  input  wire                    reset,
  input  wire                    clear,
  input  wire                    start,
  output wire                    finish,
  input  wire [ADDRESS_BITS-1:0] base,
  input  wire [ADDRESS_BITS-1:0] run_offset,
  input  wire [BEATS_BITS-1:0]   run_beats,  // less one
  input  wire                    run_is_last,
  output wire                    next_run,
  input  wire                    allowed,
  output reg                     announced,  // in the first cycle of `valid`
  output reg                     valid,
  input  wire                    ready,
  output reg  [ADDRESS_BITS-1:0] address,
  output reg  [7:0]              length,
  output reg                     ends_command,
  output wire                    idle
);
  localparam [ADDRESS_BITS-1:0] IN_PAGE = ~({ADDRESS_BITS{1'b1}} << PAGE_BITS);

  reg active, cutting, cutting_last;
  reg [ADDRESS_BITS-1:0] cursor;
  reg [BEATS_BITS-1:0] remaining;

  wire [BEATS_BITS-1:0] room = {{BEATS_BITS-PAGE_BITS{1'b0}}, ~cursor[PAGE_BITS-1:0]};
  wire fits = remaining <= room;
  wire offer = cutting && !valid && allowed && !clear;

  assign next_run = active && !cutting;
  assign finish = next_run && run_is_last;
  assign idle = !cutting && !valid;

  always @(posedge clk) begin
    if (start) active <= 1;
    if (finish) active <= 0;
    if (next_run) begin
      cutting <= 1;
      cutting_last <= run_is_last;
      cursor <= base + run_offset;
      remaining <= run_beats;
    end
    if (ready) valid <= 0;
    announced <= offer;
    if (offer) begin
      valid <= 1;
      address <= cursor;
      length <= fits ? remaining[7:0] : room[7:0];
      ends_command <= fits && cutting_last;
      cutting <= !fits;
      cursor <= (cursor | IN_PAGE) + 1'b1;
      remaining <= remaining + ~room;
    end
    if (clear) {active, cutting} <= 0;
    if (reset) {valid, announced} <= 0;
  end
endmodule
