// Rules that several proofs share. Every proof starts in reset, and its inputs are otherwise free.

// What is offered stays, unchanged, until it is taken.
module held #(parameter WIDTH = 1, parameter ASSUMED = 0) (
  input clk, reset, valid, ready,
  input [WIDTH-1:0] payload
);
  reg waited = 0;
  reg [WIDTH-1:0] before;
  wire holds = reset || !waited || (valid && payload == before);

  always @(posedge clk) {waited, before} <= {valid && !ready && !reset, payload};
  always @* if (ASSUMED) assume(holds); else assert(holds);
endmodule

// Items leave in the order that they came, each once. It follows any one of them, and so all.
module in_order #(parameter WIDTH = 1, parameter BITS = 5) (
  input clk, reset, enters, leaves,
  input [WIDTH-1:0] entering, leaving,
  output reg [BITS-1:0] count
);
  (* anyseq *) wire picks;
  reg follows;
  reg [BITS-1:0] ahead;
  reg [WIDTH-1:0] item;

  always @(posedge clk) begin
    count <= count + enters - leaves;
    if (follows && leaves) {follows, ahead} <= {ahead != 0, ahead - 1'b1};
    if (!follows && enters && picks) {follows, ahead, item} <= {1'b1, count - leaves, entering};
    if (reset) {count, follows} <= 0;
  end

  always @* if (!reset && leaves) assert(count != 0 && (!follows || ahead != 0 || leaving == item));
endmodule

module starts_in_reset (input clk, reset);
  reg has_begun = 0;
  always @(posedge clk) has_begun <= 1;
  always @* assume(has_begun || reset);
endmodule
