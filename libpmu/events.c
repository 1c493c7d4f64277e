// Turns perf's event names into attributes, and opens the events.
#include "events.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "error.h"

#define SOFTWARE(name, config) \
  { name, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##config }
#define HARDWARE(name, config) \
  { name, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##config }
// Two events: an operation on a cache, and its misses.
#define OPERATION(name, one, many, cache, operation)                                     \
  {name "-" many, PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | (operation) << 8}, { \
    name "-" one "-misses", PERF_TYPE_HW_CACHE,                                          \
        PERF_COUNT_HW_CACHE_##cache | (operation) << 8 | 1 << 16                         \
  }
#define CACHE(name, cache)                                                                  \
  OPERATION(name, "load", "loads", cache, 0), OPERATION(name, "store", "stores", cache, 1), \
      OPERATION(name, "prefetch", "prefetches", cache, 2)

static const struct {
  const char* name;
  uint32_t type;
  uint32_t config;
} kEvents[] = {
    SOFTWARE("task-clock", TASK_CLOCK),
    SOFTWARE("cpu-clock", CPU_CLOCK),
    SOFTWARE("context-switches", CONTEXT_SWITCHES),
    SOFTWARE("cs", CONTEXT_SWITCHES),
    SOFTWARE("page-faults", PAGE_FAULTS),
    SOFTWARE("faults", PAGE_FAULTS),
    SOFTWARE("minor-faults", PAGE_FAULTS_MIN),
    SOFTWARE("major-faults", PAGE_FAULTS_MAJ),
    SOFTWARE("cpu-migrations", CPU_MIGRATIONS),
    SOFTWARE("migrations", CPU_MIGRATIONS),
    SOFTWARE("alignment-faults", ALIGNMENT_FAULTS),
    SOFTWARE("emulation-faults", EMULATION_FAULTS),
    HARDWARE("cycles", CPU_CYCLES),
    HARDWARE("cpu-cycles", CPU_CYCLES),
    HARDWARE("instructions", INSTRUCTIONS),
    HARDWARE("cache-references", CACHE_REFERENCES),
    HARDWARE("cache-misses", CACHE_MISSES),
    HARDWARE("branches", BRANCH_INSTRUCTIONS),
    HARDWARE("branch-instructions", BRANCH_INSTRUCTIONS),
    HARDWARE("branch-misses", BRANCH_MISSES),
    HARDWARE("bus-cycles", BUS_CYCLES),
    HARDWARE("ref-cycles", REF_CPU_CYCLES),
    HARDWARE("stalled-cycles-frontend", STALLED_CYCLES_FRONTEND),
    HARDWARE("idle-cycles-frontend", STALLED_CYCLES_FRONTEND),
    HARDWARE("stalled-cycles-backend", STALLED_CYCLES_BACKEND),
    HARDWARE("idle-cycles-backend", STALLED_CYCLES_BACKEND),
    CACHE("L1-dcache", L1D),
    CACHE("L1-icache", L1I),
    CACHE("LLC", LL),
    CACHE("dTLB", DTLB),
    CACHE("iTLB", ITLB),
    CACHE("branch", BPU),
    CACHE("node", NODE),
};

const char* pmu_known_event(size_t index) {
  return index < sizeof kEvents / sizeof *kEvents ? kEvents[index].name : NULL;
}

static bool find_event(const char* name, size_t length, struct pmu_event* event) {
  for (size_t i = 0; pmu_known_event(i); i++) {
    if (strlen(kEvents[i].name) != length || strncmp(kEvents[i].name, name, length) != 0) continue;
    *event = (struct pmu_event){kEvents[i].type, kEvents[i].config};
    return true;
  }
  if (name[0] != 'r') return false;
  const char* digits = name + (strncmp(name, "r0x", 3) ? 1 : 3);
  const size_t count = strspn(digits, "0123456789abcdefABCDEF");
  if (count == 0 || count > 16 || digits + count != name + length) return false;
  *event = (struct pmu_event){PERF_TYPE_RAW, strtoull(digits, NULL, 16)};
  return true;
}

int pmu_parse_event(const char* name, struct pmu_event* event) {
  const size_t length = strcspn(name, ":");
  if (!find_event(name, length, event)) {
    return libpmu_fail(
        ENOENT, "there is no event \"%.*s\". Use one of perf's names, or a raw code such as r01c2.",
        (int)(length < 99 ? length : 99), name);
  }
  if (!name[length]) return 0;
  const char* modes = name + length + 1;
  if (!*modes || modes[strspn(modes, "uk")]) {
    return libpmu_fail(
        EINVAL,
        "the event \"%.99s\" has an unknown modifier. Use :u for user mode or :k for the kernel.",
        name);
  }
  event->modes = (strchr(modes, 'u') ? PMU_IN_USER : 0) | (strchr(modes, 'k') ? PMU_IN_KERNEL : 0);
  const bool has_no_mode =
      event->type == PERF_TYPE_SOFTWARE &&
      (event->config == PERF_COUNT_SW_TASK_CLOCK || event->config == PERF_COUNT_SW_CPU_CLOCK ||
       event->config == PERF_COUNT_SW_CONTEXT_SWITCHES);
  if (!has_no_mode || event->modes == (PMU_IN_USER | PMU_IN_KERNEL)) return 0;
  return libpmu_fail(
      EINVAL, "the event \"%.*s\" cannot tell user mode from the kernel. Leave out \":%.9s\".",
      (int)length, name, modes);
}

struct perf_event_attr libpmu_attributes(const struct pmu_event* event) {
  // These happen only in the kernel, so in user mode they would always be 0.
  const bool is_kernel_only =
      event->type == PERF_TYPE_SOFTWARE && (event->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
                                            event->config == PERF_COUNT_SW_CPU_MIGRATIONS);
  const uint32_t modes =
      event->modes ? event->modes : PMU_IN_USER | (is_kernel_only ? PMU_IN_KERNEL : 0);
  return (struct perf_event_attr){.type = event->type,
                                  .size = sizeof(struct perf_event_attr),
                                  .config = event->config,
                                  .config1 = event->config1,
                                  .exclude_user = !(modes & PMU_IN_USER),
                                  .exclude_kernel = !(modes & PMU_IN_KERNEL),
                                  .exclude_hv = modes != (PMU_IN_USER | PMU_IN_KERNEL)};
}

static int open_plainly(const struct perf_event_attr* attributes, int pid, int cpu, int leader) {
  const long fd = syscall(SYS_perf_event_open, attributes, pid, cpu, leader, PERF_FLAG_FD_CLOEXEC);
  return fd < 0 ? -errno : (int)fd;
}

static bool can_open(const struct perf_event_attr* attributes, int pid, int cpu) {
  const int fd = open_plainly(attributes, pid, cpu, -1);
  return fd >= 0 && close(fd) == 0;
}

bool libpmu_has_pmu(void) {
  const struct perf_event_attr cycles =
      libpmu_attributes(&(struct pmu_event){PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES});
  return can_open(&cycles, 0, -1) || (errno != ENOENT && errno != ENODEV && errno != EOPNOTSUPP);
}

// Only the PMU of a kind of core has the file "cpus". It is an empty line if all are offline.
static bool lists_cpus(DIR* pmus, const char* name) {
  char path[sizeof(struct dirent) + sizeof "/cpus"];
  (void)snprintf(path, sizeof path, "%s/cpus", name);
  const int fd = openat(dirfd(pmus), path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return false;
  char first = '\n';
  const bool has_some = read(fd, &first, 1) == 1 && first != '\n';
  close(fd);
  return has_some;
}

bool libpmu_is_hybrid(void) {
  DIR* pmus = opendir("/sys/bus/event_source/devices");
  if (!pmus) return false;
  int kinds = 0;
  for (const struct dirent* entry = readdir(pmus); entry; entry = readdir(pmus))
    kinds += lists_cpus(pmus, entry->d_name);
  closedir(pmus);
  return kinds > 1;
}

int libpmu_open_event(struct perf_event_attr* attributes, const char* name, int pid, int cpu,
                      int leader) {
  const int fd = open_plainly(attributes, pid, cpu, leader);
  if (fd >= 0) return fd;
  if (fd == -EACCES || fd == -EPERM) {
    const long paranoid = libpmu_read_setting("/proc/sys/kernel/perf_event_paranoid", 2);
    const long needed = pid < 0 ? 0 : (attributes->exclude_kernel ? 2 : 1);
    if (paranoid <= needed)
      return libpmu_fail(-fd,
                         "counting %s is forbidden, probably by a container's seccomp filter. "
                         "Allow perf_event_open.",
                         name);
    return libpmu_fail(-fd,
                       "kernel.perf_event_paranoid is %ld, and counting %s needs %ld or less. Run "
                       "as root, or: sysctl kernel.perf_event_paranoid=%ld",
                       paranoid, name, needed, needed);
  }
  if (fd != -ENOENT && fd != -EOPNOTSUPP && fd != -EINVAL && fd != -ENOSPC)
    return libpmu_fail(-fd, "cannot count %s: %s", name, strerror(-fd));
  if (!libpmu_has_pmu())
    return libpmu_fail(ENODEV,
                       "this machine cannot count %s: it has no PMU. Use software events, such as "
                       "task-clock and page-faults.",
                       name);
  if (leader >= 0 && can_open(attributes, pid, cpu))
    return libpmu_fail(
        ENOSPC, "%s does not fit into the counters with the events before it. Ask for fewer.",
        name);
  return libpmu_fail(ENOENT, "this machine cannot count %s: its processor has no such event.",
                     name);
}

int pmu_open_pinned(const struct pmu_event* event, int pid, int cpu) {
  char name[40];
  (void)snprintf(name, sizeof name, "r%llx", (unsigned long long)event->config);
  // Backwards, so that the original name wins over its alias.
  for (size_t i = sizeof kEvents / sizeof *kEvents; i-- > 0;) {
    if (kEvents[i].type == event->type && kEvents[i].config == event->config)
      (void)snprintf(name, sizeof name, "%s", kEvents[i].name);
  }
  struct perf_event_attr attributes = libpmu_attributes(event);
  attributes.pinned = 1;
  const int fd = libpmu_open_event(&attributes, name, pid, cpu, -1);
  uint64_t count = 0;
  // A pinned event that found no free counter reads as the end of a file.
  if (fd < 0 || read(fd, &count, sizeof count) != 0) return fd;
  close(fd);
  return libpmu_fail(
      ENOSPC, "no hardware counter is free for %s. Ask for fewer events, or stop other profilers.",
      name);
}
