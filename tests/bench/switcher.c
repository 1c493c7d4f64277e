// switcher: for each line "ROUNDS" on stdin, passes a byte to another thread and back that often,
// and prints the nanoseconds that one context switch took. Both threads are on one CPU.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "../programs/program.h"

static int there[2];
static int back[2];

static void* echo(void* unused) {
  char byte = 0;
  while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1) continue;
  return unused;
}

REAL void round_trip(void) {
  char byte = 0;
  if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1) exit(1);
}

static double now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

int main(void) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  pthread_t thread = 0;
  if (sched_setaffinity(0, sizeof one, &one) || pipe(there) || pipe(back)) return 1;
  if (pthread_create(&thread, NULL, echo, NULL)) return 1;
  (void)setvbuf(stdout, NULL, _IOLBF, 0);
  puts("ready");
  for (char line[64]; fgets(line, sizeof line, stdin);) {
    const long rounds = strtol(line, NULL, 10);
    const double start = now_ns();
    for (long i = 0; i < rounds; i++) round_trip();
    printf("%.1f\n", (now_ns() - start) / (double)(2 * rounds));
  }
  return 0;
}
