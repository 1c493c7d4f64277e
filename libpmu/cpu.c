#include "cpu.h"

#include "error.h"
#include "events.h"
#include "group.h"
#include "pmu_utils.h"

#ifdef __x86_64__

#include "x86_machine.h"

enum PMU_CPU_Vendor pmu_get_cpu_vendor(void) {
  const struct cpuid_answer name = libpmu_cpuid(0);
  if (!memcmp(&name.ebx, "Genu", 4)) return CPU_VENDOR_INTEL;
  // Hygon's are AMD's design.
  if (!memcmp(&name.ebx, "Auth", 4) || !memcmp(&name.ebx, "Hygo", 4)) return CPU_VENDOR_AMD;
  return CPU_VENDOR_UNKNOWN;
}

struct x86_counters libpmu_x86_counters(void) {
  const enum PMU_CPU_Vendor vendor = pmu_get_cpu_vendor();
  if (vendor == CPU_VENDOR_INTEL) {
    // IA32_PERFEVTSEL0, IA32_PMC0 and IA32_PERF_GLOBAL_CTRL. Only eight have addresses there.
    const uint32_t about = libpmu_cpuid(0xa).eax;
    const uint32_t version = about & 0xff;
    const uint32_t count = version ? about >> 8 & 0xff : 0;
    return (struct x86_counters){.count = count < 8 ? count : 8,
                                 .width = about >> 16 & 0xff,
                                 .selector = 0x186,
                                 .counter = 0xc1,
                                 .stride = 1,
                                 .global_control = version >= 2 ? 0x38f : 0};
  }
  if (vendor != CPU_VENDOR_AMD) return (struct x86_counters){0};
  // AMD's PerfCtrExtCore moves the counters to new addresses, and adds two.
  const bool has_extended_counters = libpmu_cpuid(0x80000001).ecx >> 23 & 1;
  if (!has_extended_counters) {
    return (struct x86_counters){
        .count = 4, .width = 48, .selector = 0xc0010000, .counter = 0xc0010004, .stride = 1};
  }
  // PerfMonV2 says how many there are, and adds PerfCntrGlobalCtl.
  const struct cpuid_answer perfmon = libpmu_cpuid(0x80000022);
  const bool has_perfmon_v2 = perfmon.eax & 1;
  return (struct x86_counters){.count = has_perfmon_v2 ? perfmon.ebx & 0xf : 6,
                               .width = 48,
                               .selector = 0xc0010200,
                               .counter = 0xc0010201,
                               .stride = 2,
                               .global_control = has_perfmon_v2 ? 0xc0000301 : 0};
}

// AMD's processors always claim to have counters, even in a virtual machine that has none.
static struct x86_counters real_counters(void) {
  if (libpmu_has_pmu()) return libpmu_x86_counters();
  libpmu_fail(ENODEV, "this machine has no PMU");
  return (struct x86_counters){0};
}

uint64_t pmu_get_MSRs_num(void) { return real_counters().count; }
uint64_t pmu_get_PMC_bit_width(void) { return real_counters().width; }

#else

enum PMU_CPU_Vendor pmu_get_cpu_vendor(void) {
#ifdef __aarch64__
  return CPU_VENDOR_ARM;
#else
  return CPU_VENDOR_RISCV;
#endif
}

static struct perf_event_attr instructions(void) {
  return libpmu_attributes(&(struct pmu_event){PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS});
}

// User mode cannot ask how many counters there are, so this takes them until none is left. On arm64
// a stopped group is enough for that. On RISC-V it finds those that are free and can count
// instructions.
uint64_t pmu_get_MSRs_num(void) {
  int fds[32];
  size_t count = 0;
  for (; count < sizeof fds / sizeof *fds; count++) {
#ifdef __aarch64__
    struct perf_event_attr attributes = instructions();
    attributes.disabled = count == 0;
    fds[count] = libpmu_open_event(&attributes, "instructions", 0, -1, count ? fds[0] : -1);
#else
    fds[count] =
        pmu_open_pinned(&(struct pmu_event){PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS}, 0, -1);
#endif
    if (fds[count] < 0) break;
  }
  for (size_t i = count; i-- > 0;) close(fds[i]);
  // The last open was meant to fail, so its message is cleared.
  if (count > 0) libpmu_fail(0, "%s", "");
  return count;
}

uint64_t pmu_get_PMC_bit_width(void) {
  struct perf_event_attr attributes = instructions();
  struct pmu_group* group = NULL;
  if (libpmu_open_single(&attributes, "instructions", &group) < 0) return 0;
  const unsigned width = libpmu_set_running(group, true) == 0 ? libpmu_width(group) : 0;
  pmu_close(group);
  if (!width)
    libpmu_fail(EACCES, "the kernel tells the width only with: sysctl kernel.perf_user_access=1");
  return width;
}

#endif
