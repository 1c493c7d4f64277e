// main calls outer, into which middle and inner are inlined; inner calls leaf.
#include "program.h"

REAL int leaf(int x) { return x + 1; }

static inline __attribute__((always_inline)) int inner(int x) {
  const int y = leaf(x);  // the call of leaf
  return y * 3;
}

static inline __attribute__((always_inline)) int middle(int x) {
  const int y = inner(x + 1);  // the call of inner
  return y + 7;
}

REAL int outer(int x) {
  const int y = middle(x + 2);  // the call of middle
  return y ^ 1;
}

int main(void) { return outer(1) == 0; }
