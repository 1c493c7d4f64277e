// Calls `compiled` and each function of moves_x86.S three times, and prints the sum of their
// results. The call with i = 0 has a null pointer and a divisor of 0, and the program goes on after
// any fault.
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>

#include "program.h"

typedef long Function(long a, long b, long* pointer, long, long, long, long seventh);
Function passes_swap, passes_additions, passes_own_frame, passes_globals, passes_with_indirect_jump,
    drops_second, keeps_low_half, loads_through_pointer, stores_through_pointer, divides, misaligns,
    stores_to_callers_frame, hides_its_frame, loops_directly, loops_by_pointer, loops_by_offset,
    loops_by_arithmetic;

long add_up(long a, long b);
long global_number = 77;

REAL long compiled(long a, long b, long* pointer, long d, long e, long f, long seventh) {
  return add_up(b + global_number, a);
}

static Function* const kFunctions[] = {compiled,
                                       passes_swap,
                                       passes_additions,
                                       passes_own_frame,
                                       passes_globals,
                                       passes_with_indirect_jump,
                                       drops_second,
                                       keeps_low_half,
                                       loads_through_pointer,
                                       stores_through_pointer,
                                       divides,
                                       misaligns,
                                       stores_to_callers_frame,
                                       hides_its_frame,
                                       loops_directly,
                                       loops_by_pointer,
                                       loops_by_offset,
                                       loops_by_arithmetic};

static sigjmp_buf after_fault;

static void leave_call(int signal) { siglongjmp(after_fault, signal); }

REAL long call(Function* function, long i) {
  long pointed_to = 500 + i;
  if (sigsetjmp(after_fault, 1) != 0) return -1;
  const long result =
      function((1L << 32) + i, 10 * i, i == 0 ? NULL : &pointed_to, 0, 0, 0, 70 + i);
  KEEP_FRAME();
  return result;
}

int main(void) {
  (void)signal(SIGSEGV, leave_call);
  (void)signal(SIGFPE, leave_call);
  long sum = 0;
  for (size_t which = 0; which < sizeof kFunctions / sizeof *kFunctions; which++) {
    for (long i = 0; i < 3; i++) sum += call(kFunctions[which], i);
  }
  printf("sum %ld\n", sum);
  return 0;
}
