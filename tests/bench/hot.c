// hot FUNCTION: for each line "CALLS [PER_SECOND]" on stdin, calls the function that often from a
// stack of 20 frames, as fast as it can or at that rate, and prints the nanoseconds a call took.
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "../programs/program.h"

// In assembly, so that the first instructions do not depend on the compiler.
void plain(const char* text);
void padded(const char* text);
#ifdef __aarch64__
#define PAD "hint 34\n"
#define BODY "adr x9, .; ret\n"
#else
#define PAD "endbr64\n"
#define BODY "push %rbx; .cfi_adjust_cfa_offset 8; pop %rbx; .cfi_adjust_cfa_offset -8; ret\n"
#endif
#define FUNCTION(name, code)                                                    \
  ".globl " name "; .type " name ", %function\n" name ": .cfi_startproc\n" code \
  ".cfi_endproc; .size " name ", . - " name "\n"
__asm__(".text\n" FUNCTION("plain", BODY) FUNCTION("padded", PAD BODY));

// For a tracer to capture.
static const char word[] = "a string of some length";

// With the function, the loop, main and libc's three, these make 20 frames.
enum { kLevels = 14 };

// uftrace can patch only a function that has room for its call.
REAL void roomy(const char* text) {
  volatile long locals[2] = {0, 0};
  (void)locals;
  (void)text;
}

static double now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

REAL double loop(void (*function)(const char*), long calls, double rate) {
  const double start = now_ns();
  for (long i = 0; i < calls; i++) {
    while (rate > 0 && now_ns() < start + (double)i * 1e9 / rate) continue;
    function(word);
  }
  return (now_ns() - start) / (double)calls;
}

// Two callers with frames of one size. Taking turns, they make each stack differ from the last.
REAL void even(const char* text) {
  plain(text);
  KEEP_FRAME();
}

REAL void odd(const char* text) {
  plain(text);
  KEEP_FRAME();
}

REAL void varied(const char* text) {
  static int turn;
  (turn++ % 2 ? odd : even)(text);
}

REAL double descend(int levels, void (*function)(const char*), long calls, double rate) {
  volatile char locals[64];
  locals[0] = 0;
  const double ns =
      levels > 1 ? descend(levels - 1, function, calls, rate) : loop(function, calls, rate);
  return ns + locals[0];
}

int main(int argc, char** argv) {
  const char* name = argc > 1 ? argv[1] : "";
  void (*function)(const char*) = !strcmp(name, "padded") ? padded : plain;
  if (!strcmp(name, "varied")) function = varied;
  if (!strcmp(name, "roomy")) function = roomy;
  char line[64];
  (void)setvbuf(stdout, NULL, _IOLBF, 0);
  puts("ready");
  while (fgets(line, sizeof line, stdin)) {
    char* rest = NULL;
    const long calls = strtol(line, &rest, 10);
    printf("%.1f\n", descend(kLevels - (function == varied), function, calls, strtod(rest, NULL)));
  }
  return 0;
}
