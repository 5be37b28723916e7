// A small queue whose oldest entry is always on `head`. The caller neither overfills nor overdraws it.
module DESIGN_fifo #(
  parameter WIDTH = 8,
  parameter DEPTH_BITS = 2
) (
  input  wire                clk,
  input  wire                clear,
  input  wire                push,
  input  wire [WIDTH-1:0]    data,
  input  wire                pop,
  output wire [WIDTH-1:0]    head,
  output reg                 valid,
  output reg  [DEPTH_BITS:0] level
);
  // Synthesis would otherwise spend block RAMs on it, which the buffers need.
  (* ram_style = "distributed" *) reg [WIDTH-1:0] entries [0:(1 << DEPTH_BITS)-1];
  reg [DEPTH_BITS-1:0] newest, oldest;

  assign head = entries[oldest];

  always @(posedge clk) begin
    if (push) begin
      entries[newest] <= data;
      newest <= newest + 1'b1;
    end
    if (pop) oldest <= oldest + 1'b1;
    if (push != pop) begin
      level <= push ? level + 1'b1 : level - 1'b1;
      valid <= push || level != 1;
    end
    if (clear) begin
      newest <= 0;
      oldest <= 0;
      level <= 0;
      valid <= 0;
    end
  end
endmodule
