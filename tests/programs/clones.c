// Functions that GCC clones, splits and inlines. Each is called 100 times.
#include <stdio.h>

#include "program.h"

struct pair {
  long unused, value;
};

volatile long sink;

__attribute__((cold, noinline)) static void complain(long n) { sink = n; }

// Gets a .cold part, which returns by itself.
REAL long with_cold(long n) {
  if (n % 10 == 0) {
    complain(n);
    complain(n + 1);
    return -1;
  }
  return n;
}

// Its head is inlined, and the rest becomes with_part.part.0.
long with_part(long n) {
  if (__builtin_expect(n % 4 != 0, 1)) return n;
  for (long i = 0; i < n; i++) {
    if (sink == -i - 1) printf("%ld %ld\n", i, n);
    if (sink == -i - 2) printf("%ld %ld %ld\n", i, n, sink);
    if (sink == -i - 3) printf("%ld %ld %ld\n", n, i, sink);
    if (sink == -i - 4) printf("%ld %ld %ld\n", sink, i, n);
  }
  return sink;
}

__attribute__((noinline)) static long with_isra(const struct pair* pair, long more) {
  return pair->value + more + sink;
}

__attribute__((noinline)) static long with_constprop(long fixed, long n) {
  return fixed * n + sink;
}

static inline __attribute__((always_inline)) long twice_inlined(long n) {
  sink += n;  // the inlined line
  return sink;
}

REAL long one_site(long n) { return twice_inlined(n) + 1; }
REAL long other_site(long n) { return twice_inlined(n + 1) + 2; }
REAL long calls_part(long n) { return with_part(n) + with_part(n + 50); }
REAL long calls_isra(const struct pair* pair, long n) { return with_isra(pair, n) + 1; }

int main(void) {
  long sum = 0;
  for (long i = 0; i < 100; i++) {
    const struct pair pair = {0, i};

    sum += with_cold(i) + calls_isra(&pair, i) + with_constprop(12345, i);  // the line in the loop
    if (i < 50) sum += one_site(i) + other_site(i) + calls_part(i);
  }
  printf("sum %ld\n", sum);
  return 0;
}
