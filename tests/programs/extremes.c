// Goes to the limits of the BPF programs for older kernels: extremes CASE [COUNT].
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "program.h"

static pthread_barrier_t all_have_called;

REAL void take(const char* text) { EMULATED_INSTRUCTION(); }

static void* call(void* waits) {
  take("");
  if (waits) pthread_barrier_wait(&all_have_called);
  return NULL;
}

static pthread_t start_thread(void* waits) {
  pthread_attr_t small;
  pthread_t thread;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN);
  pthread_attr_setguardsize(&small, 0);
  if (pthread_create(&thread, &small, call, waits)) abort();
  return thread;
}

// Passes a string that is resident, a pointer to nothing, and a string that is not resident.
static void pass_pages(void) {
  char resident[] = "text";
  const int file = memfd_create("text", 0);
  if (write(file, resident, sizeof resident) < 0) abort();
  take(resident);
  take((const char*)0x10000);
  take(mmap(NULL, sizeof resident, PROT_READ, MAP_PRIVATE, file, 0));
}

static void pass_long_text(long length) {
  char* text = memset(calloc(length + 1, 1), 'x', length);
  text[length - 1] = '!';
  take(text);
}

static void move_to_nth_cpu(const cpu_set_t* allowed, int n) {
  for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
    if (!CPU_ISSET(cpu, allowed) || n--) continue;
    cpu_set_t one = {0};
    CPU_SET(cpu, &one);
    if (sched_setaffinity(0, sizeof one, &one)) abort();
  }
}

// The filler keeps the callers' frames apart from all that changes from one call to the next.
REAL void far_below(void) {
  char filler[4096] = {0};
  take(filler);
  KEEP_FRAME();
}

REAL void left(void) {
  far_below();
  KEEP_FRAME();
}

REAL void right(void) {
  far_below();
  KEEP_FRAME();
}

// Each CPU always sees the same stack, and the other CPU sees a different one at the same place.
static void alternate(long count) {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  for (long i = 0; i < count; i++) {
    move_to_nth_cpu(&allowed, 0);
    left();
    move_to_nth_cpu(&allowed, 1);
    right();
  }
}

int main(int argc, char** argv) {
  const char* name = argv[1];
  const long count = number_argument(argc, argv, 2, 0);
  if (!strcmp(name, "pages")) pass_pages();
  if (!strcmp(name, "text")) pass_long_text(count);
  if (!strcmp(name, "alternate")) alternate(count);
  if (!strcmp(name, "one-by-one")) {
    for (long i = 0; i < count; i++) pthread_join(start_thread(NULL), NULL);
  }
  if (!strcmp(name, "all-at-once")) {
    pthread_barrier_init(&all_have_called, NULL, count + 1);
    for (long i = 0; i < count; i++) start_thread(&all_have_called);
    pthread_barrier_wait(&all_have_called);
  }
  return 0;
}
