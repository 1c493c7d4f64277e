// Starts COUNT threads, a few at a time. Each calls leaf five times and ends.
//
//   short_threads COUNT
#include <pthread.h>

#include "program.h"

enum { kAtOnce = 4, kCalls = 5 };

REAL void leaf(void) { KEEP_FRAME(); }

REAL void* work(void* unused) {
  for (int i = 0; i < kCalls; i++) leaf();
  return unused;
}

int main(int argc, char** argv) {
  for (long left = number_argument(argc, argv, 1, kAtOnce); left > 0; left -= kAtOnce) {
    pthread_t threads[kAtOnce];
    for (int i = 0; i < kAtOnce; i++) {
      if (pthread_create(&threads[i], NULL, work, NULL) != 0) return 1;
    }
    for (int i = 0; i < kAtOnce; i++) pthread_join(threads[i], NULL);
  }
  return 0;
}
