// A board's top level behind a pseudo-terminal. Arguments: the terminal's descriptor, and the cycles of a bit.
#include <poll.h>
#include <unistd.h>

#include <cstdlib>

#include "Vboard.h"
#include "verilated.h"

int main(int, char **argv) {
  VerilatedContext context;
  context.randReset(2);
  Vboard board{&context};
  pollfd terminal{atoi(argv[1]), POLLIN, 0};
  const int bit = atoi(argv[2]);
  int to_board = 0, sent_for = 10 * bit, heard_for = -1;
  unsigned char byte, heard = 0;
  for (long cycle = 0;; cycle++) {
    bool may_send = sent_for >= 10 * bit && cycle > 2000 && (sent_for++ - 10 * bit) % 256 == 0;
    if (may_send && poll(&terminal, 1, 0) > 0 && read(terminal.fd, &byte, 1) == 1) {
      to_board = 0x200 | byte << 1;
      sent_for = 0;
    }
    board.rx = sent_for < 10 * bit ? to_board >> sent_for++ / bit & 1 : 1;
    for (int level : {0, 1}) {
      board.oscillator = level;
      board.eval();
    }
    if (heard_for < 0 && board.tx) continue;
    if (++heard_for % bit != bit / 2) continue;
    if (heard_for < 9 * bit) {
      heard = heard >> 1 | board.tx << 7;
    } else {
      heard_for = -1;
      if (!board.tx || write(terminal.fd, &heard, 1) != 1) return 1;
    }
  }
}
