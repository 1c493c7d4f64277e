// Calls each function of sites.S ten times, and prints what they computed. Given a function's ELF
// address, it prints instead how far into it the first breakpoint is.
#include <emmintrin.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "program.h"

extern const char __executable_start[];

long begins_with_vpor(__m128i a, __m128i b);
long begins_with_long_nop(long x);
void begins_with_lock(int* counter);
long begins_with_endbr(long x);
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
    return printf("%td\n", (const char*)memchr(code, 0xcc, 4096) - code) < 0;
  }
  long ored = 0;
  long sum = 0;
  int locked = 0;
  pthread_spinlock_t lock = 0;
  pthread_spin_init(&lock, PTHREAD_PROCESS_PRIVATE);
  for (long i = 0; i < 10; i++) {
    if (__builtin_cpu_supports("avx"))
      ored = begins_with_vpor(_mm_set1_epi64x(1), _mm_set1_epi64x(2));
    sum += begins_with_long_nop(i) + begins_with_endbr(i);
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
