// Calls whose entries and exits are easy to pair wrongly. For each line of stdin, it does the job
// that the line names, and prints "done".
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/sdt.h>
#include <unistd.h>

#include "program.h"

static volatile long sink;

REAL long nap(long ms) {
  usleep(ms * 1000);
  return sink = ms;
}

// These four leave by a tail jump. `hidden` calls `nap`, and then jumps to it.
REAL long middle(long ms) { return nap(ms); }
REAL long outer(long ms) { return middle(ms); }
REAL long other_outer(long ms) { return middle(ms); }
REAL long hidden(long ms) { return nap(ms - nap(ms / 2)); }
REAL long before_hidden(long ms) { return hidden(ms); }

REAL long pong(long n);
REAL long ping(long n) { return n == 0 ? nap(20) : pong(n - 1); }
REAL long pong(long n) { return ping(n); }
REAL long rally(long n) { return ping(n) + 1; }

// `walk` calls itself, and then jumps to `step`, which calls it again.
REAL long walk(long depth);
REAL long step(long depth) { return walk(depth - 1) + 1; }
REAL long walk(long depth) {
  if (depth == 0) return nap(10) + 1;
  walk(depth - 1);
  return step(depth);
}
REAL long climb(long depth) { return walk(depth) + 1; }

// Each level lasts 50 ms beyond the end of the one within it.
REAL void request(long depth) {
  DTRACE_PROBE1(pairs, request__start, depth);
  if (depth > 0) request(depth - 1);
  nap(50);
  DTRACE_PROBE(pairs, request__done);
}

REAL long recurse(long depth) {
  if (depth > 0) recurse(depth - 1);
  return nap(50) + 1;
}

REAL long blocks(long number) {
  puts("done");
  pause();
  return sink = number;
}

static void* run_blocks(void* number) { return (void*)blocks((long)number); }

REAL long quits(long ms) {
  nap(ms);
  _exit(0);
}

REAL long tiny(long n) { return sink = n; }

static void* run_tiny(void* count) {
  for (long n = 0; n < (long)count; n++) tiny(n);
  return NULL;
}

static void crowd(long calls_each) {
  enum { kThreads = 8 };
  pthread_t threads[kThreads];
  for (int i = 0; i < kThreads; i++) pthread_create(&threads[i], NULL, run_tiny, (void*)calls_each);
  for (int i = 0; i < kThreads; i++) pthread_join(threads[i], NULL);
}

REAL void serve(const char* job, long number) {
  pthread_t thread = 0;
  if (!strcmp(job, "outer")) sink = outer(number);
  if (!strcmp(job, "other")) sink = other_outer(number);
  if (!strcmp(job, "hidden")) sink = before_hidden(number);
  if (!strcmp(job, "ping")) sink = rally(number) - 1;
  if (!strcmp(job, "climb")) sink = climb(number);
  if (!strcmp(job, "request")) request(number);
  if (!strcmp(job, "recurse")) sink = recurse(number);
  if (!strcmp(job, "nap")) sink = nap(number);
  if (!strcmp(job, "quit")) sink = quits(number);
  if (!strcmp(job, "crowd")) crowd(number);
  if (strcmp(job, "block") != 0 || pthread_create(&thread, NULL, run_blocks, (void*)number) != 0)
    puts("done");
  KEEP_FRAME();
}

int main(void) {
  char line[64];
  (void)setvbuf(stdout, NULL, _IOLBF, 0);
  puts("ready");
  while (fgets(line, sizeof line, stdin)) {
    char* number = line + strcspn(line, " \n");
    *number++ = 0;
    serve(line, strtol(number, NULL, 10));
  }
  return 0;
}
