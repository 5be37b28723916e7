// Clocks the board under Verilator. Everything else happens in board.v, as it does under Icarus Verilog.
#include "Vboard.h"
#include "verilated.h"

int main(int argc, char **argv) {
  VerilatedContext context;
  context.randReset(2);  // registers and RAMs without a reset start as noise
  context.randSeed(1);
  context.traceEverOn(true);
  context.commandArgs(argc, argv);
  Vboard board{&context};
  board.clk = 0;
  while (!context.gotFinish()) {
    board.eval();
    context.timeInc(5);
    board.clk = !board.clk;
  }
  board.final();
}
