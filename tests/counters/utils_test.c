// utils_test JOB...: pmu_utils.h against the real kernel, in the mode that $PMU_MODE names. Raw
// mode is only for guests.
#include <errno.h>
#include <fcntl.h>
#include <pmu.h>
#include <sched.h>
#include <sys/wait.h>

#include "checks.h"

#if defined(__x86_64__)
enum { kInstructions = 0x4100c0 };
#define CYCLES (pmu_get_cpu_vendor() == CPU_VENDOR_AMD ? 0x410076 : 0x41003c)
#elif defined(__aarch64__)
enum { kInstructions = 0x08, CYCLES = 0x11 };
#else
enum { kInstructions = 2, CYCLES = 1 };
#endif

// The most instructions that two reads may add.
enum { kReads = 300 };

static int stay_on_this_core(void) {
  const int core = sched_getcpu();
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  CPU_SET(core, &cpus);
  CHECK(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
  return core;
}

__attribute__((noinline)) static uint64_t count_work(int id, uint64_t n) {
  const uint64_t start = pmu_get_rdpmc(id);
  work(n);
  const uint64_t end = pmu_get_rdpmc(id);
  CHECK(start != UINT64_MAX && end != UINT64_MAX);
  return end - start;
}

static void check_loops(int id) {
  count_work(id, 1);
  const uint64_t constant = count_work(id, 1) - 4;
  CHECK_WITHIN(constant, 0, kReads);
  for (uint64_t n = 1; n <= 10000000; n *= 10)
    CHECK_WITHIN(count_work(id, n) + slack(0), 2 * n + 2 + constant,
                 2 * n + 2 + constant + slack(0) + slack(2 * n));
}

// The usual sequence on arm64.
static void without_descriptor(void) {
  const int core = stay_on_this_core();
  pmu_set_event(core, NULL, CYCLES, 0);
  pmu_set_event(core, NULL, kInstructions, 1);
  check_loops(1);
  CHECK(count_work(0, 100000) > 10000);
  CHECK(pmu_deinit() == 0 && pmu_get_rdpmc(1) == UINT64_MAX);
}

// The usual sequence on x86.
static void with_descriptor(void) {
  const int fd = pmu_open_msr(stay_on_this_core());
  CHECK(fd >= 0 && fcntl(fd, F_GETFD) >= 0);
  pmu_set_msr_event(fd, kInstructions, 2);
  pmu_record_start(fd);
  pmu_set_pmc(fd, 2, 0);
  CHECK_WITHIN(pmu_get_rdpmc(2), 0, 5 * kReads);
  check_loops(2);

  pmu_record_stop(fd);
  const uint64_t stopped = pmu_get_MSR_pmc(fd, 2);
  CHECK(stopped > 20000000 && count_work(2, 1000) == 0 && pmu_get_rdpmc(2) == stopped);
  pmu_set_pmc(fd, 2, (UINT64_C(5) << 32) - 1000);
  pmu_record_start(fd);
  work(100000);
  uint32_t low = 0;
  uint32_t high = 0;
  PMU_GET_RDPMC(2, low, high);
  CHECK_EQUAL(high, 5);
  CHECK_WITHIN(low, 199000, 203000);
  CHECK(close(fd) == 0 && pmu_deinit() == 0);
}

static void wrapping(void) {
  const uint64_t n = UINT64_C(2300000000);
  pmu_set_event(stay_on_this_core(), NULL, kInstructions, 0);
  CHECK_WITHIN(count_work(0, n), 2 * n, 2 * n + 5 * kReads + slack(2 * n));
  CHECK(pmu_deinit() == 0);
}

static void description(void) {
  CHECK(pmu_init() == 0 && pmu_get_MSRs_num() >= 1 && pmu_get_PMC_bit_width() >= 32);
  uint64_t cycles = 0;
  CHECK(perf_init() == 0);
  work(100000);
  CHECK(read(perf_fd, &cycles, sizeof cycles) == sizeof cycles && cycles > 10000);
  CHECK(perf_deinit() == 0 && perf_fd == -1 && pmu_deinit() == 0);
}

static void user_access_off(void) {
  CHECK(pmu_init() == -1);
  CHECK_ERROR_HAS("kernel.perf_user_access=1");
  without_descriptor();
}

static void no_pmu(void) {
  int fd = 0;
  pmu_set_event(0, &fd, kInstructions, 0);
  pmu_record_start(fd);
  CHECK(pmu_get_rdpmc(0) == UINT64_MAX && pmu_get_MSR_pmc(fd, 0) == UINT64_MAX);
  CHECK_ERROR_HAS("no PMU");
  CHECK(pmu_init() == -1 && perf_init() == -1 && pmu_get_MSRs_num() == 0 &&
        pmu_get_PMC_bit_width() == 0);
}

static void mistakes(void) {
  CHECK(pmu_get_rdpmc(-1) == UINT64_MAX && pmu_get_rdpmc(3) == UINT64_MAX);
  CHECK_ERROR_HAS("counter 3 has not been programmed");
  CHECK(pmu_get_MSR_pmc(0, 0) == UINT64_MAX);
  CHECK_ERROR_HAS("not from pmu_open_msr");
  pmu_set_msr_event(0, kInstructions, 32);
  CHECK_ERROR_HAS("no counter 32");
  CHECK(pmu_open_msr(-1) == -1 && pmu_open_msr(100000) == -1);
  CHECK_ERROR_HAS("core 100000 does not exist");
}

// On perf events, for all that this machine has.
static void hardware(void) {
  CHECK(pmu_set_mode(PMU_MODE_PERF) == 0);
  if (pmu_get_MSRs_num() == 0) {
    puts("there is no PMU, so only the refusal is tested");
    return no_pmu();
  }
  without_descriptor();
  with_descriptor();
}

// The rest are for the module.

static void no_device(void) {
  pmu_set_event(0, NULL, kInstructions, 0);
  CHECK(pmu_get_rdpmc(0) == UINT64_MAX);
  CHECK_ERROR_HAS("Load pmu_utils.ko");
}

static void closed_device(void) {
  CHECK(setuid(65534) == 0 && pmu_open_msr(0) == -1);
  CHECK_ERROR_HAS("have the administrator open it");
}

static void run(const char* command) { CHECK(system(command) == 0); }  // NOLINT(cert-env33-c)

// Each counts its own, and perf's going leaves ours readable and running.
static void beside_perf(void) {
  pmu_set_event(stay_on_this_core(), NULL, CYCLES, 0);
  struct pmu_group* group = NULL;
  uint64_t start = 0;
  uint64_t end = 0;
  CHECK(pmu_open("instructions", 0, &group) == 0 && pmu_read_one(group, 0, &start) == 0);
  CHECK_WITHIN(count_work(0, 1000000), 2000000, 2000000 + 5 * kReads);
  CHECK(pmu_read_one(group, 0, &end) == 0);
  CHECK_WITHIN(end - start, 2000000, 2000000 + 10 * kReads);
  pmu_close(group);
  run("PMU_MODE=perf groups_test forking");
  check_loops(0);
  run("utils_test taken");
  CHECK(pmu_deinit() == 0);
}

static void taken(void) {
  pmu_set_event(stay_on_this_core(), NULL, kInstructions, 0);
  CHECK_ERROR_HAS("another process has counter 0");
}

// Only CPU 1 is online, and counts must be exact, so CPU 0 is there only while it is needed.
static void across_hotplug(void) {
  int fd = -1;
  pmu_set_event(1, &fd, kInstructions, 0);
  work(1000000);
  const uint64_t before = pmu_get_rdpmc(0);
  run("cd /sys/devices/system/cpu; echo 1 >cpu0/online; echo 0 >cpu1/online");
  CHECK_WITHIN(pmu_get_rdpmc(0), before, UINT64_MAX - 1);
  CHECK_EQUAL(count_work(0, 1000), 0);
  run("cd /sys/devices/system/cpu; echo 1 >cpu1/online; echo 0 >cpu0/online");
  CHECK(pmu_get_rdpmc(0) > before);
  check_loops(0);
  CHECK(close(fd) == 0 && pmu_deinit() == 0);
}

// With no library at all. It dies of SIGILL if access is closed.
static void bare_instruction(void) {
  uint64_t cycles = 0;
#if defined(__aarch64__)
  __asm__ volatile("mrs %0, pmccntr_el0" : "=r"(cycles));
#elif defined(__riscv)
  __asm__ volatile("rdcycle %0" : "=r"(cycles));
#else
  __asm__ volatile("rdpmc" : "=a"(cycles) : "c"(0) : "rdx");
#endif
}

int main(int argc, char** argv) {
#define JOB(name) \
  { #name, name }
  const struct job jobs[] = {JOB(without_descriptor), JOB(with_descriptor),  JOB(wrapping),
                             JOB(description),        JOB(user_access_off),  JOB(no_pmu),
                             JOB(mistakes),           JOB(hardware),         JOB(no_device),
                             JOB(closed_device),      JOB(beside_perf),      JOB(taken),
                             JOB(across_hotplug),     JOB(bare_instruction), {NULL, NULL}};
  return run_jobs(jobs, argc, argv);
}
