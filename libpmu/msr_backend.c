// pmu_utils.h's raw mode on x86, through the kernel's msr driver.
//
// It takes a counter only if that is not enabled, starts and stops it by its own enable bit, and
// puts back what it found. Counts are kept here in 64 bits, since Intel's registers take only 32
// when they are written. That works if a counter is read at least once between two overflows, which
// are hours apart.
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend.h"
#include "cpu.h"
#include "error.h"
#include "selectors.h"
#include "x86_machine.h"

enum { kRdpmcForAll = 2 };

struct counter {
  bool is_taken;
  bool was_globally_enabled;
  uint64_t saved_selector;
  uint64_t selector;
  // The register's last value, extended to 64 bits. The count is this plus the offset.
  _Atomic uint64_t widened;
  uint64_t offset;
};

struct core {
  int fd;
  bool is_stopped;
  struct counter counters[MAX_IDS];
};

static struct x86_counters layout;
static struct core* cores[MAX_CORES];
static pid_t owner;
static bool may_use_rdpmc;
static int saved_setting = -1;

static int msr_failure(int status, int core, uint32_t address) {
  return libpmu_fail(-status, "cannot use MSR %#x of core %d: %s. %s", address, core,
                     strerror(-status),
                     status == -EPERM ? "The kernel is locked down, or msr.allow_writes is off."
                                      : "This machine may have no PMU.");
}

static int get(int core, uint32_t address, uint64_t* value) {
  const int status = libpmu_read_msr(cores[core]->fd, address, value);
  return status < 0 ? msr_failure(status, core, address) : 0;
}

static int put(int core, uint32_t address, uint64_t value) {
  const int status = libpmu_write_msr(cores[core]->fd, address, value);
  return status < 0 ? msr_failure(status, core, address) : 0;
}

static uint32_t selector_of(size_t id) { return layout.selector + id * layout.stride; }
static uint32_t counter_of(size_t id) { return layout.counter + id * layout.stride; }

// Leaves the other counters' bits as they are.
static int set_global_bit(int core, size_t id, bool value, bool* before) {
  *before = false;
  if (!layout.global_control) return 0;
  uint64_t bits = 0;
  const int status = get(core, layout.global_control, &bits);
  *before = bits >> id & 1;
  if (status < 0 || *before == value) return status;
  return put(core, layout.global_control, bits ^ UINT64_C(1) << id);
}

static int open_msrs(int core) {
  const int fd = libpmu_open_msrs(core);
  if (fd >= 0) return fd;
  return libpmu_fail(
      -fd, "cannot open /dev/cpu/%d/msr: %s. %s", core, strerror(-fd),
      fd == -ENOENT ? "Run modprobe msr, or leave PMU_MODE unset." : "Raw mode needs root.");
}

static int use_core(int core) {
  if (cores[core]) return 0;
  layout = libpmu_x86_counters();
  if (!layout.count) return libpmu_fail(ENODEV, "this machine has no PMU");
  const int fd = open_msrs(core);
  if (fd < 0) return fd;
  cores[core] = calloc(1, sizeof **cores);
  if (!cores[core]) {
    close(fd);
    return libpmu_fail(ENOMEM, "out of memory");
  }
  cores[core]->fd = fd;
  may_use_rdpmc = libpmu_get_rdpmc_setting() == kRdpmcForAll;
  owner = getpid();
  return 0;
}

static int open_core(int core) {
  const int status = use_core(core);
  return status < 0 ? status : open_msrs(core);
}

static int init(void) {
  const int setting = libpmu_get_rdpmc_setting();
  if (setting < 0)
    return libpmu_fail(ENODEV, "this machine has no PMU, or raw mode is not run as root");
  if (setting != kRdpmcForAll) {
    const int status = libpmu_set_rdpmc_setting(kRdpmcForAll);
    if (status < 0)
      return libpmu_fail(-status, "cannot turn rdpmc on: %s. Run as root.", strerror(-status));
    saved_setting = setting;
  }
  may_use_rdpmc = true;
  owner = getpid();
  return 0;
}

// perf does not know of this counter, and may have taken it since.
static int check_still_ours(int core, size_t id) {
  uint64_t selector = 0;
  const int status = get(core, selector_of(id), &selector);
  if (status < 0 || ((selector ^ cores[core]->counters[id].selector) & ~SELECTOR_ENABLE) == 0)
    return status;
  cores[core]->counters[id].is_taken = false;
  return libpmu_fail(EBUSY,
                     "counter %zu of core %d has been taken by perf or another program. Stop that, "
                     "or leave PMU_MODE unset.",
                     id, core);
}

static int give_back(int core, size_t id) {
  const struct counter* counter = &cores[core]->counters[id];
  bool unused = false;
  int status = check_still_ours(core, id);
  if (status == 0) status = put(core, selector_of(id), counter->saved_selector);
  return status < 0 ? status : set_global_bit(core, id, counter->was_globally_enabled, &unused);
}

static int deinit(void) {
  int status = 0;
  for (int core = 0; core < MAX_CORES; core++) {
    if (!cores[core]) continue;
    for (size_t id = 0; id < MAX_IDS; id++) {
      if (cores[core]->counters[id].is_taken && give_back(core, id) < 0) status = -errno;
    }
    close(cores[core]->fd);
    free(cores[core]);
    cores[core] = NULL;
  }
  may_use_rdpmc = false;
  if (saved_setting >= 0 && libpmu_set_rdpmc_setting(saved_setting) < 0)
    status = libpmu_fail(EIO, "cannot set rdpmc back to %d", saved_setting);
  saved_setting = -1;
  return status;
}

__attribute__((destructor)) static void at_exit(void) {
  if (owner == getpid()) deinit();
}

static int take(int core, size_t id) {
  struct counter* counter = &cores[core]->counters[id];
  uint64_t value = 0;
  int status = get(core, selector_of(id), &counter->saved_selector);
  if (status == 0 && counter->saved_selector & SELECTOR_ENABLE) {
    return libpmu_fail(EBUSY,
                       "counter %zu of core %d is in use. Choose another id, or stop perf and the "
                       "NMI watchdog. If a killed program left it on, clear MSR %#x.",
                       id, core, selector_of(id));
  }
  if (status < 0) return status;
  status = get(core, counter_of(id), &value);
  if (status < 0) return status;
  // The count stays what it was, whatever the register holds.
  counter->offset += counter->widened - value;
  counter->widened = value;
  return set_global_bit(core, id, true, &counter->was_globally_enabled);
}

static int write_selector(int core, size_t id) {
  const uint64_t selector = cores[core]->counters[id].selector;
  return put(core, selector_of(id),
             cores[core]->is_stopped ? selector & ~SELECTOR_ENABLE : selector);
}

static int program(int core, uint64_t code, size_t id) {
  int status = use_core(core);
  if (status < 0) return status;
  if (id >= layout.count)
    return libpmu_fail(EINVAL, "there is no counter %zu. This processor has %u.", id, layout.count);
  struct counter* counter = &cores[core]->counters[id];
  status = counter->is_taken ? check_still_ours(core, id) : take(core, id);
  if (status < 0) return status;
  // Nobody would answer the interrupt.
  counter->selector = code & ~SELECTOR_INTERRUPT;
  status = write_selector(core, id);
  // Some virtual machines take the write and drop it.
  if (status == 0 && check_still_ours(core, id) < 0)
    status = libpmu_fail(ENODEV,
                         "MSR %#x does not keep what is written to it, so this machine has no PMU",
                         selector_of(id));
  counter->is_taken = status == 0;
  if (status < 0 && !counter->was_globally_enabled) set_global_bit(core, id, false, &(bool){false});
  return status;
}

static int set_running(int core, bool is_running) {
  int status = use_core(core);
  if (status < 0) return status;
  cores[core]->is_stopped = !is_running;
  for (size_t id = 0; id < layout.count; id++) {
    if (cores[core]->counters[id].is_taken &&
        (check_still_ours(core, id) < 0 || write_selector(core, id) < 0))
      status = -errno;
  }
  return status;
}

static bool is_taken(int core, size_t id) {
  return core >= 0 && core < MAX_CORES && cores[core] && cores[core]->counters[id].is_taken;
}

// Returns the count for the register's `value`. `before` must have been loaded before the register
// was read, so that it cannot be ahead of `value`, even if another thread reads too.
static uint64_t widen(struct counter* counter, uint64_t before, uint64_t value) {
  const uint64_t widened = before + ((value - before) & (~UINT64_C(0) >> (64 - layout.width)));
  atomic_store_explicit(&counter->widened, widened, memory_order_relaxed);
  return widened + counter->offset;
}

static int read_by_msr(int core, size_t id, uint64_t* count) {
  if (!is_taken(core, id)) return libpmu_not_programmed(id);
  struct counter* counter = &cores[core]->counters[id];
  const uint64_t before = counter->widened;
  int status = get(core, counter_of(id), count);
  if (status == 0) status = check_still_ours(core, id);
  if (status == 0) *count = widen(counter, before, *count);
  return status;
}

static int read_here(int last_core, size_t id, uint64_t* count) {
  for (;;) {
    const int core = libpmu_current_core();
    if (!is_taken(core, id) || !may_use_rdpmc)
      return read_by_msr(is_taken(core, id) ? core : last_core, id, count);
    struct counter* counter = &cores[core]->counters[id];
    const uint64_t before = counter->widened;
    const uint64_t value = libpmu_rdpmc(id);
    if (libpmu_current_core() != core) continue;
    *count = widen(counter, before, value);
    return 0;
  }
}

static int set(int core, size_t id, uint64_t count) {
  int status = use_core(core);
  if (status < 0) return status;
  struct counter* counter = &cores[core]->counters[id];
  uint64_t now = counter->widened + counter->offset;
  if (counter->is_taken) status = read_by_msr(core, id, &now);
  if (status == 0) counter->offset += count - now;
  return status;
}

const struct backend libpmu_raw_backend = {init,        deinit, open_core,   program,
                                           set_running, set,    read_by_msr, read_here};
