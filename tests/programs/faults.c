// Four threads hop between CPUs. Between two calls of mark, thread k touches 100 * k new pages and
// sleeps k times. Each then prints its tid, k, and what the kernel counted from its first mark to
// its last: context switches, nanoseconds on a CPU and page faults.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "program.h"

enum { kThreads = 4, kRounds = 20, kPage = 4096 };

REAL void mark(void) { KEEP_FRAME(); }

static void usage(long sign, long totals[3]) {
  struct rusage used;
  struct timespec time;
  getrusage(RUSAGE_THREAD, &used);
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  totals[0] += sign * (used.ru_nvcsw + used.ru_nivcsw);
  totals[1] += sign * (time.tv_sec * 1000000000 + time.tv_nsec);
  totals[2] += sign * (used.ru_minflt + used.ru_majflt);
}

static void* work(void* argument) {
  const long k = *(long*)argument;
  const long bytes = 100 * k * kPage;
  char* memory =
      mmap(NULL, bytes * (kRounds + 1), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  long totals[3] = {0, 0, 0};
  for (long round = 0; round <= kRounds; round++) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET((k + round) % sysconf(_SC_NPROCESSORS_ONLN), &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    for (long at = 0; at < bytes; at += kPage) ((volatile char*)memory)[round * bytes + at] = 1;
    for (long i = 0; i < k; i++) usleep(200);
    if (round == 0) usage(-1, totals);
    mark();
  }
  usage(1, totals);
  printf("thread %d %ld %ld %ld %ld\n", gettid(), k, totals[0], totals[1], totals[2]);
  return NULL;
}

int main(void) {
  // For the whole process, or a new stack's huge page could reach into a neighbour's memory.
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  pthread_t threads[kThreads];
  long numbers[kThreads];
  for (int i = 0; i < kThreads; i++) {
    numbers[i] = i + 1;
    pthread_create(&threads[i], NULL, work, &numbers[i]);
  }
  for (int i = 0; i < kThreads; i++) pthread_join(threads[i], NULL);
  return 0;
}
