// Reads a program ahead of its use. It shares an AXI master with the read unit, and asks only for what it has room for,
// so its data never stands on the bus. Addresses count bus words. While `clear` is high, open bursts are dropped.
module DESIGN_program_fetch #(
  parameter ADDRESS_BITS = 29,
  parameter BUS_BITS = 64,
  parameter BURST_BITS = 5  // bursts end at multiples of 2**BURST_BITS words, and there is room for four
) (
  input  wire                    clk,
  input  wire                    reset,
  input  wire                    clear,
  input  wire [ADDRESS_BITS-1:0] first_word,
  input  wire [ADDRESS_BITS-1:0] words,
  output wire                    idle,
  // the read unit
  input  wire [ADDRESS_BITS-1:0] unit_address,
  input  wire [7:0]              unit_length,
  input  wire                    unit_arvalid,
  output wire                    unit_arready,
  output wire                    unit_rvalid,
  input  wire                    unit_rready,
  // the bus
  output reg  [ADDRESS_BITS-1:0] address,
  output reg  [7:0]              length,
  output reg                     arvalid,
  input  wire                    arready,
  input  wire [BUS_BITS-1:0]     rdata,
  input  wire                    rlast,
  input  wire                    rvalid,
  output wire                    rready,
  // the program
  output wire [BUS_BITS-1:0]     word,
  output wire                    word_valid,
  input  wire                    word_taken
);
  localparam [ADDRESS_BITS-1:0] IN_BURST = ~({ADDRESS_BITS{1'b1}} << BURST_BITS);

  reg [ADDRESS_BITS-1:0] cursor, remaining;
  reg [BURST_BITS+2:0] promised;  // words that are asked for, and not yet taken
  reg [BURST_BITS:0] size;
  reg sized, wants;
  wire is_own, awaiting;
  wire [5:0] open_bursts;
  wire [BURST_BITS+2:0] level;
  wire unused = &{open_bursts, level};

  wire [BURST_BITS:0] room = {1'b0, ~cursor[BURST_BITS-1:0]} + 1'b1;
  wire is_last = (remaining >> BURST_BITS) == 0 && remaining[BURST_BITS:0] < room;
  wire asks = wants && !arvalid && !clear;
  wire [ADDRESS_BITS+7:0] wide_size = {{ADDRESS_BITS+7-BURST_BITS{1'b0}}, size};
  wire unused_size = &wide_size;

  assign unit_arready = !arvalid && !asks;
  assign unit_rvalid = rvalid && !is_own;
  assign rready = awaiting && (is_own || unit_rready);
  assign idle = !awaiting;

  DESIGN_fifo #(1, 5) owners (
    .clk(clk), .clear(reset), .push(asks || (unit_arvalid && unit_arready)), .data(asks),
    .pop(rvalid && rready && rlast), .head(is_own), .valid(awaiting), .level(open_bursts)
  );
  DESIGN_fifo #(BUS_BITS, BURST_BITS + 2) fetched (
    .clk(clk), .clear(clear), .push(rvalid && is_own), .data(rdata),
    .pop(word_taken), .head(word), .valid(word_valid), .level(level)
  );

  always @(posedge clk) begin
    size <= is_last ? remaining[BURST_BITS:0] : room;
    sized <= 1;
    wants <= sized && size != 0 && promised <= 3 << BURST_BITS;
    promised <= promised + (asks ? {2'b00, size} : 0) - {{BURST_BITS+2{1'b0}}, word_taken};
    if (arready) arvalid <= 0;
    if (unit_arvalid && unit_arready) {arvalid, address, length} <= {1'b1, unit_address, unit_length};
    if (asks) begin
      {arvalid, address, length} <= {1'b1, cursor, wide_size[7:0] - 1'b1};
      cursor <= (cursor | IN_BURST) + 1'b1;
      remaining <= remaining - wide_size[ADDRESS_BITS-1:0];
      {sized, wants} <= 0;
    end
    if (clear) begin
      {cursor, remaining} <= {first_word, words};
      {promised, sized, wants} <= 0;
    end
    if (reset) arvalid <= 0;
  end
endmodule
