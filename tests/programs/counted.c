// Calls work, which is 2n+2 instructions, twice for each power of ten up to 10 million. A second
// thread spins on the same CPU.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>

void work(long n);

static void* compete(void* unused) {
  for (;;) __asm__ volatile("" ::: "memory");
  return unused;
}

int main(void) {
  cpu_set_t cpus;
  pthread_t rival = 0;
  CPU_ZERO(&cpus);
  CPU_SET(sched_getcpu(), &cpus);
  if (sched_setaffinity(0, sizeof cpus, &cpus) || pthread_create(&rival, NULL, compete, NULL))
    return 1;
  for (long n = 1; n <= 10000000; n *= 10) {
    work(n);
    work(n);
  }
  return 0;
}
