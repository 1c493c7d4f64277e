// Recurses 100 deep with large frames. With -fsplit-stack, those lie in many separate segments.
#include <stdio.h>

__attribute__((noinline)) long dig(long depth) {
  volatile char room[4000];
  room[0] = 1;
  return depth == 1 ? 1 : dig(depth - 1) + room[0];
}

int main(void) { return printf("depth %ld\n", dig(100)) < 0; }
