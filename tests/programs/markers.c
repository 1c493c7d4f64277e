// USDT markers with semaphores. For each line of stdin, serves a request, and prints the semaphore.
#define _SDT_HAS_SEMAPHORES 1
#include <stdio.h>
#include <sys/sdt.h>

#include "program.h"

#define SEMAPHORE(name) \
  volatile unsigned short shop_##name##_semaphore __attribute__((section(".probes")))
SEMAPHORE(order__start);
SEMAPHORE(order__done);
SEMAPHORE(forms);

long prices[4] = {10, 20, 30, 40};
int total = -7;

REAL void order(const char* item, int depth) {
  if (shop_order__start_semaphore) DTRACE_PROBE2(shop, order__start, item, depth);
  if (depth > 0) order("inner", depth - 1);
  DTRACE_PROBE(shop, order__done);
}

REAL void forms(const long* table, long index, signed char small) {
  DTRACE_PROBE5(shop, forms, table[index], small, 12345, total, prices[2]);
}

int main(void) {
  char line[64];
  (void)setvbuf(stdout, NULL, _IOLBF, 0);
  puts("ready");
  while (fgets(line, sizeof line, stdin)) {
    order("outer", 1);
    forms(prices, 1, -2);
    printf("semaphore %d\n", shop_order__start_semaphore);
  }
  return 0;
}
