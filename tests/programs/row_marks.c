// Calls `leaf` just after an inlined function ends, where GCC's line table has a row for that
// function's last statement too.
#include "program.h"

struct handlers {
  int (*on_event)(int);
};

REAL int leaf(int n) { return n + 1; }
REAL void warn(void) { KEEP_FRAME(); }

static inline const struct handlers* verified(const struct handlers* handlers, int is_strange) {
  if (__builtin_expect(is_strange, 0)) warn();
  return handlers;
}

REAL int dispatch(const struct handlers* handlers, int event) {
  return 2 * verified(handlers, event < 0)->on_event(event);  // the call after the inlined end
}

#define TIMES_4(x) x x x x
#define TIMES_1024(x) TIMES_4(TIMES_4(TIMES_4(TIMES_4(TIMES_4(x)))))

volatile int counter;

// The linker discards it. Its rows then count from address 0, and reach past the real code.
void unused(void) {
  TIMES_1024(++counter;)  // the discarded line
}

int main(int argc, char** argv) {
  const struct handlers handlers = {leaf};
  return dispatch(&handlers, argc) == 0;
}
