// The older interface: program counter `id` with a code, and read it. New code should use libpmu.h.
//
// By default the counters are perf events of the calling thread, wherever it runs, and `core` is
// only checked. In raw mode they are that core's physical counters, whatever runs there.
//
// Counts have 64 bits, whatever the registers have. A read that fails gives all ones, and
// pmu_last_error says why any call failed.
#ifndef PMU_UTILS_H
#define PMU_UTILS_H

// Callers count on these.
#include <assert.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PMU_DEVICE_PATH "/dev/pmu_utils"

const char* pmu_last_error(void);

enum PMU_Mode { PMU_MODE_PERF, PMU_MODE_RAW };

// Call it before all others. Without it, $PMU_MODE decides: perf or raw.
int pmu_set_mode(enum PMU_Mode mode);

enum PMU_CPU_Vendor {
  CPU_VENDER_UNCHECK,
  CPU_VENDOR_UNKNOWN,
  CPU_VENDOR_INTEL,
  CPU_VENDOR_AMD,
  CPU_VENDOR_ARM,
  CPU_VENDOR_RISCV
};

enum PMU_CPU_Vendor pmu_get_cpu_vendor(void);

// The fields of Intel's and AMD's event selectors.
typedef struct PMU_EVENT {
  uint32_t event_code;
  uint32_t umask;
  uint32_t user_mode;
  uint32_t os;
  uint32_t edge_detect;
  uint32_t pc;
  uint32_t int_enable;
  uint32_t enable_couters;
  uint32_t invert;
  uint32_t counter_mask;
} PMU_EVENT;

typedef struct PMU_EVENT_AMD {
  uint64_t event_select;
  uint32_t unit_mask;
  uint32_t user_mode;
  uint32_t os_mode;
  uint32_t edge_detect;
  uint32_t interrupt_enable;
  uint32_t counter_enable;
  uint32_t invert;
  uint32_t counter_mask;
  uint64_t hg_only;
} PMU_EVENT_AMD;

uint64_t pmu_event_to_hexcode(PMU_EVENT* event);
uint64_t pmu_amd_event_to_hexcode(PMU_EVENT_AMD* event);

// Makes reads in user mode possible, or says what stands in the way. Returns 0 or -1. Without it,
// reads may be slower, and are still right.
int pmu_init(void);
// Gives back all counters: in raw mode the process's, and else the thread's.
int pmu_deinit(void);

// A descriptor that stands for the core's counters, or -1. The caller closes it.
int pmu_open_msr(int core);

// On x86 the code is a whole selector, such as 0x4100c0 for instructions in user mode. On arm64 it
// is the event's number. On RISC-V it is 1 for cycles, 2 for instructions, or the vendor's
// selector. Those two count in user mode. Counting starts at once, unless pmu_record_stop came
// last.
void pmu_set_msr_event(int fd, uint64_t code, size_t id);
// The same, after pmu_open_msr. `fd` may be null.
void pmu_set_event(int core, int* fd, uint64_t code, size_t id);

void pmu_set_pmc(int fd, size_t id, uint64_t value);
void pmu_record_start(int fd);
void pmu_record_stop(int fd);

// In raw mode: of the core that the thread is on, or else of the last on which `id` was programmed.
uint64_t pmu_get_rdpmc(int id);
uint64_t pmu_get_MSR_pmc(int fd, size_t id);

#define PMU_GET_RDPMC(id, lo, hi)                  \
  do {                                             \
    const uint64_t pmu_count_ = pmu_get_rdpmc(id); \
    (lo) = (uint32_t)pmu_count_;                   \
    (hi) = (uint32_t)(pmu_count_ >> 32);           \
  } while (0)

// Of the general counters. 0 without a PMU.
uint64_t pmu_get_MSRs_num(void);
uint64_t pmu_get_PMC_bit_width(void);

// This thread's cycles in user mode, for read(). -1 while it is closed. On a hybrid processor
// they are those of one kind of core: perf_init succeeds, and pmu_last_error says so.
extern int perf_fd;
int perf_init(void);
int perf_deinit(void);

#ifdef __cplusplus
}
#endif

#endif
