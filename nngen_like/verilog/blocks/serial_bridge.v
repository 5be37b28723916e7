// Joins a stream design to a UART. "H" is answered with the design's hash. "S" and a sample's frame are answered with
// the frame of results. Each answer ends with a CRC-16 of all bytes after the command, in both directions.
// The design is held in reset between samples, so a transfer that breaks off leaves nothing behind.
module DESIGN_serial_bridge #(
  parameter INPUT_BEAT = 4,  // bytes
  parameter INPUT_BYTES = 4,
  parameter OUTPUT_BEAT = 4,
  parameter BIT_CYCLES = 12,
  parameter PATIENCE_BITS = 22,  // a sample is given up after 2**PATIENCE_BITS cycles with no byte
  parameter [31:0] HASH = 0
) (
  input  wire                     clk,
  input  wire                     reset,
  input  wire                     rx,
  output wire                     tx,
  output reg                      core_reset,
  output reg  [8*INPUT_BEAT-1:0]  s_tdata,
  output reg                      s_tvalid,
  output reg                      s_tlast,
  input  wire                     s_tready,
  input  wire [8*OUTPUT_BEAT-1:0] m_tdata,
  input  wire                     m_tvalid,
  input  wire                     m_tlast,
  output wire                     m_tready
);
  localparam [2:0] IDLE = 0, SAMPLE = 1, RESULT = 2, NAME = 3, CHECKSUM = 4;
  localparam integer LONGEST = INPUT_BEAT > OUTPUT_BEAT ? INPUT_BEAT : OUTPUT_BEAT, PLACE_BITS = $clog2(LONGEST + 4);
  localparam integer BEATS = INPUT_BYTES / INPUT_BEAT, BEAT_BITS = $clog2(BEATS + 1);
  localparam integer LAST_IN = INPUT_BEAT - 1, LAST_OUT = OUTPUT_BEAT - 1, LAST_BEAT = BEATS - 1;

  function [15:0] with_byte(input [15:0] sum, input [7:0] data);
    integer n;
    begin
      with_byte = sum ^ {data, 8'd0};
      for (n = 0; n < 8; n = n + 1) with_byte = with_byte << 1 ^ (with_byte[15] ? 16'h1021 : 16'd0);
    end
  endfunction

  reg [2:0] state;
  reg [PLACE_BITS-1:0] place;  // of a byte in its beat
  reg [BEAT_BITS-1:0] beat;
  reg [PATIENCE_BITS:0] silence;
  reg [15:0] checksum;
  reg send;
  reg [7:0] sent_byte;
  wire received, may_send;
  wire [7:0] received_byte;
  wire [8*INPUT_BEAT+7:0] shifted = {received_byte, s_tdata};
  wire [8*OUTPUT_BEAT-1:0] result = m_tdata >> {place, 3'd0};
  wire [31:0] name = HASH >> {place[1:0], 3'd0};
  wire unused = &{shifted[7:0], result, name};

  wire takes = state == SAMPLE && received;
  wire gives = may_send && !send && (state == NAME || state == CHECKSUM || (state == RESULT && m_tvalid));
  wire [PLACE_BITS-1:0] last_place = state == SAMPLE ? LAST_IN[PLACE_BITS-1:0]
    : state == RESULT ? LAST_OUT[PLACE_BITS-1:0] : state == NAME ? 3 : 1;
  wire beat_ends = (takes || gives) && place == last_place;
  wire is_last_beat = beat == LAST_BEAT[BEAT_BITS-1:0];

  assign m_tready = beat_ends && state == RESULT;

  DESIGN_uart #(BIT_CYCLES) uart (
    .clk(clk), .reset(reset), .rx(rx), .received(received), .received_byte(received_byte),
    .tx(tx), .may_send(may_send), .send(send), .sent_byte(sent_byte)
  );

  always @(posedge clk) begin
    core_reset <= state == IDLE;
    silence <= received || state != SAMPLE ? 0 : silence + 1'b1;
    send <= gives;
    sent_byte <= state == RESULT ? result[7:0] : state == NAME ? name[7:0] : checksum[15:8];
    if (s_tready) s_tvalid <= 0;
    if (takes) {s_tdata, s_tvalid, s_tlast} <= {shifted[8*INPUT_BEAT+7:8], beat_ends, is_last_beat};
    if (takes || gives) place <= beat_ends ? 0 : place + 1'b1;
    // The checksum's own high byte only moves the low one up.
    if (takes || send) checksum <= with_byte(checksum, takes ? received_byte : sent_byte);
    if (beat_ends)
      case (state)
        SAMPLE: {state, beat} <= {is_last_beat ? RESULT : SAMPLE, beat + 1'b1};
        RESULT: if (m_tlast) state <= CHECKSUM;
        NAME: state <= CHECKSUM;
        default: state <= IDLE;
      endcase
    if (state == IDLE) begin
      {place, beat, s_tvalid} <= 0;
      checksum <= 16'hffff;
      if (received) state <= received_byte == "S" ? SAMPLE : received_byte == "H" ? NAME : IDLE;
    end
    if (silence[PATIENCE_BITS] || (received && state == RESULT)) state <= IDLE;
    if (reset) {state, send} <= {IDLE, 1'b0};
  end
endmodule
