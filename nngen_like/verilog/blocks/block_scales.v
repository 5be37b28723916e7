// The scales and zero points of weights that come as 4-bit codes. A bus word of their entries leads each group of blocks.
// While `wanted` is high, the next bus word is such a word. `entry` is that of a chunk, one cycle after its `step`.
module DESIGN_block_scales #(
  parameter BUS_BITS = 64,
  parameter CHUNK_BITS = 2,
  parameter ENTRY_BITS = 16
) (
  input  wire                  clk,
  input  wire                  start,
  input  wire [CHUNK_BITS-1:0] block_chunks,  // 0 for weights that have no scales
  output reg                   wanted,
  input  wire                  taken,
  input  wire [BUS_BITS-1:0]   bus_word,
  input  wire                  step,
  input  wire                  row_ends,
  output reg  [ENTRY_BITS-1:0] entry
);
  reg [BUS_BITS-1:0] entries;
  reg [$clog2(BUS_BITS / ENTRY_BITS)-1:0] block;
  reg [CHUNK_BITS-1:0] chunks_left;

  wire block_ends = chunks_left == 1;

  always @(posedge clk) begin
    entry <= entries[ENTRY_BITS-1:0];
    if (step) begin
      chunks_left <= block_ends ? block_chunks : chunks_left - 1'b1;
      if (block_ends) {entries, block} <= {entries >> ENTRY_BITS, block + 1'b1};
      wanted <= block_chunks != 0 && (row_ends || (block_ends && &block));
    end
    if (taken) begin
      {entries, chunks_left} <= {bus_word, block_chunks};
      {wanted, block} <= 0;
    end
    if (start) wanted <= block_chunks != 0;
  end
endmodule
