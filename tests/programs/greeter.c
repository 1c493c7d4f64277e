// A library that calls one of its functions as soon as it is loaded.
#include "program.h"

REAL long greet(long n) { return n + 1; }

__attribute__((constructor)) static void at_load(void) {
  greet(0);
  KEEP_FRAME();
}
