// One write port and one read port, as every FPGA's block RAM has.
// The schedule never uses a word that is read while it is written. The attribute tells Yosys so, and the comment Quartus.
module DESIGN_ram #(
  parameter WIDTH = 8,
  parameter ADDRESS_BITS = 9,
  parameter ZEROED = 0,  // at power-on
  parameter PARTS = 1,   // of a word, each with a write enable
  parameter ULTRA = 0    // 1 asks for the UltraRAM of an UltraScale+
) (
  input  wire                    clk,
  input  wire [PARTS-1:0]        write,
  input  wire [ADDRESS_BITS-1:0] write_address,
  input  wire [WIDTH-1:0]        write_data,
  input  wire [ADDRESS_BITS-1:0] read_address,
  output reg  [WIDTH-1:0]        read_data
);
  localparam PART = WIDTH / PARTS;

  generate
    if (ULTRA != 0) begin : ultra
      (* no_rw_check, ram_style = "ultra" *) reg [WIDTH-1:0] words [0:(1 << ADDRESS_BITS)-1];
      integer p;

      always @(posedge clk) begin
        for (p = 0; p < PARTS; p = p + 1)
          if (write[p]) words[write_address][p*PART +: PART] <= write_data[p*PART +: PART];
        read_data <= words[read_address];
      end
    end else begin : plain
      (* no_rw_check *) reg [WIDTH-1:0] words [0:(1 << ADDRESS_BITS)-1] /* synthesis ramstyle = "no_rw_check" */;
      integer p;

      if (ZEROED != 0) begin : zeroed
        // Quartus gives up a loop after 5,000 turns.
        localparam TURNS = ADDRESS_BITS > 10 ? 1024 : 1 << ADDRESS_BITS;
        genvar first;
        for (first = 0; first < 1 << ADDRESS_BITS; first = first + TURNS) begin : part
          integer i;
          initial for (i = 0; i < TURNS; i = i + 1) words[first + i] = 0;
        end
      end

      always @(posedge clk) begin
        for (p = 0; p < PARTS; p = p + 1)
          if (write[p]) words[write_address][p*PART +: PART] <= write_data[p*PART +: PART];
        read_data <= words[read_address];
      end
    end
  endgenerate
endmodule
