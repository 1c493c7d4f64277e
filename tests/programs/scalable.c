// Keeps a value in the whole of an SVE register, and makes no system call, until it gets SIGUSR1.
// Then it says whether the value is still there.
#include <signal.h>
#include <stdio.h>

#include "program.h"

static volatile int must_end;

static void end(int signal) { must_end = signal; }

REAL long f(long n) { return n + 1; }

int main(void) {
  (void)signal(SIGUSR1, end);
  puts("ready");
  (void)fflush(stdout);
  long changed = 0;
  __asm__ volatile(
      ".arch_extension sve\n"
      "ptrue p1.b\n"
      "dup z1.b, #7\n"
      "1: ldr w9, %[must_end]\n"
      "cbz w9, 1b\n"
      "cmpeq p2.b, p1/z, z1.b, #7\n"
      "ptrue p1.b\n"
      "not p2.b, p1/z, p2.b\n"
      "cntp %[changed], p1, p2.b"
      : [changed] "=r"(changed)
      : [must_end] "Q"(must_end)
      : "x9", "v1", "cc");
  printf("%ld bytes changed\n", f(changed) - 1);
  return 0;
}
