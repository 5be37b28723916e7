// Unsigned long division, one quotient bit a stage. It takes DIVIDEND_BITS cycles. Anything divided by 0 is 0.
module DESIGN_divider #(
  parameter DIVIDEND_BITS = 8,
  parameter DIVISOR_BITS = 8
) (
  input  wire                     clk,
  input  wire [DIVIDEND_BITS-1:0] dividend,
  input  wire [DIVISOR_BITS-1:0]  divisor,
  output wire [DIVIDEND_BITS-1:0] quotient
);
  genvar s;
  generate
    for (s = 0; s < DIVIDEND_BITS; s = s + 1) begin : stage
      // The quotient's bits enter `digits` at the bottom as the dividend's leave at the top.
      wire [DIVIDEND_BITS-1:0] digits_in;
      wire [DIVISOR_BITS-1:0] rest_in, by_in;
      reg [DIVIDEND_BITS-1:0] digits;
      reg [DIVISOR_BITS-1:0] rest, by;

      if (s == 0) begin : first
        assign {rest_in, digits_in, by_in} = {{DIVISOR_BITS{1'b0}}, dividend, divisor};
      end else begin : later
        assign {rest_in, digits_in, by_in} = {stage[s-1].rest, stage[s-1].digits, stage[s-1].by};
      end

      wire [DIVISOR_BITS:0] trial = {rest_in, digits_in[DIVIDEND_BITS-1]};
      wire [DIVISOR_BITS:0] reduced = trial - {1'b0, by_in};
      wire fits = !reduced[DIVISOR_BITS];

      always @(posedge clk) begin
        rest <= fits ? reduced[DIVISOR_BITS-1:0] : trial[DIVISOR_BITS-1:0];
        digits <= digits_in << 1;
        digits[0] <= fits;
        by <= by_in;
      end
    end
  endgenerate

  wire unused = &stage[DIVIDEND_BITS-1].rest;
  assign quotient = stage[DIVIDEND_BITS-1].by == 0 ? 0 : stage[DIVIDEND_BITS-1].digits;
endmodule
