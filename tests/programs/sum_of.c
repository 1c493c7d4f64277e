// Exits with 30 times TERM, which is in the first instruction of each of 30 functions. So a probe
// that was placed on another build runs that build's instruction, and changes the result.
// It also prints a * for each of them that has a breakpoint.
#include <stdio.h>
#include <string.h>

#include "program.h"

#define TEN(each, tens)                                                               \
  each(tens##0) each(tens##1) each(tens##2) each(tens##3) each(tens##4) each(tens##5) \
      each(tens##6) each(tens##7) each(tens##8) each(tens##9)
#define THIRTY(each) TEN(each, add_0) TEN(each, add_1) TEN(each, add_2)

#define DEFINE(name) \
  REAL int name(void) { return TERM; }
#define ADD(name) sum += call(name);

REAL static int call(int (*function)(void)) {
  if (!memcmp((const char*)function, BREAKPOINT, sizeof BREAKPOINT - 1)) putchar('*');
  return function();
}

THIRTY(DEFINE)

int main(void) {
  int sum = 0;
  THIRTY(ADD)
  return sum;
}
