// Leaves known blocks behind. Each function that begins with leak_ says how many bytes in how many
// blocks, and those that begin with keep_ leave nothing. The first argument chooses what it does.
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "program.h"

// The compiler may drop an allocation whose result is not used.
static void* volatile sink;
static volatile size_t too_much = SIZE_MAX / 2;

static void say(const char* line) {
  if (write(STDOUT_FILENO, line, strlen(line)) < 0) abort();
}

// 300 in 3.
REAL static void leak_malloc(void) {
#pragma GCC unroll 1
  for (int i = 0; i < 3; i++) sink = malloc(100);
}

// 77 in 1.
REAL static void leak_calloc(void) { sink = calloc(7, 11); }

// 200,000 in 1. The block cannot grow in place.
REAL static void leak_moved(void) {
  sink = malloc(10);
  void* block = sink;
  sink = malloc(10);
  void* neighbour = sink;
  sink = realloc(block, 200000);
  free(neighbour);
}

// 500 in 1.
REAL static void leak_shrunk(void) {
  sink = malloc(510);
  sink = realloc(sink, 500);
}

// 33 in 1.
REAL static void leak_realloc_of_null(void) {
  sink = NULL;
  sink = realloc(sink, 33);
}

// 44 in 1.
REAL static void leak_failed_realloc(void) {
  sink = malloc(44);
  if (realloc(sink, too_much) != NULL) abort();
}

// 60 in 1.
REAL static void leak_reallocarray(void) {
  sink = malloc(5);
  sink = reallocarray(sink, 3, 20);
}

// 1,408 in 3.
REAL static void leak_aligned(void) {
  void* block = NULL;
  if (posix_memalign(&block, 64, 128) != 0) abort();
  sink = block;
  sink = aligned_alloc(256, 256);
  sink = memalign(512, 1024);
}

// 6 in 1.
REAL static void leak_strdup(const char* text) { sink = strdup(text); }

REAL static void keep_nothing(void) {
  sink = malloc(1000);
  free(sink);
  sink = NULL;
  free(sink);
  sink = malloc(too_much);
  sink = calloc(too_much, 4);
  // The variable has a stale pointer, which a call that fails leaves as it is.
  void* block = malloc(8);
  sink = block;
  free(sink);
  if (posix_memalign(&block, 3, 16) == 0) abort();
  // Some allocators return null here, and others a new block.
  sink = malloc(20);
  sink = realloc(sink, 0);
  free(sink);
}

static void leak_every_kind(void) {
  leak_malloc();
  leak_calloc();
  leak_moved();
  leak_shrunk();
  leak_realloc_of_null();
  leak_failed_realloc();
  leak_reallocarray();
  leak_aligned();
  leak_strdup("hello");
  keep_nothing();
}

// Each thread swaps new blocks for the others', and frees those.
static void* _Atomic slots[4];

REAL static void* keep_swapping(void* rounds) {
  for (long i = 0; i < (long)rounds; i++) {
    void* theirs = atomic_exchange(&slots[i % 4], malloc(24));
    if (i % 5 == 0) theirs = realloc(theirs, 200);
    free(theirs);
    if (i % 512 == 0) sched_yield();
  }
  return NULL;
}

static void swap_between_threads(long rounds) {
  pthread_t threads[3];
  for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, keep_swapping, (void*)rounds);
  for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
  for (int i = 0; i < 4; i++) free(slots[i]);
}

// Many blocks are in use at once, so each has an address of its own.
static void** held;

REAL static void keep_many(long count) {
  for (long i = 0; i < count; i++) {
    void** block = malloc(32);
    *block = held;
    held = block;
  }
}

static void free_held(void) {
  while (held != NULL) {
    void** block = held;
    held = *block;
    free(block);
  }
}

// Each byte of its input is an order, and gets a line as its answer.
static void obey(long count) {
  say("ready\n");
  for (char order; read(STDIN_FILENO, &order, 1) == 1;) {
    if (order == '\n') continue;
    if (order == 'm') leak_malloc();
    if (order == 'c') leak_calloc();
    if (order == 'h') keep_many(count);
    if (order == 'f') free_held();
    if (order == 'w') usleep(300000);
    say("done\n");
  }
}

// The child frees its copy of the parent's block, and gets the same addresses as the parent does.
static void leak_in_two_processes(void) {
  leak_calloc();
  void* parents = sink;
  const pid_t child = fork();
  if (child == 0) free(parents);
  leak_malloc();
  if (child == 0) _exit(0);
  waitpid(child, NULL, 0);
}

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "kinds";
  const long count = number_argument(argc, argv, 2, 1000);
  if (strcmp(mode, "kinds") == 0) leak_every_kind();
  if (strcmp(mode, "calloc") == 0) leak_calloc();
  if (strcmp(mode, "obey") == 0) obey(count);
  if (strcmp(mode, "fork") == 0) leak_in_two_processes();
  if (strcmp(mode, "threads") == 0) {
    swap_between_threads(count);
    leak_malloc();
  }
  if (strcmp(mode, "exec") == 0) {
    leak_malloc();
    execl(argv[0], argv[0], "calloc", NULL);
    return 1;
  }
  return 0;
}
