// Calls each function of odd_code_x86.S five times, and prints what they computed.
#include <stdio.h>

long wide_constant(long n);
long framed(long n);
long returns_by_pop(long n);
long jumps_by_push(long n);
long returns_on_condition(long n);
long odd_retpoline(long n);
long loops_through_table(long n);
long called_after_data(long n);
long relocated(long n);
long skips_constant(void);
long keeps_constant(void);
long first_entry(long n);
long lonely_after_data(long n);

long (*volatile lonely)(long) = lonely_after_data;

int main(void) {
  long sum = 0;
  for (long i = 0; i < 5; i++) {
    sum += wide_constant(i) + framed(i) + returns_by_pop(i) + jumps_by_push(i);
    sum += returns_on_condition(i) + odd_retpoline(i) + loops_through_table(3);
    sum += called_after_data(i) + lonely(i) + relocated(i);
    sum += skips_constant() + keeps_constant() + first_entry(i);
  }
  printf("sum %ld\n", sum);
  return 0;
}
