// Checks its own arithmetic and forks, until stdin ends. To each line it answers whether its code
// is as it was at the start.
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

#include "program.h"

extern const char __executable_start[], etext[];  // NOLINT(bugprone-reserved-identifier,cert-*)

REAL long sum_to(long n) {
  const long rest = n > 0 ? sum_to(n - 1) : 0;
  KEEP_FRAME();
  return rest + n;
}

static int is_sound(void) {
  DTRACE_PROBE(churn, round);
  return sum_to(20) == 210;
}

int main(void) {
  static char before[1 << 16];
  const size_t size = etext - __executable_start;
  if (size > sizeof before) return 1;
  memcpy(before, __executable_start, size);
  (void)setvbuf(stdout, NULL, _IOLBF, 0);
  puts("ready");
  for (;;) {
    int status = 1;
    if (fork() == 0) _exit(!is_sound());
    if (!is_sound() || wait(&status) < 0 || status != 0) return 1;
    if (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 1) <= 0) continue;
    if (getchar() == EOF) return 0;
    puts(memcmp(before, __executable_start, size) != 0 ? "probed" : "clean");
  }
}
