// A 16 x 16 matrix-vector unit for int8, in three stages: products, their sum, and the accumulator.
module gemv #(
  parameter N = 16
) (
  input  wire             clock,
  input  wire             enable,
  input  wire             restart,  // this cycle's products begin new sums
  input  wire [N*8-1:0]   vec,
  input  wire [N*N*8-1:0] mat,      // row by row
  output wire [N*32-1:0]  acc
);
  reg [1:0] enables, restarts;

  always @(posedge clock) begin
    enables <= {enables[0], enable};
    restarts <= {restarts[0], restart};
  end

  genvar r;
  generate
    for (r = 0; r < N; r = r + 1) begin : rows
      gemv_row #(N) row (
        .clock(clock), .enable(enables[1]), .restart(restarts[1]),
        .a(vec), .b(mat[r*N*8 +: N*8]), .acc(acc[r*32 +: 32])
      );
    end
  endgenerate
endmodule

// One dot product. `enable` and `restart` come two cycles after their operands.
module gemv_row #(
  parameter N = 16
) (
  input  wire           clock,
  input  wire           enable,
  input  wire           restart,
  input  wire [N*8-1:0] a,
  input  wire [N*8-1:0] b,
  output reg  [31:0]    acc
);
  reg [N*16-1:0] next_products, products;
  reg [31:0] next_dot, dot;
  integer i, j;

  always @* begin
    for (i = 0; i < N; i = i + 1)
      next_products[i*16 +: 16] = $signed(a[i*8 +: 8]) * $signed(b[i*8 +: 8]);
  end

  always @* begin
    next_dot = 0;
    for (j = 0; j < N; j = j + 1)
      next_dot = next_dot + {{16{products[j*16 + 15]}}, products[j*16 +: 16]};
  end

  always @(posedge clock) begin
    products <= next_products;
    dot <= next_dot;
    if (enable) acc <= (restart ? 32'd0 : acc) + dot;
  end
endmodule
