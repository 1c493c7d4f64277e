// The functions of libpmu.h. A group is one perf group. It is read in user mode through the page
// that perf maps for each event, and with read() whenever that is not possible.
#include "group.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "error.h"
#include "events.h"
#include "registers.h"

enum { kNameBytes = 64, kCalibrationRounds = 16 };

// A forked child does not get perf's pages, and would crash on them. So this lives in memory that
// the child finds wiped.
struct pmu_group {
  // The thread pointer of the only thread that may read in user mode, or null. On any other thread
  // the registers hold other events.
  void* reader;
  size_t size;
  const volatile struct perf_event_mmap_page* pages[PMU_MAX_EVENTS];
  int fds[PMU_MAX_EVENTS];
  bool has_software_events;
  // It has hardware events, and the processor is hybrid.
  bool may_be_partial;
  // What two reads add to each count, for each enum pmu_method.
  uint64_t overhead[PMU_METHOD_SYSCALL + 1][PMU_MAX_EVENTS];
  char names[PMU_MAX_EVENTS][kNameBytes];
};

static size_t page_bytes(void) { return sysconf(_SC_PAGESIZE); }

// Fails unless the event is on a counter, and always has been. The kernel changes the page only
// while this thread is interrupted, so a compiler barrier is enough for its sequence lock.
static inline bool read_page(const volatile struct perf_event_mmap_page* page, uint64_t* count) {
  uint32_t lock = 0;
  do {
    lock = page->lock;
    BARRIER();
    const uint32_t index = page->index;
    if (!index || !page->cap_user_rdpmc || page->time_enabled != page->time_running) return false;
    // The two shifts extend the sign of a register that has fewer than 64 bits.
    const unsigned spare = 64 - page->pmc_width;
    *count = page->offset + ((int64_t)(read_register(index - 1) << spare) >> spare);
    BARRIER();
  } while (page->lock != lock);
  return true;
}

static inline bool read_pages(const struct pmu_group* group, uint64_t* counts) {
  if (group->reader != __builtin_thread_pointer()) return false;
  for (size_t i = 0; i < group->size; i++) {
    if (!read_page(group->pages[i], &counts[i])) return false;
  }
  return true;
}

static int read_descriptor(const struct pmu_group* group, struct pmu_reading* reading) {
  reading->method = 0;
  if (!group->size)
    return libpmu_fail(
        ECHILD, "the events were opened before a fork, and count the parent. Open them again.");
  struct {
    uint64_t size, enabled_ns, running_ns, counts[PMU_MAX_EVENTS];
  } answer;
  // libc's read() takes longer once there is a second thread, which would spoil the calibration.
  const long bytes = syscall(SYS_read, group->fds[0], &answer, sizeof answer);
  if (bytes < 0) return libpmu_fail(errno, "cannot read %s: %m", group->names[0]);
  if (bytes == 0)
    return libpmu_fail(ENOSPC,
                       "no hardware counter is free for %s. Use fewer, or stop other profilers.",
                       group->names[0]);
  for (size_t i = 0; i < group->size; i++) reading->counts[i] = answer.counts[i];
  reading->waited_ns = answer.enabled_ns - answer.running_ns;
  reading->counted_ns = answer.running_ns;
  reading->method = PMU_METHOD_SYSCALL;
  return 0;
}

// Never inlined, so that calibration measures what callers get.
__attribute__((noinline)) int pmu_read(const struct pmu_group* group, struct pmu_reading* reading) {
  fence();
  if (!read_pages(group, reading->counts)) return read_descriptor(group, reading);
  reading->waited_ns = reading->counted_ns = 0;
  reading->method = PMU_METHOD_USER;
  fence();
  return 0;
}

__attribute__((noinline)) int libpmu_read_by_syscall(const struct pmu_group* group, size_t index,
                                                     uint64_t* count) {
  struct pmu_reading reading;
  const int status = read_descriptor(group, &reading);
  if (status < 0) return status;
  if (index >= group->size)
    return libpmu_fail(EINVAL, "there is no event %zu in a group of %zu", index, group->size);
  if (reading.waited_ns > 0 && group->may_be_partial)
    return libpmu_fail(ENODATA, "the count of %s is partial: " LIBPMU_WHY_PARTIAL,
                       group->names[index]);
  if (reading.waited_ns > 0)
    return libpmu_fail(ENODATA,
                       "%s has had to wait for a counter, so its count lacks something. Use "
                       "pmu_read and pmu_difference.",
                       group->names[index]);
  *count = reading.counts[index];
  return 0;
}

int pmu_read_one(const struct pmu_group* group, size_t index, uint64_t* count) {
  if (group->reader == __builtin_thread_pointer() && index < group->size &&
      read_page(group->pages[index], count))
    return 0;
  return libpmu_read_by_syscall(group, index, count);
}

int pmu_difference(const struct pmu_group* group, const struct pmu_reading* start,
                   const struct pmu_reading* end, struct pmu_result* result) {
  *result = (struct pmu_result){0};
  if (!start->method || !end->method || start->method > PMU_METHOD_SYSCALL) {
    // The read that failed has left its message.
    errno = ENODATA;
    return -ENODATA;
  }
  const uint64_t waited_ns = end->waited_ns - start->waited_ns;
  const uint64_t counted_ns = end->counted_ns - start->counted_ns;
  if (waited_ns > 0 && (start->method == PMU_METHOD_USER || counted_ns == 0)) {
    if (group->may_be_partial)
      return libpmu_fail(ENODATA, "the counts are partial: " LIBPMU_WHY_PARTIAL);
    return libpmu_fail(ENODATA,
                       "other events had the counters %s. Measure again, use fewer events, or stop "
                       "other profilers.",
                       counted_ns == 0 ? "all the time" : "for an unknown share of the time");
  }
  const double share = waited_ns ? (double)counted_ns / (double)(counted_ns + waited_ns) : 1;
  for (size_t i = 0; i < group->size; i++) {
    if (end->counts[i] < start->counts[i])
      return libpmu_fail(EINVAL, "the end was read before the start");
    const uint64_t counted = end->counts[i] - start->counts[i];
    const uint64_t overhead = group->overhead[start->method][i];
    result->overhead[i] = overhead < counted ? overhead : counted;
    result->counts[i] = counted - result->overhead[i];
    if (waited_ns) result->counts[i] = (uint64_t)((double)result->counts[i] / share);
  }
  result->counted_share = share;
  return 0;
}

// Measures the overhead, which is the least that two reads count with nothing between them.
static void calibrate(struct pmu_group* group) {
  bool is_first = true;
  for (int round = 0; round < kCalibrationRounds; round++) {
    struct pmu_reading start;
    struct pmu_reading end;
    pmu_read(group, &start);
    pmu_read(group, &end);
    if (!start.method || start.method != end.method || start.waited_ns != end.waited_ns) continue;
    uint64_t* overhead = group->overhead[start.method];
    for (size_t i = 0; i < group->size; i++) {
      const uint64_t counted = end.counts[i] - start.counts[i];
      if (is_first || counted < overhead[i]) overhead[i] = counted;
    }
    is_first = false;
  }
}

static int make_group(struct pmu_group** group) {
  void* memory =
      mmap(NULL, sizeof **group, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return libpmu_fail(errno, "cannot make a group: %m");
  *group = memory;
  if (madvise(memory, sizeof **group, MADV_WIPEONFORK) == 0)
    (*group)->reader = __builtin_thread_pointer();
  return 0;
}

static int add_event(struct pmu_group* group, struct perf_event_attr* attributes,
                     const char* name) {
  const size_t index = group->size;
  attributes->read_format =
      PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  attributes->disabled = index == 0;
  if (attributes->type == PERF_TYPE_SOFTWARE) {
    group->has_software_events = true;
    group->reader = NULL;
  } else if (!group->may_be_partial) {
    group->may_be_partial = libpmu_is_hybrid();
  }
#ifdef __aarch64__
  // Asks for reads in user mode.
  if (group->reader) attributes->config1 |= 2;
#endif
  const int fd = libpmu_open_event(attributes, name, 0, -1, index ? group->fds[0] : -1);
  if (fd < 0) return fd;
  group->fds[group->size++] = fd;
  (void)snprintf(group->names[index], kNameBytes, "%s", name);
  void* page = group->reader ? mmap(NULL, page_bytes(), PROT_READ, MAP_SHARED, fd, 0) : MAP_FAILED;
  if (page == MAP_FAILED) {
    group->reader = NULL;
  } else {
    group->pages[index] = page;
  }
  return 0;
}

static int add_events(struct pmu_group* group, const char* events) {
  for (const char* at = events + strspn(events, ", "); *at; at += strspn(at, ", ")) {
    const size_t length = strcspn(at, ", ");
    char name[kNameBytes];
    if (group->size == PMU_MAX_EVENTS || length >= sizeof name)
      return libpmu_fail(E2BIG, "a group has at most %d events, with names under %d bytes",
                         PMU_MAX_EVENTS, kNameBytes);
    (void)snprintf(name, sizeof name, "%.*s", (int)length, at);
    at += length;
    struct pmu_event event;
    int status = pmu_parse_event(name, &event);
    if (status < 0) return status;
    struct perf_event_attr attributes = libpmu_attributes(&event);
    status = add_event(group, &attributes, name);
    if (status < 0) return status;
  }
  if (group->size > 0) return 0;
  return libpmu_fail(EINVAL, "no event was named. Write a list such as cycles,instructions.");
}

int libpmu_set_running(const struct pmu_group* group, bool is_running) {
  // In a forked child the group is empty, and a read gives the error that explains that.
  if (!group->size) return read_descriptor(group, &(struct pmu_reading){0});
  if (ioctl(group->fds[0], is_running ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0) == 0)
    return 0;
  return libpmu_fail(errno, "cannot start or stop %s: %m", group->names[0]);
}

static int give_up(struct pmu_group** group, int status) {
  pmu_close(*group);
  *group = NULL;
  errno = -status;
  return status;
}

int pmu_open(const char* events, unsigned flags, struct pmu_group** group) {
  *group = NULL;
  if (flags & ~PMU_NO_USER_READS)
    return libpmu_fail(EINVAL, "the flags %#x are unknown to this libpmu", flags);
  const char* chosen = secure_getenv("PMU_EVENTS");
  if (!events) events = chosen && *chosen ? chosen : "cycles,instructions";
  int status = make_group(group);
  if (status < 0) return status;
  if (flags & PMU_NO_USER_READS) (*group)->reader = NULL;
  status = add_events(*group, events);
  if (status >= 0) status = libpmu_set_running(*group, true);
  if (status < 0) return give_up(group, status);
  // Both methods are calibrated, since a group that has had to wait for counters changes to read().
  // A stand-in for the first page forces that change.
  calibrate(*group);
  if (pmu_read_method(*group, NULL) == PMU_METHOD_USER) {
    static const struct perf_event_mmap_page kWaiting = {
        .index = 1, .cap_user_rdpmc = 1, .time_enabled = 1};
    const volatile struct perf_event_mmap_page* real = (*group)->pages[0];
    (*group)->pages[0] = &kWaiting;
    calibrate(*group);
    (*group)->pages[0] = real;
  }
  return 0;
}

int libpmu_open_single(struct perf_event_attr* attributes, const char* name,
                       struct pmu_group** group) {
  int status = make_group(group);
  if (status != 0) return status;
  status = add_event(*group, attributes, name);
  if (status < 0) give_up(group, status);
  return status;
}

void pmu_close(struct pmu_group* group) {
  if (!group) return;
  for (size_t i = group->size; i-- > 0;) {
    if (group->pages[i]) munmap((void*)group->pages[i], page_bytes());
    close(group->fds[i]);
  }
  munmap(group, sizeof *group);
}

size_t pmu_size(const struct pmu_group* group) { return group->size; }

const char* pmu_name(const struct pmu_group* group, size_t index) {
  return index < group->size ? group->names[index] : NULL;
}

const char* pmu_why_partial(const struct pmu_group* group) {
  return (group ? group->may_be_partial : libpmu_is_hybrid()) ? LIBPMU_WHY_PARTIAL : NULL;
}

unsigned libpmu_width(const struct pmu_group* group) {
  return group->pages[0] ? group->pages[0]->pmc_width : 0;
}

static const char* why_not_in_user_mode(const struct pmu_group* group) {
  if (group->has_software_events) return "software events have no register";
  if (!group->reader)
    return "reads in user mode were not asked for, or perf's page could not be mapped";
  if (group->reader != __builtin_thread_pointer())
    return "this thread is not the one that is counted";
  if (group->may_be_partial && group->pages[0]->cap_user_rdpmc) return LIBPMU_WHY_PARTIAL;
  if (group->pages[0]->time_enabled != group->pages[0]->time_running)
    return "the events have had to wait for counters";
#ifdef __x86_64__
  if (!group->pages[0]->cap_user_rdpmc)
    return "rdpmc is turned off. Write 1 to /sys/bus/event_source/devices/cpu/rdpmc";
#else
  if (libpmu_read_setting("/proc/sys/kernel/perf_user_access", 0) != 1)
    return "reads in user mode are turned off. Run: sysctl kernel.perf_user_access=1";
#endif
  return "the events are not on counters now";
}

enum pmu_method pmu_read_method(const struct pmu_group* group, const char** why) {
  uint64_t counts[PMU_MAX_EVENTS];
  const bool is_in_user_mode = read_pages(group, counts);
  if (why) *why = is_in_user_mode ? "" : why_not_in_user_mode(group);
  return is_in_user_mode ? PMU_METHOD_USER : PMU_METHOD_SYSCALL;
}
