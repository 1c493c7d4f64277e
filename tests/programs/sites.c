// Calls each function of sites_x86.S or sites_arm64.S ten times, and prints what they computed.
// Given a function's ELF address, it prints instead how far into it the first breakpoint is.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

#include "program.h"

extern const char __executable_start[];

typedef long Pair __attribute__((vector_size(16)));
long begins_with_vpor(Pair a, Pair b);
long begins_with_long_nop(long x);
long begins_with_literal(long x);
long returns_by_retaa(long x);
void begins_with_lock(int* counter);
long begins_with_pad(long x);
void loops_past_entry(long turns);
void loops_to_entry(long turns);
long entered_from_nearby(long x);
long jumps_nearby(void);
long entered_from_afar(long x);
long jumps_afar(void);
void changes_an_argument(long x);

int main(int argc, char** argv) {
  if (argc > 1) {
    const char* code = __executable_start + number_argument(argc, argv, 1, 0);
    return printf("%td\n",
                  (const char*)memmem(code, 4096, BREAKPOINT, sizeof BREAKPOINT - 1) - code) < 0;
  }
  long ored = 0;
  long sum = 0;
  int locked = 0;
  pthread_spinlock_t lock = 0;
  pthread_spin_init(&lock, PTHREAD_PROCESS_PRIVATE);
  for (long i = 0; i < 10; i++) {
#ifdef __aarch64__
    sum += begins_with_literal(i);
    if (getauxval(AT_HWCAP) & HWCAP_PACA) sum += returns_by_retaa(i);
#else
    if (__builtin_cpu_supports("avx")) ored = begins_with_vpor((Pair){1, 1}, (Pair){2, 2});
    sum += begins_with_long_nop(i);
#endif
    sum += begins_with_pad(i);
    sum += entered_from_nearby(i) + jumps_nearby() + entered_from_afar(i) + jumps_afar();
    loops_past_entry(5);
    loops_to_entry(5);
    changes_an_argument(i);
    pthread_spin_lock(&lock);
    begins_with_lock(&locked);
    pthread_spin_unlock(&lock);
  }
  printf("or %ld, sum %ld, locked %d\n", ored, sum, locked);
  return 0;
}
