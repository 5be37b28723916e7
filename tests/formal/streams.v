// The queue, and the ports of stream designs.

module queue #(parameter DEPTH_BITS = 2) (input clk, reset, push, pop, data);
  wire head, valid;
  wire [DEPTH_BITS:0] level, count;

  starts_in_reset begins (clk, reset);
  DESIGN_fifo #(1, DEPTH_BITS) fifo (clk, reset, push, data, pop, head, valid, level);
  in_order #(1, DEPTH_BITS + 1) items (clk, reset, push, pop, data, head, count);

  always @* if (!reset) begin
    assume(!(push && level[DEPTH_BITS]) && !(pop && !valid));
    assert(level == count && valid == (count != 0));
  end
endmodule

// Only a frame of the right length arrives. Any other is flagged, once.
module stream_in #(parameter WORDS = 3) (input clk, reset, tvalid, tlast, takes);
  wire tready, dropped, arrives, has_batch;
  wire moves = tvalid && tready;
  reg [2:0] beats;
  reg went_wrong;

  starts_in_reset begins (clk, reset);
  DESIGN_frame_receiver #(1, WORDS, 2, 4, 2) receiver (
    .clk(clk), .reset(reset), .tdata(1'b0), .tvalid(tvalid), .tready(tready), .tlast(tlast), .dropped(dropped),
    .arrives(arrives), .has_batch(has_batch), .batch_taken(takes && has_batch), .read(1'b0), .offset(4'd0)
  );

  always @(posedge clk) begin
    beats <= reset || (moves && tlast) ? 0 : beats + (moves && beats < WORDS);
    went_wrong <= !reset && moves && (tlast ? beats < WORDS - 1 : beats == WORDS - 1);
  end

  always @* if (!reset) assert(arrives == (moves && tlast && beats == WORDS - 1) && dropped == went_wrong);
endmodule

// Each frame that arrived gets one frame of results, whose beats wait for tready.
module stream_out #(parameter WORDS = 2) (input clk, reset, comes, takes, finishes, tready, write, word);
  wire has_room, tdata, tvalid, tlast;
  reg waits, runs;
  reg [2:0] owed;
  reg [1:0] beat;
  wire arrives = comes && !waits, taken = takes && waits && !runs && has_room, done = finishes && runs;
  wire moves = tvalid && tready;

  starts_in_reset begins (clk, reset);
  DESIGN_frame_sender #(1, WORDS, 1, 2) sender (
    .clk(clk), .reset(reset), .arrives(arrives), .has_room(has_room), .batch_taken(taken), .batch_done(done),
    .write(write && runs), .offset({1'b0, word}), .word(word), .tdata(tdata), .tvalid(tvalid), .tready(tready),
    .tlast(tlast)
  );
  held #(2) beats (clk, reset, tvalid, tready, {tdata, tlast});

  always @(posedge clk) begin
    {waits, runs} <= {arrives || (waits && !taken), taken || (runs && !done)};
    owed <= owed + done - (moves && tlast);
    if (moves) beat <= tlast ? 0 : beat + 1'b1;
    if (reset) {waits, runs, owed, beat} <= 0;
  end

  always @* if (!reset) assert(owed <= 3 && (!tvalid || (owed != 0 && tlast == (beat == WORDS - 1))));
endmodule

// An unrolled design's pipeline cannot stop, and still no result is lost.
module unrolled_ends (input clk, reset, s_tvalid, s_tlast, s_tdata, m_tready);
  wire s_tready, m_tdata, m_tvalid;
  reg [2:0] pipeline;
  reg skipping;

  starts_in_reset begins (clk, reset);
  DESIGN_pipeline_ends #(1, 3, 2) ends (
    .clk(clk), .reset(reset), .s_tvalid(s_tvalid), .s_tready(s_tready), .s_tlast(s_tlast), .result(pipeline[2]),
    .m_tdata(m_tdata), .m_tvalid(m_tvalid), .m_tready(m_tready)
  );
  held #(1) results (clk, reset, m_tvalid, m_tready, m_tdata);
  in_order #(1, 4) samples (
    clk, reset, s_tvalid && s_tready && s_tlast && !skipping, m_tvalid && m_tready, s_tdata, m_tdata,
  );

  always @(posedge clk) begin
    pipeline <= {pipeline, s_tdata};
    skipping <= !reset && (s_tvalid && s_tready ? !s_tlast : skipping);
  end
endmodule
