// Built twice, with different names and frame sizes, but with the call at the same address.
#include "program.h"

REAL void NAME(void (*callback)(void)) {
  volatile char frame[FRAME_BYTES];
  frame[0] = 1;
  callback();
  frame[0] = 2;
}

void enter(void (*callback)(void)) {
  NAME(callback);
  KEEP_FRAME();
}
