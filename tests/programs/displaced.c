// Calls each function of displaced_arm64.S 300 times through a pointer, and prints the sum of its
// results. With an argument it calls one past its landing pad instead.
#include <stdio.h>

#include "program.h"

#define SHOW(function) \
  long function(long); \
  show(#function, function)

REAL static void show(const char* name, long (*function)(long)) {
  long sum = 0;
  for (long n = 0; n < 300; n++) sum += function(n);
  printf("%s %ld\n", name, sum);
}

int main(int argc, char** argv) {
  SHOW(uses_adr);
  SHOW(uses_adrp);
  SHOW(uses_literal_x);
  SHOW(uses_literal_w);
  SHOW(uses_literal_signed);
  SHOW(uses_literal_s);
  SHOW(uses_literal_d);
  SHOW(uses_literal_q);
  SHOW(uses_prefetch);
  SHOW(uses_b);
  SHOW(uses_cbz);
  SHOW(uses_tbnz);
  SHOW(uses_b_cond);
  SHOW(uses_br);
  SHOW(uses_exclusives);
  SHOW(uses_signature);
  SHOW(returns_by_retaa);
  SHOW(makes_calls);
  SHOW(loops_by_cbnz);
  SHOW(loops_by_tbz);
  SHOW(loops_by_b_cond);
  SHOW(loops_past_pad);
  if (argc > 1) show(argv[1], (long (*)(long))((char*)loops_past_pad + 4));
  return 0;
}
