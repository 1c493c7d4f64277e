// A small, exact workload for the options and the views. `work` is called six times, from two
// callers and through an inlined function, and leaves by a tail jump.
//
//   viewed          does that once
//   viewed wait     does it for each line of stdin
//   viewed loop     does it until it is killed
//   viewed fork     has a child do it
#include <stdio.h>
#include <string.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

#include "program.h"

static volatile long sink;

REAL long leaf(long n) { return sink = n; }

REAL long finish(long n) { return leaf(n) + 100; }

REAL long work(long n, const char* word) { return finish(n); }

static inline __attribute__((always_inline)) void through_inlined(long n, const char* word) {
  sink = work(n, word);
}

REAL void left(void) {
  for (long n = 1; n <= 4; n++) through_inlined(n, "apple");
}

REAL void right(void) {
  for (long n = 5; n <= 6; n++) through_inlined(n, "pear");
}

REAL void round_of_work(void) {
  DTRACE_PROBE(viewed, round__start);
  left();
  DTRACE_PROBE(viewed, halfway);
  right();
  DTRACE_PROBE(viewed, round__done);
}

int main(int argc, char** argv) {
  const char* job = argc > 1 ? argv[1] : "";
  char line[64];
  (void)setvbuf(stdout, NULL, _IOLBF, 0);
  if (!strcmp(job, "wait")) {
    for (puts("ready"); fgets(line, sizeof line, stdin); puts("done")) round_of_work();
  } else if (!strcmp(job, "loop")) {
    for (puts("ready");; usleep(20000)) round_of_work();
  } else if (!strcmp(job, "fork") && fork() != 0) {
    return wait(NULL) < 0;
  } else {
    round_of_work();
  }
  return 0;
}
