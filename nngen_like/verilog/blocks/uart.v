// 8 data bits, no parity, 1 stop bit. The receiver samples the middle of each bit.
module DESIGN_uart #(
  parameter BIT_CYCLES = 12
) (
  input  wire       clk,
  input  wire       reset,
  input  wire       rx,
  output reg        received,  // for one cycle
  output reg  [7:0] received_byte,
  output wire       tx,
  output wire       may_send,
  input  wire       send,
  input  wire [7:0] sent_byte
);
  localparam integer BITS = $clog2(BIT_CYCLES), WHOLE = BIT_CYCLES - 1, HALF = BIT_CYCLES / 2 - 1;

  reg [1:0] line;  // rx, brought onto the clock
  reg [BITS-1:0] rx_wait, tx_wait;
  reg [3:0] rx_left, tx_left;
  reg [8:0] inverted = 0;  // so that the line is idle from power-on

  assign tx = !inverted[0];
  assign may_send = tx_left == 0;

  always @(posedge clk) begin
    line <= {line[0], rx};
    received <= 0;
    rx_wait <= rx_wait - 1'b1;
    if (rx_left == 0) begin
      rx_wait <= HALF[BITS-1:0];
      if (!line[1]) rx_left <= 10;
    end else if (rx_wait == 0) begin
      rx_wait <= WHOLE[BITS-1:0];
      rx_left <= rx_left == 10 && line[1] ? 4'd0 : rx_left - 1'b1;  // a glitch is no start bit
      if (rx_left == 1) received <= line[1];
      else received_byte <= {line[1], received_byte[7:1]};
    end

    tx_wait <= tx_wait - 1'b1;
    if (may_send) begin
      tx_wait <= WHOLE[BITS-1:0];
      if (send) {tx_left, inverted} <= {4'd10, ~sent_byte, 1'b1};
    end else if (tx_wait == 0) begin
      tx_wait <= WHOLE[BITS-1:0];
      {tx_left, inverted} <= {tx_left - 1'b1, inverted >> 1};
    end
    if (reset) {rx_left, tx_left, inverted, received} <= 0;
  end
endmodule
