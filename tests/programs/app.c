// An exact workload for what people type. The comments in one_round give the calls of a round.
//
//   app         does one round
//   app wait    does one for each line of stdin
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <sys/sdt.h>
#include <unistd.h>

#include "program.h"

struct cache {
  int size;
};

int pick(int n);

static volatile long sink;

REAL long flush(struct cache* cache, const char* name, size_t bytes) {
  return sink = cache->size + name[0] + (long)bytes;
}

REAL void tangled(int (*compare)(const void*, const void*), char* const* words, int (*rows)[4],
                  ...) {
  sink = 1;
}

REAL void slow(void) {
  usleep(20000);
  KEEP_FRAME();
}

REAL void quick(void) { sink = 2; }

REAL void note(const char* text, long number) { sink = text[0] + number; }

REAL void work(long n) { sink = n; }

static REAL void twin(void) { sink = 3; }

static inline __attribute__((always_inline)) void only_inlined(int n) { sink = n; }

static void* worker(void* calls) {
  for (long i = 0; i < *(long*)calls; i++) work(i);
  return NULL;
}

static void work_in_two_threads(void) {
  long calls[] = {7, 11};
  pthread_t threads[2];
  for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, worker, &calls[i]);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
}

static void note_hostile_texts(void) {
  static const char* const texts[] = {"=1+1", "+1",         "-5",      "@SUM(A1)", " =2",
                                      "'x",   "a,b\"c\n=d", "\033[2J", "",         "plain"};
  for (long i = 0; i < 10; i++) note(texts[i], i - 5);
}

REAL void one_round(void) {
  struct cache cache = {8};
  DTRACE_PROBE(app, round__start);
  for (int i = 0; i < 3; i++) pick(i);  // 3 of pick, and of the library's twin and only_in_library
  for (int i = 0; i < 2; i++) flush(&cache, "orders", 4096 << i);  // 2
  slow();                                                          // 1
  for (int i = 0; i < 20; i++) quick();                            // 20
  for (int i = 0; i < 5; i++) {
    void* volatile block = malloc(4321);  // 5
    free(block);
  }
  twin();                     // 1
  only_inlined(cache.size);   // 1
  tangled(NULL, NULL, NULL);  // 1
  work_in_two_threads();      // 7 of work in one thread, and 11 in another
  note_hostile_texts();       // 10 of note
  DTRACE_PROBE(app, round__done);
}

int main(int argc, char** argv) {
  if (argc < 2) {
    one_round();
    return 0;
  }
  (void)setvbuf(stdout, NULL, _IOLBF, 0);
  puts("ready");
  char line[16];
  while (fgets(line, sizeof line, stdin)) {
    one_round();
    puts("done");
  }
}
