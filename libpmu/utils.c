// The functions of pmu_utils.h, which check their arguments and pass them to a mode.
#include <pthread.h>
#include <stdatomic.h>

#include "backend.h"
#include "error.h"
#include "events.h"
#include "pmu_utils.h"

#define FAILED_READ UINT64_MAX

int perf_fd = -1;

// Every function holds this, except a read in user mode.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const struct backend* _Atomic backend;
static _Atomic int last_cores[MAX_IDS];
// For each descriptor from pmu_open_msr, its core plus 1. Other descriptors have 0.
static int* cores_of_fds;
static size_t fd_room;
// While this is set, later failures keep the first one's message, which has the real cause.
static _Thread_local bool has_setup_failed;

int libpmu_not_programmed(size_t id) {
  if (has_setup_failed) {
    errno = ENODATA;
    return -ENODATA;
  }
  return libpmu_fail(ENODATA,
                     "counter %zu has not been programmed here. Call pmu_set_event first, in perf "
                     "mode on this thread.",
                     id);
}

// Takes the lock, and chooses the mode on first use. If it fails, it does not hold the lock.
static bool enter(void) {
  const char* mode = backend ? NULL : secure_getenv("PMU_MODE");
  if (mode && *mode && strcmp(mode, "perf") != 0 && strcmp(mode, "raw") != 0) {
    libpmu_fail(EINVAL, "PMU_MODE is \"%.20s\". Set it to perf or raw.", mode);
    return false;
  }
  pthread_mutex_lock(&lock);
  if (!backend) backend = mode && !strcmp(mode, "raw") ? &libpmu_raw_backend : &libpmu_perf_backend;
  return true;
}

// Releases the lock, and turns a negative errno into the -1 of the public functions.
static int leave(int status) {
  pthread_mutex_unlock(&lock);
  return status < 0 ? -1 : status;
}

// Takes the lock and returns the descriptor's core. If it returns -1, it does not hold the lock.
static int enter_for(int fd, size_t id) {
  if (!enter()) return -1;
  if (id >= MAX_IDS)
    return leave(libpmu_fail(EINVAL, "there is no counter %zu. Ids are below %d.", id, MAX_IDS));
  if (fd >= 0 && (size_t)fd < fd_room && cores_of_fds[fd]) return cores_of_fds[fd] - 1;
  if (fd < 0 && has_setup_failed) return leave(-1);
  return leave(libpmu_fail(EBADF, "the descriptor %d is not from pmu_open_msr", fd));
}

int pmu_set_mode(enum PMU_Mode mode) {
  const struct backend* wanted = mode == PMU_MODE_RAW ? &libpmu_raw_backend : &libpmu_perf_backend;
  pthread_mutex_lock(&lock);
  if (!backend) backend = wanted;
  return leave(backend == wanted
                   ? 0
                   : libpmu_fail(EBUSY, "the mode is already in use. Call pmu_set_mode first."));
}

int pmu_init(void) { return enter() ? leave(backend->init()) : -1; }

int pmu_deinit(void) { return enter() ? leave(backend->deinit()) : -1; }

// A core that cannot be taken offline has no such file.
static int check_core(int core) {
  char path[64];
  (void)snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/online", core);
  if (core >= 0 && core < MAX_CORES && core < sysconf(_SC_NPROCESSORS_CONF) &&
      libpmu_read_setting(path, 1) == 1)
    return 0;
  return libpmu_fail(EINVAL, "core %d does not exist, or is offline", core);
}

static int open_core(int core) {
  const int status = check_core(core);
  if (status < 0) return status;
  const int fd = backend->open_core(core);
  if (fd < 0) return fd;
  if ((size_t)fd >= fd_room) {
    const size_t room = 2 * (size_t)fd + 1;
    int* grown = realloc(cores_of_fds, room * sizeof *grown);
    if (!grown) {
      close(fd);
      return libpmu_fail(ENOMEM, "out of memory");
    }
    memset(grown + fd_room, 0, (room - fd_room) * sizeof *grown);
    cores_of_fds = grown;
    fd_room = room;
  }
  cores_of_fds[fd] = core + 1;
  return fd;
}

int pmu_open_msr(int core) {
  const int fd = enter() ? leave(open_core(core)) : -1;
  has_setup_failed = fd < 0;
  return fd;
}

void pmu_set_msr_event(int fd, uint64_t code, size_t id) {
  const int core = enter_for(fd, id);
  has_setup_failed = core < 0 || leave(backend->program(core, code, id)) < 0;
  if (!has_setup_failed) last_cores[id] = core;
}

void pmu_set_event(int core, int* fd, uint64_t code, size_t id) {
  const int opened = pmu_open_msr(core);
  if (fd) *fd = opened;
  if (opened < 0) return;
  pmu_set_msr_event(opened, code, id);
  if (!fd) close(opened);
}

void pmu_set_pmc(int fd, size_t id, uint64_t value) {
  const int core = enter_for(fd, id);
  if (core >= 0) leave(backend->set(core, id, value));
}

static void set_running(int fd, bool is_running) {
  const int core = enter_for(fd, 0);
  if (core >= 0) leave(backend->set_running(core, is_running));
}

void pmu_record_start(int fd) { set_running(fd, true); }
void pmu_record_stop(int fd) { set_running(fd, false); }

uint64_t pmu_get_rdpmc(int id) {
  uint64_t count = 0;
  if (!backend || id < 0 || id >= MAX_IDS) {
    libpmu_not_programmed(id);
    return FAILED_READ;
  }
  return backend->read_here(last_cores[id], id, &count) < 0 ? FAILED_READ : count;
}

uint64_t pmu_get_MSR_pmc(int fd, size_t id) {
  uint64_t count = 0;
  const int core = enter_for(fd, id);
  if (core < 0) return FAILED_READ;
  const int status = leave(backend->read(core, id, &count));
  return status < 0 ? FAILED_READ : count;
}

int perf_init(void) {
  if (perf_fd >= 0) return 0;
  const int fd =
      pmu_open_pinned(&(struct pmu_event){PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES}, 0, -1);
  perf_fd = fd < 0 ? -1 : fd;
  // The caller reads the descriptor itself, so there is no later chance to say so.
  if (fd >= 0 && libpmu_is_hybrid())
    libpmu_fail(0, "the count of perf_fd may be partial: " LIBPMU_WHY_PARTIAL);
  return fd < 0 ? -1 : 0;
}

int perf_deinit(void) {
  if (perf_fd >= 0) close(perf_fd);
  perf_fd = -1;
  return 0;
}
