// pmu_utils.h's raw mode on arm64 and RISC-V, through the kernel module.
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backend.h"
#include "error.h"
#include "pmu_device.h"
#include "pmu_utils.h"
#include "registers.h"

_Static_assert(MAX_IDS == PMU_DEVICE_COUNTERS, "");

struct core {
  uint32_t programmed;  // a bit for each id
  bool is_stopped;
  uint64_t offsets[MAX_IDS];
};

static int device = -1;
static int core_count;
static struct core* cores;
static const volatile struct pmu_view* views;

static size_t view_bytes(void) { return sizeof *views * MAX_IDS * core_count; }

static int deinit(void) {
  if (views) munmap((void*)views, view_bytes());
  if (device >= 0) close(device);
  free(cores);
  device = -1;
  core_count = 0;
  cores = NULL;
  views = NULL;
  return 0;
}

static int init(void) {
  if (device >= 0) return 0;
  device = open(PMU_DEVICE_PATH, O_RDWR | O_CLOEXEC);
  if (device < 0) {
    return libpmu_fail(errno, "cannot open " PMU_DEVICE_PATH ": %m. %s",
                       errno == EACCES ? "Run as root, or have the administrator open it to you."
                                       : "Load pmu_utils.ko, or leave PMU_MODE unset.");
  }
  core_count = (int)sysconf(_SC_NPROCESSORS_CONF);
  cores = calloc(core_count, sizeof *cores);
  void* mapped = cores ? mmap(NULL, view_bytes(), PROT_READ, MAP_SHARED, device, 0) : MAP_FAILED;
  if (mapped != MAP_FAILED) {
    views = mapped;
    return 0;
  }
  const int status = libpmu_fail(errno, "cannot map " PMU_DEVICE_PATH ": %m");
  deinit();
  return status;
}

static int open_core(int core) {
  (void)core;
  const int status = init();
  if (status < 0) return status;
  // The device is opened again. A dup of the library's descriptor would keep its counters taken.
  const int fd = open(PMU_DEVICE_PATH, O_RDWR | O_CLOEXEC);
  return fd >= 0 ? fd : libpmu_fail(errno, "cannot open " PMU_DEVICE_PATH ": %m");
}

static int ask(unsigned long command, int core, size_t id, uint64_t* value) {
  struct pmu_request request = {core, id, *value};
  if (ioctl(device, command, &request) == 0) {
    *value = request.value;
    return 0;
  }
  if (errno == EBUSY)
    return libpmu_fail(errno, "another process has counter %zu of core %d. Choose another id.", id,
                       core);
  if (errno == ENOSPC)
    return libpmu_fail(errno, "core %d has no free counter. Use fewer, or stop other profilers.",
                       core);
  if (errno == ENOENT)
    return libpmu_fail(errno, "this machine has no PMU, or no event %#llx",
                       (unsigned long long)*value);
  return libpmu_fail(errno, "cannot use counter %zu of core %d: %m", id, core);
}

static bool is_programmed(int core, size_t id) {
  return core >= 0 && core < core_count && (cores[core].programmed >> id & 1);
}

static int program(int core, uint64_t code, size_t id) {
  int status = init();
  if (status < 0) return status;
  if (core >= core_count) return libpmu_fail(EINVAL, "there is no core %d", core);
  cores[core].programmed &= ~(1U << id);
  status = ask(PMU_IOCTL_PROGRAM, core, id, &code);
  if (status < 0) return status;
  cores[core].programmed |= 1U << id;
  return cores[core].is_stopped ? ask(PMU_IOCTL_RUN, core, id, &(uint64_t){0}) : 0;
}

static int set_running(int core, bool is_running) {
  int status = init();
  if (status < 0 || core >= core_count) return status;
  cores[core].is_stopped = !is_running;
  for (size_t id = 0; id < MAX_IDS; id++) {
    if (is_programmed(core, id) && ask(PMU_IOCTL_RUN, core, id, &(uint64_t){is_running}) < 0)
      status = -errno;
  }
  return status;
}

static int read_by_ioctl(int core, size_t id, uint64_t* count) {
  if (!is_programmed(core, id)) return libpmu_not_programmed(id);
  const int status = ask(PMU_IOCTL_READ, core, id, count);
  *count += cores[core].offsets[id];
  return status;
}

// It tries again if the thread has moved to another core, or the kernel has changed the view.
static int read_here(int last_core, size_t id, uint64_t* count) {
  for (;;) {
    const int core = sched_getcpu();
    if (!is_programmed(core, id)) return read_by_ioctl(last_core, id, count);
    const volatile struct pmu_view* view = &views[(size_t)core * MAX_IDS + id];
    const uint32_t sequence = view->sequence;
    BARRIER();
    const uint32_t index = view->index;
    if (!index) return read_by_ioctl(core, id, count);
    *count = cores[core].offsets[id] + view->base +
             ((read_register(index - 1) - view->previous) & view->mask);
    BARRIER();
    if (view->sequence == sequence && sched_getcpu() == core) return 0;
  }
}

static int set(int core, size_t id, uint64_t count) {
  int status = init();
  if (status < 0 || core >= core_count) return status;
  uint64_t now = cores[core].offsets[id];
  if (is_programmed(core, id)) status = read_by_ioctl(core, id, &now);
  if (status == 0) cores[core].offsets[id] += count - now;
  return status;
}

const struct backend libpmu_raw_backend = {init,        deinit, open_core,     program,
                                           set_running, set,    read_by_ioctl, read_here};
