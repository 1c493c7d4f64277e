// Functions with a parameter or a result that an optimiser can drop, and some without.
#ifdef __clang__
#define KEPT __attribute__((noinline))
#else
#define KEPT __attribute__((noipa))
#endif

volatile long sink;
volatile long one = 1;

// With -gline-tables-only, Clang describes only the functions that have an inlined call.
static inline long add(long a, long b) { return a + b; }
KEPT long sum(long a, long b) { return add(a, b); }

KEPT void nothing(void) { sink = 0; }
KEPT void ring(unsigned head, unsigned tail, int n) { sink = head - tail + n; }

KEPT static long skips_first(long unused, long b, long c) {
  sink = b;
  return sink + c;
}

KEPT static long ignored(long a) {
  sink = a;
  return a + 5;
}

#ifdef __x86_64__
KEPT __attribute__((ms_abi)) void several(long a, ...) { sink = a; }
#endif

int main(void) {
  sink = sum(11 * one, 22 * one);
  nothing();
  ring(one, 2 * one, (int)-one);
  sink = skips_first(11 * one, 22 * one, 33 * one);
  ignored(one);
#ifdef __x86_64__
  several(one, 2L, 3L, 4L, 5L);
#endif
  return 0;
}
