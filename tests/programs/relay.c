// Passes calls on to libraries by tail jumps. With -DFAR_END it is one of those libraries.
#include <stdio.h>
#include <stdlib.h>

#ifdef FAR_END
long far_end(long n) { return n + 100; }
#else
long far_end(long n);

__attribute__((noinline)) long relay(long n) { return far_end(n + 1); }
__attribute__((noinline)) long parse(const char* text) { return strtol(text, NULL, 16); }

static int by_value(const void* a, const void* b) { return *(const char*)a - *(const char*)b; }

int main(int argc, char** argv) {
  (void)argv;
  char digits[] = {'f', '1', (char)(argc - 1)};
  qsort(digits, 2, 1, by_value);
  long sum = 0;
  for (volatile long i = 0; i < 3; i++) sum += relay(i) + parse(digits);
  return printf("sum %ld\n", sum) < 0;
}
#endif
