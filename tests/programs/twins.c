// twins ROUNDS: reaches leaf through left once and right twice a round. The two stacks have the
// same depth and size, and differ only in one return address.
#include "program.h"

REAL void leaf(void) { KEEP_FRAME(); }

REAL void shared(void) {
  volatile char locals[3000];
  locals[0] = 0;
  leaf();
  locals[1] = locals[0];
}

REAL void left(void) {
  shared();
  KEEP_FRAME();
}

REAL void right(void) {
  shared();
  KEEP_FRAME();
}

int main(int argc, char** argv) {
  static void (*volatile const turns[])(void) = {left, right, right};
  const long calls = 3 * number_argument(argc, argv, 1, 1);
  for (long i = 0; i < calls; i++) turns[i % 3]();
  return 0;
}
