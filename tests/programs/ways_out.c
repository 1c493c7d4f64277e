// Functions that return in ordinary ways, to be built with options that hide how. Each is called
// five times, with 0 to 4.
#include <stdio.h>

#define OPAQUE __attribute__((noinline, used))

volatile int noise;

OPAQUE int plus_ten(int n) { return n + 10; }
int (*volatile operation)(int) = plus_ten;

OPAQUE int doubled(int n) { return 2 * n; }

OPAQUE int through_pointer(int n) { return operation(n); }

OPAQUE int by_case(int n) {
  switch (n) {
    case 0:
      return noise + 20;
    case 1:
      noise = 0;
      return 21;
    case 2:
      return noise * 5 + 22;
    case 3:
      noise = 1;
      noise = 0;
      return 23;
    case 4:
      return 24 - noise;
    default:
      return -1;
  }
}

int main(void) {
  int sum = 0;
  for (volatile int i = 0; i < 5; i++) sum += doubled(i) + through_pointer(i) + by_case(i);
  printf("sum %d\n", sum);
  return 0;
}
