// Calls each function of windows_*.S 300 times, and prints the sum of its results.
#include <errno.h>
#include <stdio.h>

typedef long Function(long);
Function loops_early, has_close_cases, is_short, comes_next, calls_first, loads_by_pc,
    begins_with_pad, comes_before, comes_after, has_live_state;
void only_returns(void);

#define SHOW(function) show(#function, function)

static void show(const char* name, Function* function) {
  long sum = 0;
  errno = EDOM;
  for (long n = 1; n <= 300; n++) sum += function(n);
  printf("%s %ld, errno %d\n", name, sum, errno);
}

int main(void) {
  SHOW(loops_early);
  SHOW(has_close_cases);
  SHOW(is_short);
  SHOW(comes_next);
  SHOW(calls_first);
  SHOW(loads_by_pc);
  SHOW(begins_with_pad);
  SHOW(comes_before);
  SHOW(comes_after);
  SHOW(has_live_state);
  for (int n = 1; n <= 300; n++) only_returns();
#ifdef __x86_64__
  printf("the pad is %08x\n", *(const volatile unsigned*)begins_with_pad);
#endif
  return 0;
}
