// crowd THREADS CALLS: threads that preempt each other on one CPU. The one named "depth-N" calls
// leaf from N frames of descend, so a stack that was mixed up with another's shows.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>

#include "program.h"

enum { kMaxThreads = 64 };
static long calls;
static pthread_barrier_t start;

REAL void leaf(void) { KEEP_FRAME(); }

REAL void descend(long depth) {
  depth > 1 ? descend(depth - 1) : leaf();
  KEEP_FRAME();
}

REAL void* work(void* argument) {
  const long depth = *(long*)argument;
  char name[32];
  (void)snprintf(name, sizeof name, "depth-%ld", depth);
  pthread_setname_np(pthread_self(), name);
  pthread_barrier_wait(&start);
  for (long i = 0; i < calls; i++) descend(depth);
  return NULL;
}

int main(int argc, char** argv) {
  const long count = number_argument(argc, argv, 1, 2);
  pthread_t threads[kMaxThreads];
  long depths[kMaxThreads];
  cpu_set_t one;
  if (count > kMaxThreads) return 1;
  calls = number_argument(argc, argv, 2, 1);
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  pthread_barrier_init(&start, NULL, count);
  for (long i = 0; i < count; i++) {
    depths[i] = 3 * i + 1;
    pthread_create(&threads[i], NULL, work, &depths[i]);
  }
  for (long i = 0; i < count; i++) pthread_join(threads[i], NULL);
  return 0;
}
