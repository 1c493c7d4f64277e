// The library of app.c. Each of the two has a function of its own named `twin`.
#include "program.h"

static volatile int sink;

static REAL void twin(void) { sink = 1; }

static REAL void only_in_library(void) { sink = 2; }

REAL int pick(int n) {
  twin();
  only_in_library();
  return n + 1;
}
