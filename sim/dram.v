// Memory behind AXI4, with latency and random stalls. It takes 8 open bursts each way.
// A write is visible only once it is answered, so a design that does not wait for answers reads stale data.
module BENCH_dram #(
  parameter BUS_BITS = 64,
  parameter WORDS = 1024
) (
  input  wire                  clk,
  input  wire                  reset,
  input  wire [31:0]           latency,
  input  wire [31:0]           stall_percent,
  input  wire [31:0]           seed,  // an odd one also takes no write address before its data
  input  wire [31:0]           faulty_word,
  input  wire [1:0]            fault,
  output reg  [1:0]            bresp,
  output reg  [1:0]            rresp,
  input  wire [31:0]           aw_word,
  input  wire [7:0]            awlen,
  input  wire                  awvalid,
  output reg                   awready,
  input  wire [BUS_BITS-1:0]   wdata,
  input  wire [BUS_BITS/8-1:0] wstrb,
  input  wire                  wlast,
  input  wire                  wvalid,
  output reg                   wready,
  output reg                   bvalid,
  input  wire                  bready,
  input  wire [31:0]           ar_word,
  input  wire [7:0]            arlen,
  input  wire                  arvalid,
  output reg                   arready,
  output reg  [BUS_BITS-1:0]   rdata,
  output reg                   rlast,
  output reg                   rvalid,
  input  wire                  rready,
  output reg                   idle
);
  localparam OPEN = 8, BEATS = 4096;

  reg [BUS_BITS-1:0] words [0:WORDS-1];
  reg writable [0:WORDS-1];

  // Queues are rings, indexed by counts that only grow.
  integer reads_in, reads_out, read_beat;
  integer read_word [0:OPEN-1], read_last [0:OPEN-1];
  reg [63:0] read_due [0:OPEN-1];
  reg [BUS_BITS-1:0] as_asked [0:OPEN*256-1];

  integer writes_in, writes_paired, writes_out, beats_in, beats_paired, beats_out;
  integer write_word [0:OPEN-1], write_last [0:OPEN-1];
  reg [63:0] write_due [0:OPEN-1];
  reg [BUS_BITS-1:0] beat_data [0:BEATS-1];
  reg [BUS_BITS/8-1:0] beat_strobes [0:BEATS-1];
  reg beat_is_last [0:BEATS-1];

  reg [63:0] now;
  reg [31:0] noise, seed_in_use;
  reg [4:0] willing;
  integer i, lane, slot;

  task roll;
    begin
      noise = noise ^ (noise << 13);
      noise = noise ^ (noise >> 17);
      noise = noise ^ (noise << 5);
    end
  endtask

  task fail(input [8*80-1:0] reason);
    begin
      $display("FAIL: %0s", reason);
      $finish;
    end
  endtask

  initial begin
    noise = 1;
    seed_in_use = 0;
    for (i = 0; i < WORDS; i = i + 1) begin
      roll;
      words[i] = {BUS_BITS/32{noise}};
      writable[i] = 0;
    end
  end

  task serve_reads;
    begin
      if (arvalid && arready) begin
        slot = reads_in % OPEN;
        read_word[slot] = ar_word;
        read_last[slot] = arlen;
        read_due[slot] = now + latency - 1;
        for (i = 0; i <= arlen; i = i + 1) as_asked[slot*256 + i] = words[ar_word + i];
        reads_in = reads_in + 1;
      end
      if (rvalid && rready) begin
        rvalid <= 0;
        read_beat = rlast ? 0 : read_beat + 1;
        if (rlast) reads_out = reads_out + 1;
      end
      slot = reads_out % OPEN;
      if ((!rvalid || rready) && reads_out != reads_in && read_due[slot] <= now && willing[0]) begin
        if (as_asked[slot*256 + read_beat] !== words[read_word[slot] + read_beat])
          fail("memory was written under a read that was still open");
        rdata <= as_asked[slot*256 + read_beat];
        rlast <= read_beat == read_last[slot];
        rresp <= read_word[slot] + read_beat == faulty_word ? fault : 0;
        rvalid <= 1;
      end
      arready <= reads_in - reads_out < OPEN && willing[1];
    end
  endtask

  task commit;
    for (i = 0; i <= write_last[slot]; i = i + 1) begin
      if (beat_strobes[beats_out % BEATS] != 0 && !writable[write_word[slot] + i])
        fail("a write outside the outputs and scratch memory");
      for (lane = 0; lane < BUS_BITS / 8; lane = lane + 1)
        if (beat_strobes[beats_out % BEATS][lane])
          words[write_word[slot] + i][8*lane +: 8] = beat_data[beats_out % BEATS][8*lane +: 8];
      beats_out = beats_out + 1;
    end
  endtask

  task serve_writes;
    begin
      if (awvalid && awready) begin
        write_word[writes_in % OPEN] = aw_word;
        write_last[writes_in % OPEN] = awlen;
        writes_in = writes_in + 1;
      end
      if (wvalid && wready) begin
        beat_data[beats_in % BEATS] = wdata;
        beat_strobes[beats_in % BEATS] = wstrb;
        beat_is_last[beats_in % BEATS] = wlast;
        beats_in = beats_in + 1;
      end
      slot = writes_paired % OPEN;
      if (writes_paired != writes_in && beats_in - beats_paired > write_last[slot]) begin
        for (i = 0; i <= write_last[slot]; i = i + 1)
          if (beat_is_last[(beats_paired + i) % BEATS] != (i == write_last[slot])) fail("WLAST is misplaced");
        beats_paired = beats_paired + write_last[slot] + 1;
        write_due[slot] = now + latency - 1;
        writes_paired = writes_paired + 1;
      end
      if (bvalid && bready) begin
        bvalid <= 0;
        writes_out = writes_out + 1;
      end
      slot = writes_out % OPEN;
      if ((!bvalid || bready) && writes_out != writes_paired && write_due[slot] <= now && willing[2]) begin
        commit;
        bresp <= faulty_word - write_word[slot] <= write_last[slot] ? fault : 0;
        bvalid <= 1;
      end
      wready <= beats_in - beats_paired < 512 && willing[3];
      awready <= writes_in - writes_out < OPEN && willing[4]
              && (stall_percent == 0 || !seed[0] || (writes_paired == writes_in && beats_in != beats_paired));
    end
  endtask

  always @(posedge clk)
    if (reset) begin
      {reads_in, reads_out, read_beat, writes_in, writes_paired, writes_out, beats_in, beats_paired, beats_out} = 0;
      now = 0;
      {awready, wready, bvalid, arready, rvalid} <= 0;
      idle <= 1;
    end else begin
      now = now + 1;
      if (seed != seed_in_use) noise = 2 * seed + 1;
      seed_in_use = seed;
      willing = 5'b11111;
      if (stall_percent != 0)
        for (i = 0; i < 5; i = i + 1) begin
          roll;
          willing[i] = noise % 100 >= stall_percent;
        end
      serve_reads;
      serve_writes;
      idle <= reads_in == reads_out && writes_in == writes_out && beats_in == beats_out;
    end
endmodule
