// Two functions with the same code, which the linker may fold into one, and a third that differs.
#include <stdio.h>

#include "program.h"

REAL long area(long n) { return n * n + 3; }
REAL long area_of_square(long n) { return n * n + 3; }
REAL long volume(long n) { return n * n * n; }

int main(void) {
  long sum = area(1) + volume(2);
  for (long i = 0; i < 6; i++) sum += area_of_square(i);
  return printf("sum %ld\n", sum) < 0;
}
