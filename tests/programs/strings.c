// strings N: calls IFUNCs of libc, a library's and its own, N times each.
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

#include "program.h"

long chosen(long n);

REAL static long wide(long n) { return n + 1; }
REAL static long narrow(long n) { return n + 2; }

#ifdef __x86_64__
static long (*choose(void))(long) {
  __builtin_cpu_init();
  return __builtin_cpu_supports("sse2") ? wide : narrow;
}
#else
static long (*choose(unsigned long features))(long) {
  return (features & HWCAP_ASIMD) ? wide : narrow;
}
#endif

long own(long n) __attribute__((ifunc("choose")));

REAL size_t length(const char* text) { return strlen(text); }

int main(int argc, char** argv) {
  char copy[8];
  long sum = 0;
  for (long i = number_argument(argc, argv, 1, 0); i > 0; i--) {
    memcpy(copy, "1234567", sizeof copy);
    sum += (long)length(copy) + own(i) + chosen(i);
  }
  // As many digits for each N: padding would change how often printf calls memcpy.
  printf("sum %ld\n", 1000000000000000000 + sum);
  return 0;
}
