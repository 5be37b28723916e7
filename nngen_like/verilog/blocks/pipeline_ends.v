// The streams of a pipeline that never stops. A sample is let in only if its result will find a place in the queue.
// A sample is one beat. A frame of more is dropped, and `dropped` is high for a cycle.
module DESIGN_pipeline_ends #(
  parameter WIDTH = 32,  // of a result
  parameter LATENCY = 2,  // from a sample's beat to its result; at least 2
  parameter QUEUE_BITS = 3
) (
  input  wire             clk,
  input  wire             reset,
  input  wire             s_tvalid,
  output wire             s_tready,
  input  wire             s_tlast,
  output reg              dropped,
  input  wire [WIDTH-1:0] result,
  output wire [WIDTH-1:0] m_tdata,
  output wire             m_tvalid,
  input  wire             m_tready
);
  reg [LATENCY-1:0] under_way;
  reg [QUEUE_BITS:0] places_taken;
  reg skipping;
  wire [QUEUE_BITS:0] level;
  wire unused = &level;

  wire taken = s_tvalid && s_tready;
  wire enters = taken && s_tlast && !skipping;
  wire leaves = m_tvalid && m_tready;

  assign s_tready = !reset && !places_taken[QUEUE_BITS];

  DESIGN_fifo #(WIDTH, QUEUE_BITS) results (
    .clk(clk), .clear(reset), .push(under_way[LATENCY-1]), .data(result),
    .pop(leaves), .head(m_tdata), .valid(m_tvalid), .level(level)
  );

  always @(posedge clk) begin
    under_way <= {under_way[LATENCY-2:0], enters};
    dropped <= taken && !s_tlast && !skipping;
    if (taken) skipping <= !s_tlast;
    if (enters != leaves) places_taken <= enters ? places_taken + 1'b1 : places_taken - 1'b1;
    if (reset) {under_way, places_taken, skipping, dropped} <= 0;
  end
endmodule
