// Runs one unit's program. It prepares the next descriptor while the unit works on the current one.
// A fetch takes two cycles, since the ROM's output is registered. While `clear` is high, the first one is under way.
// IF, JUMP and SKIP pass over the commands that the scalars, such as a batch's lengths, leave no work for.
module DESIGN_sequencer #(
  parameter ADDRESS_BITS = 8,
  parameter COUNT_BITS = 8,
  parameter LOOP_DEPTH = 1
) (
  input  wire                    clk,
  input  wire                    clear,
  output wire                    fetch,
  output wire [ADDRESS_BITS-1:0] address,
  input  wire [2:0]              opcode,
  input  wire [COUNT_BITS-1:0]   repeats,
  input  wire [ADDRESS_BITS-1:0] distance,
  input  wire                    tested,     // `live` says whether the queued guard holds
  input  wire                    live,
  input  wire                    drained,    // every command so far has been counted as done
  output wire                    skip,
  output wire                    update,     // apply the instruction to the next descriptor
  input  wire                    may_start,  // the next descriptor's waits are over
  output wire                    take,       // make it the current descriptor
  output reg                     start,
  input  wire                    finish,
  output reg                     busy,
  output wire                    done
);
  localparam [2:0] SET = 0, ISSUE = 1, LOOP = 2, END = 3, IF = 4, JUMP = 5, SKIP = 6;

  reg [1:0] fetched;
  reg prepared, cleared_to_start, halted;
  reg [ADDRESS_BITS-1:0] following;  // the instruction after the one that is executed
  reg [ADDRESS_BITS-1:0] ahead;
  // The loop stack; entry 0 is the innermost loop.
  reg [LOOP_DEPTH-1:0] in_loop;
  reg [LOOP_DEPTH*COUNT_BITS-1:0] remaining;
  reg [LOOP_DEPTH*ADDRESS_BITS-1:0] bodies;

  wire must_wait = (opcode == IF && !tested) || (opcode == SKIP && !drained);
  wire execute = fetched[1] && !prepared && !halted && !must_wait;
  assign skip = execute && opcode == SKIP;
  assign fetch = clear || !fetched[1] || execute;
  assign address = clear ? 0 : ahead;
  assign update = execute && (opcode == SET || opcode == ISSUE);
  assign take = cleared_to_start && !busy;
  assign done = halted && !busy;

  always @(posedge clk) begin
    if (fetch) begin
      {following, ahead} <= {ahead, ahead + 1'b1};
      fetched <= {fetched[0], 1'b1};
    end
    if (execute && opcode == ISSUE) prepared <= 1;
    if (execute && (opcode == JUMP || (opcode == IF && !live))) begin
      ahead <= following + distance;
      fetched <= 0;
    end
    if (execute && opcode == LOOP) begin
      in_loop <= ~(~in_loop << 1);
      remaining <= remaining << COUNT_BITS;
      remaining[COUNT_BITS-1:0] <= repeats;
      bodies <= bodies << ADDRESS_BITS;
      bodies[ADDRESS_BITS-1:0] <= following;
    end
    if (execute && opcode == END) begin
      if (!in_loop[0]) begin
        halted <= 1;
      end else if (remaining[COUNT_BITS-1:0] != 0) begin
        remaining[COUNT_BITS-1:0] <= remaining[COUNT_BITS-1:0] - 1'b1;
        ahead <= bodies[ADDRESS_BITS-1:0];
        fetched <= 0;
      end else begin
        in_loop <= in_loop >> 1;
        remaining <= remaining >> COUNT_BITS;
        bodies <= bodies >> ADDRESS_BITS;
      end
    end

    cleared_to_start <= prepared && may_start && !take;
    start <= take;
    if (finish) busy <= 0;
    if (take) begin
      prepared <= 0;
      busy <= 1;
    end

    if (clear) begin
      {prepared, cleared_to_start, halted, start, busy} <= 0;
      fetched <= 1;
      ahead <= 1;
      in_loop <= 0;
    end
  end
endmodule
