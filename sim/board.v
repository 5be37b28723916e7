// The accelerator, its memory, and a host that follows a script: testbench.script, or +script=FILE.
// Each command is a word and two hexadecimal numbers, A and B. Memory addresses count bus words.
//
//   latency A B   memory answers after A cycles, and begins at bus address B
//   stall A B     each channel stalls A percent of the time, with seed B
//   allow A B     the accelerator may write B words from A
//   forbid A B    it may no longer write them
//   fault A B     word A answers with the AXI response B
//   reset 0 0     pulses the reset of the accelerator and its memory
//   store A B     B words follow, for memory from A
//   expect A B    B pairs of a word and a mask follow, which memory from A must match
//   print A B     prints B words from A
//   write A B     register A gets B
//   read A 0      prints register A
//   limit A B     restarts the cycle count; after A cycles, prints register B and fails
//   wait A B      until any bit of B is set in register A; for a B of 0, until the register is 0
//   sleep A 0     for A cycles
//   irq A 0       until the interrupt is high, for at most A cycles; then prints its level
//   quiet 0 0     fails if a burst is open
//   cycles 0 0    prints the cycle count
//   end 0 0       prints PASS
//
// With +progress, it also prints the cycle count now and then, and when a write burst or register write is answered.
module BENCH_board (input wire clk);
  localparam BUS_BITS = `BUS_BITS, BEAT = BUS_BITS / 8, WORDS = `MEMORY_WORDS, WIDTH = `REGISTER_BITS;
  localparam PROGRESS_CYCLES = 2048;

  reg [3:0] power_on = 0;
  wire reset = !power_on[3];
  reg [63:0] base = 0, cycles = 0, limit = ~64'd0, limit_register = 0;
  reg [31:0] latency = 30, stall_percent = 0, seed = 0, faulty_word = 0;
  reg [1:0] fault = 0;

  wire [`MAXI_ADDRESS_BITS-1:0] awaddr, araddr;
  wire [63:0] write_address = awaddr, read_address = araddr;
  wire [63:0] aw_word = (write_address - base) / BEAT, ar_word = (read_address - base) / BEAT;
  wire [7:0] awlen, arlen;
  wire [2:0] awsize, arsize;
  wire [1:0] awburst, arburst, bresp, rresp;
  wire [BUS_BITS-1:0] wdata, rdata;
  wire [BEAT-1:0] wstrb;
  wire awvalid, awready, wlast, wvalid, wready, bvalid, bready, arvalid, arready, rlast, rvalid, rready, memory_idle;

  reg [`SAXI_ADDRESS_BITS-1:0] host_address = 0;
  reg [WIDTH-1:0] host_wdata = 0;
  reg host_awvalid = 0, host_wvalid = 0, host_arvalid = 0;
  wire [WIDTH-1:0] host_rdata;
  wire host_awready, host_wready, host_bvalid, host_arready, host_rvalid, irq;

  `DESIGN accelerator (
    .`CLOCK_PORT(clk), .`RESET_PORT(reset == `RESET_LEVEL),
`ifdef INTERRUPT_PORT
    .`INTERRUPT_PORT(irq),
`endif
    .maxi_awaddr(awaddr), .maxi_awlen(awlen), .maxi_awsize(awsize), .maxi_awburst(awburst),
    .maxi_awvalid(awvalid), .maxi_awready(awready),
    .maxi_wdata(wdata), .maxi_wstrb(wstrb), .maxi_wlast(wlast), .maxi_wvalid(wvalid), .maxi_wready(wready),
    .maxi_bresp(bresp), .maxi_bvalid(bvalid), .maxi_bready(bready),
    .maxi_araddr(araddr), .maxi_arlen(arlen), .maxi_arsize(arsize), .maxi_arburst(arburst),
    .maxi_arvalid(arvalid), .maxi_arready(arready),
    .maxi_rdata(rdata), .maxi_rresp(rresp), .maxi_rlast(rlast), .maxi_rvalid(rvalid), .maxi_rready(rready),
    .saxi_awaddr(host_address), .saxi_awcache(4'd0), .saxi_awprot(3'd0),
    .saxi_awvalid(host_awvalid), .saxi_awready(host_awready),
    .saxi_wdata(host_wdata), .saxi_wstrb({WIDTH/8{1'b1}}), .saxi_wvalid(host_wvalid), .saxi_wready(host_wready),
    .saxi_bvalid(host_bvalid), .saxi_bready(1'b1),
    .saxi_araddr(host_address), .saxi_arcache(4'd0), .saxi_arprot(3'd0),
    .saxi_arvalid(host_arvalid), .saxi_arready(host_arready),
    .saxi_rdata(host_rdata), .saxi_rvalid(host_rvalid), .saxi_rready(1'b1)
  );

  BENCH_dram #(BUS_BITS, WORDS) dram (
    clk, reset, latency, stall_percent, seed, faulty_word, fault, bresp, rresp,
    aw_word[31:0], awlen, awvalid, awready, wdata, wstrb, wlast, wvalid, wready, bvalid, bready,
    ar_word[31:0], arlen, arvalid, arready, rdata, rlast, rvalid, rready, memory_idle
  );
  BENCH_burst_checker #("write", BEAT, 64'd1 * WORDS * BEAT) aw_rules (
    clk, reset, awvalid, awready, base, write_address, awlen, awsize, awburst
  );
  BENCH_burst_checker #("read", BEAT, 64'd1 * WORDS * BEAT) ar_rules (
    clk, reset, arvalid, arready, base, read_address, arlen, arsize, arburst
  );
  BENCH_hold_checker #("write data", BUS_BITS + BEAT + 1) w_rules (
    clk, reset, wvalid, wready, {wstrb == 0 ? {BUS_BITS{1'b0}} : wdata, wstrb, wlast}
  );

  reg [8*256-1:0] script_name;
  reg [8*8-1:0] command;
  reg [63:0] a, b;
  reg [BUS_BITS-1:0] word, mask;
  reg waiting = 0, shows_progress;
  integer script, items, i;

  initial begin
    if (!$value$plusargs("script=%s", script_name)) script_name = "testbench.script";
    script = $fopen(script_name, "r");
    if (script == 0) begin
      $display("FAIL: cannot open %0s; run in its folder, or give +script=FILE", script_name);
      $finish;
    end
    shows_progress = $test$plusargs("progress");
    if ($test$plusargs("waveform")) begin
      $dumpfile("waveform.vcd");
      $dumpvars(0, accelerator);
    end
  end

  // Answers come in the order of their addresses, and the design has far fewer bursts open than this.
  reg [7:0] open_lengths [0:255];
  reg [7:0] addressed = 0, answered = 0;
  always @(posedge clk)
    if (!reset) begin
      if (awvalid && awready) begin
        open_lengths[addressed] <= awlen;
        addressed <= addressed + 1;
      end
      if (bvalid && bready) answered <= answered + 1;
    end

  task ask(input [63:0] register);
    begin
      host_address <= register * (WIDTH / 8);
      host_arvalid <= 1;
      waiting = 1;
    end
  endtask

  task stop(input [8*60-1:0] last_words);
    begin
      $display("%0s", last_words);
      command = "stopped";
      waiting = 1;
      $finish;
    end
  endtask

  task obey;
    begin
      $fflush;
      items = $fscanf(script, "%s %h %h", command, a, b);
      if (items != 3) command = "";
      case (command)
        "latency": {latency, base} <= {a[31:0], b};
        "stall": {stall_percent, seed} <= {a[31:0], b[31:0]};
        "fault": {faulty_word, fault} <= {a[31:0], b[1:0]};
        "reset": power_on <= 7;
        "allow", "forbid": for (i = 0; i < b; i = i + 1) dram.writable[a + i] = command == "allow";
        "store": for (i = 0; i < b; i = i + 1) begin
          items = $fscanf(script, "%h", word);
          dram.words[a + i] = word;
        end
        "expect": for (i = 0; i < b && !waiting; i = i + 1) begin
          items = $fscanf(script, "%h %h", word, mask);
          if (items != 2 || (dram.words[a + i] & mask) !== word) begin
            $display("byte %0d holds %h, not %h", (a + i) * BEAT, dram.words[a + i] & mask, word);
            stop("FAIL: a result differs from the integer model");
          end
        end
        "print": for (i = 0; i < b; i = i + 1) $display("word %h", dram.words[a + i]);
        "write": begin
          host_address <= a * (WIDTH / 8);
          host_wdata <= b;
          {host_awvalid, host_wvalid} <= 2'b11;
          waiting = 1;
        end
        "read", "wait": ask(a);
        "limit": {cycles, limit, limit_register} = {64'd0, a, b};
        "sleep": waiting = a != 0;
        "irq": waiting = 1;
        "quiet": if (!memory_idle) stop("FAIL: busy fell while a burst was open");
        "cycles": $display("cycles %0d", cycles);
        "end": stop("PASS");
        default: stop("FAIL: the script is damaged or cut short");
      endcase
    end
  endtask

  always @(posedge clk)
    if (reset) begin
      power_on <= power_on + 1;
    end else begin
      cycles = cycles + 1;
      if (command == "wait" && cycles % PROGRESS_CYCLES == 0 && shows_progress) begin
        $display("progress %0d", cycles);
        $fflush;
      end
      if (shows_progress && bvalid && bready) $display("stored %0d %0d", cycles, open_lengths[answered] + 9'd1);
      if (shows_progress && host_bvalid) $display("wrote %0d %0d", cycles, a);
      if (host_awready) host_awvalid <= 0;
      if (host_wready) host_wvalid <= 0;
      if (host_arready) host_arvalid <= 0;
      if (host_bvalid) waiting = 0;
      if (command == "sleep") begin
        a = a - 1;
        waiting = waiting && a != 0;
      end
      if (command == "irq") begin
        waiting = irq !== 1 && a != 0;
        a = a - 1;
        if (!waiting) $display("irq %0d", irq === 1);
      end
      if (host_rvalid) begin
        waiting = 0;
        if (command == "read") $display("register %h", host_rdata);
        else if (command == "timeout") begin
          $display("FAIL: timeout after %0d cycles in step %0d", limit, host_rdata);
          stop("");
        end else if (b == 0 ? host_rdata !== 0 : (host_rdata & b) === 0) begin
          if (cycles > limit) command = "timeout";
          ask(cycles > limit ? limit_register : a);
        end
      end
      if (cycles > limit && cycles - limit > 1000 && waiting && command != "stopped")
        stop("FAIL: the registers do not answer");
      if (!waiting) obey;
    end
endmodule

`ifndef VERILATOR
module BENCH_testbench;
  reg clk = 0;
  always #5 clk = !clk;
  BENCH_board board (clk);
endmodule
`endif
