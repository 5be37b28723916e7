// AXI read data, queued for the loader. While `clear` is high, the data of open bursts is taken and dropped.
module DESIGN_read_channel #(
  parameter BUS_BITS = 64
) (
  input  wire                clk,
  input  wire                reset,
  input  wire                clear,
  input  wire                announced,
  output wire                allowed,
  output wire                idle,
  input  wire [BUS_BITS-1:0] rdata,
  input  wire                rlast,
  input  wire                rvalid,
  output wire                rready,
  output wire [BUS_BITS-1:0] word,
  output wire                word_valid,
  input  wire                word_taken
);
  reg [4:0] open_bursts;
  wire [2:0] level;
  wire answered = rvalid && rready && rlast;
  wire unused = &level[1:0];

  assign rready = !level[2];
  assign allowed = !open_bursts[4];
  assign idle = open_bursts == 0;

  DESIGN_fifo #(BUS_BITS, 2) words (
    .clk(clk), .clear(clear), .push(rvalid && rready), .data(rdata),
    .pop(word_taken), .head(word), .valid(word_valid), .level(level)
  );

  always @(posedge clk)
    if (reset) open_bursts <= 0;
    else if (announced != answered) open_bursts <= announced ? open_bursts + 1'b1 : open_bursts - 1'b1;
endmodule
