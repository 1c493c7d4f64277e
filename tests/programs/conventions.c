// Has the same function under each calling convention of x86-64.
#include "program.h"

#define SUM(convention, name)                                                          \
  REAL __attribute__((convention)) long name(long a, long b, long c, long d, long e) { \
    return a * 10000 + b * 1000 + c * 100 + d * 10 + e;                                \
  }

SUM(sysv_abi, by_default)
SUM(ms_abi, by_microsoft)
#ifdef __clang__
SUM(vectorcall, by_vectorcall)
SUM(regcall, by_regcall)
SUM(swiftcall, by_swiftcall)
#endif

REAL void keep(const void* address) { __asm__ volatile("" ::"g"(address) : "memory"); }

// Even optimised, it keeps `count` in the room that its caller leaves.
REAL __attribute__((ms_abi)) int mixed(double ratio, int count, char letter) {
  keep(&count);
  return (int)(ratio * count) + letter;
}

#ifdef __clang__
REAL __attribute__((preserve_most)) void by_preserve_most(long a, long b) {
  __asm__ volatile("" ::"r"(a), "r"(b));
}
#endif

int main(int argc, char** argv) {
  const long n = argc;
  long sum = by_default(n, n + 1, n + 2, n + 3, n + 4);
  sum += by_microsoft(n, n + 1, n + 2, n + 3, n + 4);
  sum += mixed(argc / 2.0, argc + 7, (char)(argc + 8));
#ifdef __clang__
  sum += by_vectorcall(n, n + 1, n + 2, n + 3, n + 4);
  sum += by_regcall(n, n + 1, n + 2, n + 3, n + 4);
  sum += by_swiftcall(n, n + 1, n + 2, n + 3, n + 4);
  by_preserve_most(n, n + 1);
#endif
  return sum == 0;
}
