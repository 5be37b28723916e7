// Clocks a LiteX system under Verilator, and joins its UART to standard input and output.
// Its argument is the cycles after which it gives up, if no byte has moved.
#include <poll.h>
#include <unistd.h>

#include <cstdlib>

#include "Vboard.h"
#include "verilated.h"

int main(int, char **argv) {
  VerilatedContext context;
  Vboard board{&context};
  pollfd input{STDIN_FILENO, POLLIN, 0};
  unsigned char bytes[4096];
  ssize_t next = 0, count = 0;
  board.serial_source_ready = 1;
  for (long long cycle = 0, moved = 0, patience = atoll(argv[1]); cycle - moved < patience; cycle++) {
    if (next == count && cycle > 0 && cycle % 256 == 0 && poll(&input, 1, 0) > 0) {
      if ((count = read(STDIN_FILENO, bytes, sizeof bytes)) <= 0) return 0;
      next = 0;
    }
    board.serial_sink_valid = next < count;
    board.serial_sink_data = next < count ? bytes[next] : 0;
    board.clk = 0;
    board.eval();
    if (board.serial_sink_valid && board.serial_sink_ready) next++, moved = cycle;
    if (board.serial_source_valid) {
      if (write(STDOUT_FILENO, &board.serial_source_data, 1) != 1) return 0;
      moved = cycle;
    }
    board.clk = 1;
    board.eval();
  }
  return 1;
}
