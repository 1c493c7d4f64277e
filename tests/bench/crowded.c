// crowded: has 16 threads, and has loaded libsqlite3. One thread spins and notes its longest pause,
// and the others wake every millisecond. For each line "CALLS" on stdin, those call a function of
// the library that often, and then it prints the longest pause since the last line, in
// microseconds.
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "../programs/program.h"

enum { kSleepers = 14 };
static int (*function)(void);
static atomic_long longest_pause_ns;
static atomic_long calls_left[kSleepers];

static long now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void* spin(void* unused) {
  for (long before = now_ns(), now = 0;; before = now) {
    now = now_ns();
    if (now - before > longest_pause_ns) longest_pause_ns = now - before;
  }
  return unused;
}

static void* doze(void* argument) {
  atomic_long* left = argument;
  for (;;) {
    for (; *left > 0; --*left) function();
    usleep(1000);
  }
  return NULL;
}

int main(void) {
  pthread_t thread = 0;
  function = (int (*)(void))dlsym(dlopen("libsqlite3.so.0", RTLD_NOW), "sqlite3_libversion_number");
  if (!function || pthread_create(&thread, NULL, spin, NULL)) return 1;
  for (int i = 0; i < kSleepers; i++) pthread_create(&thread, NULL, doze, &calls_left[i]);
  (void)setvbuf(stdout, NULL, _IOLBF, 0);
  puts("ready");
  for (char line[64]; fgets(line, sizeof line, stdin);) {
    for (int i = 0; i < kSleepers; i++) {
      calls_left[i] = strtol(line, NULL, 10);
      while (calls_left[i] > 0) usleep(1000);
    }
    printf("%ld\n", atomic_exchange(&longest_pause_ns, 0) / 1000);
  }
  return 0;
}
