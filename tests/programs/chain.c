// chain [CALLS [STATUS]]: main calls a calls b calls c. Built in many ways.
#include <stdio.h>

#include "program.h"

REAL long c(long x) {
  KEEP_FRAME();
  return x * 3;
}

REAL long b(long x) { return c(x + 1) + 1; }

REAL long a(long x) { return b(x + 1) + 1; }

int main(int argc, char** argv) {
  long sum = 0;
  for (long i = number_argument(argc, argv, 1, 1); i > 0; i--) sum += a(i);
  printf("sum %ld\n", sum);
  return (int)number_argument(argc, argv, 2, 0);
}
