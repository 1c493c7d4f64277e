// A program whose speed can be set, for `diff --fail-if`. Both of its functions do real work, and
// so slow down when a neighbour takes its share of the core.
//
//   steady PERCENT CALLS    calls each function CALLS times, with PERCENT of the usual work
#include <stdlib.h>

#include "../programs/program.h"

enum { kItems = 64 };

static int compare(const void* left, const void* right) {
  return *(const int*)left - *(const int*)right;
}

// Its calls differ from each other, since each has other numbers to sort.
REAL void sort_numbers(long percent) {
  int numbers[kItems];
  for (long round = 0; round < percent / 5; round++) {
    for (int i = 0; i < kItems; i++) numbers[i] = (int)(random() % 100000);
    qsort(numbers, kItems, sizeof *numbers, compare);
  }
}

// Its calls are all alike, so a test that takes them as independent sees no noise at all.
REAL void count_up(long percent) {
  for (volatile long i = 0; i < 1000 * percent; i++) continue;
}

int main(int argc, char** argv) {
  const long percent = number_argument(argc, argv, 1, 100);
  for (long calls = number_argument(argc, argv, 2, 1000); calls > 0; calls--) {
    sort_numbers(percent);
    count_up(percent);
  }
}
