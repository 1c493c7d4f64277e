// A little interpreter, for the shapes of code that compilers make of C: jump tables, computed
// gotos, tail calls, cold paths, variable arguments and frames of any size.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OWN __attribute__((noinline))

enum Op { kAdd, kMultiply, kShift, kNegate, kRare, kDivide, kSwap, kStop };

static __thread long calls;

OWN __attribute__((cold)) long complain(long n) { return printf("rare %ld\n", n); }

OWN long add(long a, long b) { return a + b; }
OWN long plus(long a, long b) { return a + b; }
OWN long multiply(long a, long b) { return a * b % 1009; }
long (*operations[])(long, long) = {add, multiply, plus};

OWN long dispatch(int which, long a, long b) { return operations[which % 3](a, b); }

OWN long step(enum Op op, long n) {
  switch (op) {
    case kAdd:
      return add(n, 7);
    case kMultiply:
      return multiply(n, 31) + 1;
    case kShift:
      return n << 2 & 0xffff;
    case kNegate:
      return -n;
    case kRare:
      return complain(n) + n;
    case kDivide:
      return n / 3;
    case kSwap:
      return dispatch((int)labs(n), n, 5);
    default:
      return n;
  }
}

OWN long run_threaded(const unsigned char* code) {
  static const void* const labels[] = {&&count, &&twice, &&stop};
  long n = 1;
  goto* labels[*code++];
count:
  n += ++calls;
  goto* labels[*code++];
twice:
  n = plus(n, n);
  goto* labels[*code++];
stop:
  return n;
}

OWN double mean(int count, ...) {
  va_list values;
  va_start(values, count);
  double sum = 0;
  for (int i = 0; i < count; i++) sum += va_arg(values, double);
  va_end(values);
  return sum / count;
}

OWN static int by_size(const void* a, const void* b) {
  return (int)(*(const long*)a - *(const long*)b);
}

OWN long median(int count) {
  long values[count];
  for (int i = 0; i < count; i++) values[i] = step((enum Op)(i % kStop), i * 37 % 101);
  qsort(values, count, sizeof *values, by_size);
  return values[count / 2];
}

OWN int is_odd(unsigned n);
OWN int is_even(unsigned n) { return n == 0 ? 1 : is_odd(n - 1); }
OWN int is_odd(unsigned n) { return n == 0 ? 0 : is_even(n - 1); }

OWN long fibonacci(long n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
OWN size_t length(const char* text) { return strlen(text); }

int main(int argc, char** argv) {
  const unsigned char code[] = {0, 1, 0, 1, 1, 2};
  printf("%ld %ld %g\n", median(argc + 30), run_threaded(code), mean(3, 1.0, 2.5, 4.0));
  printf("%d %ld %d\n", is_even(argc + 20), fibonacci(argc + 9), length(argv[0]) > 0);
  return 0;
}
