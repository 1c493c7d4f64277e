// pmu_utils.h on perf events. Each thread has counters of its own. They are pinned, because the
// interface has no way to say that a count is an estimate.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "backend.h"
#include "error.h"
#include "events.h"
#include "group.h"
#include "selectors.h"

static _Thread_local struct thread {
  struct counter {
    struct pmu_group* group;
    uint64_t offset;
    bool is_enabled;  // its code has the enable bit
    // Its value could not be read when it was programmed again, and has not been set since.
    bool is_unknown;
  } counters[MAX_IDS];
  bool is_stopped;
} thread;

static pthread_key_t at_thread_exit;

static int deinit(void) {
  for (size_t id = 0; id < MAX_IDS; id++) pmu_close(thread.counters[id].group);
  thread = (struct thread){0};
  return 0;
}

static void end_thread(void* unused) {
  (void)unused;
  deinit();
}

static void make_key(void) { pthread_key_create(&at_thread_exit, end_thread); }

static int init(void) {
  struct pmu_group* group = NULL;
  const char* why = NULL;
  int status = pmu_open("cycles", 0, &group);
  if (status == 0 && pmu_read_method(group, &why) != PMU_METHOD_USER)
    status = libpmu_fail(EACCES, "%s", why);
  pmu_close(group);
  return status;
}

// Opens a stopped event, so that this fails wherever counting would.
static int open_core(int core) {
  (void)core;
  struct perf_event_attr attributes =
      libpmu_attributes(&(struct pmu_event){PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES});
  attributes.disabled = 1;
  return libpmu_open_event(&attributes, "cycles", 0, -1, -1);
}

static int read_counter(int (*method)(const struct pmu_group*, size_t, uint64_t*), size_t id,
                        uint64_t* count) {
  const struct counter* counter = &thread.counters[id];
  if (!counter->group) return libpmu_not_programmed(id);
  if (counter->is_unknown)
    return libpmu_fail(ENODATA,
                       "counter %zu could not be read when it was programmed again, so its value "
                       "is unknown. Give it one with pmu_set_pmc.",
                       id);
  const int status = method(counter->group, 0, count);
  *count += counter->offset;
  return status;
}

static int read_by_syscall(int core, size_t id, uint64_t* count) {
  (void)core;
  return read_counter(libpmu_read_by_syscall, id, count);
}

static int read_here(int core, size_t id, uint64_t* count) {
  (void)core;
  return read_counter(pmu_read_one, id, count);
}

// The counter keeps its value when it gets a new event, as a real register would.
static int program(int core, uint64_t code, size_t id) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, make_key);
  pthread_setspecific(at_thread_exit, &thread);

  struct counter* counter = &thread.counters[id];
  uint64_t count = counter->offset;
  const bool is_unknown =
      counter->group ? read_by_syscall(core, id, &count) < 0 : counter->is_unknown;
  pmu_close(counter->group);
  struct perf_event_attr attributes = libpmu_attributes_of_code(code);
  attributes.pinned = 1;
  *counter = (struct counter){NULL, count, !attributes.disabled, is_unknown};
  char name[32];
  (void)snprintf(name, sizeof name, "the code %#llx", (unsigned long long)code);
  int status = libpmu_open_single(&attributes, name, &counter->group);
  if (status < 0 || !counter->is_enabled || thread.is_stopped) return status;
  status = libpmu_set_running(counter->group, true);
  return status < 0 ? status : libpmu_read_by_syscall(counter->group, 0, &count);
}

static int set_running(int core, bool is_running) {
  (void)core;
  thread.is_stopped = !is_running;
  int status = 0;
  for (size_t id = 0; id < MAX_IDS; id++) {
    const struct counter* counter = &thread.counters[id];
    if (counter->group && counter->is_enabled && libpmu_set_running(counter->group, is_running) < 0)
      status = -errno;
  }
  return status;
}

static int set(int core, size_t id, uint64_t count) {
  (void)core;
  struct counter* counter = &thread.counters[id];
  uint64_t counted = 0;
  const int status = counter->group ? pmu_read_one(counter->group, 0, &counted) : 0;
  if (status < 0) return status;
  counter->offset = count - counted;
  counter->is_unknown = false;
  return 0;
}

const struct backend libpmu_perf_backend = {init,        deinit, open_core,       program,
                                            set_running, set,    read_by_syscall, read_here};
