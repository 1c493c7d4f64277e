// groups_test JOB...: libpmu.h against the real kernel.
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "checks.h"

static struct pmu_group* open_group(const char* events, unsigned flags) {
  struct pmu_group* group = NULL;
  CHECK(pmu_open(events, flags, &group) == 0);
  return group;
}

// Not inlined, so that the same instructions are around every call.
__attribute__((noinline)) static int measure(const struct pmu_group* group, void (*code)(uint64_t),
                                             uint64_t n, struct pmu_result* result) {
  struct pmu_reading start;
  struct pmu_reading end;
  pmu_read(group, &start);
  code(n);
  pmu_read(group, &end);
  return pmu_difference(group, &start, &end, result);
}

static void touch_pages(uint64_t pages) {
  const size_t page_bytes = sysconf(_SC_PAGESIZE);
  volatile char* memory =
      mmap(NULL, pages * page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (uint64_t i = 0; i < pages; i++) memory[i * page_bytes] = 1;
  usleep(1000);
}

static void software(void) {
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  setenv("PMU_EVENTS", "page-faults, context-switches,task-clock", 1);
  struct pmu_group* group = open_group(NULL, 0);
  unsetenv("PMU_EVENTS");
  const char* why = NULL;
  CHECK(pmu_size(group) == 3 && !strcmp(pmu_name(group, 1), "context-switches") &&
        !pmu_name(group, 3));
  CHECK(pmu_read_method(group, &why) == PMU_METHOD_SYSCALL && strstr(why, "software"));
  struct pmu_result result;
  CHECK(measure(group, touch_pages, 1, &result) == 0);
  CHECK(measure(group, touch_pages, 300, &result) == 0);
  CHECK_EQUAL(result.counts[0], 300);
  CHECK(result.counts[1] >= 1 && result.counts[2] > 0 && result.overhead[2] > 0 &&
        result.counted_share == 1);
  pmu_close(group);
}

static void mistakes(void) {
  const struct {
    const char* events;
    int code;
    const char* message;
  } cases[] = {{"page-faults,cylces", ENOENT, "no event \"cylces\""},
               {"r12xy", ENOENT, "no event"},
               {"page-faults:z", EINVAL, "unknown modifier"},
               {"task-clock:u", EINVAL, "cannot tell user mode"},
               {" ,", EINVAL, "no event was named"},
               {"cs,cs,cs,cs,cs,cs,cs,cs,cs,cs,cs,cs,cs,cs,cs,cs,cs", E2BIG, "at most 16"}};
  const int first_free = dup(0);
  close(first_free);
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    struct pmu_group* group = NULL;
    CHECK(pmu_open(cases[i].events, 0, &group) == -cases[i].code && !group);
    CHECK_ERROR_HAS(cases[i].message);
  }
  const int next = dup(0);
  CHECK_EQUAL(next, first_free);
  close(next);
}

static void no_pmu(void) {
  struct pmu_group* group = NULL;
  CHECK(pmu_open(NULL, 0, &group) == -ENODEV);
  CHECK_ERROR_HAS("it has no PMU");
}

static void forbidden(void) {
  struct pmu_group* group = NULL;
  CHECK(setuid(65534) == 0);
  CHECK(pmu_open("page-faults:k", 0, &group) == -EACCES);
  CHECK_ERROR_HAS("sysctl kernel.perf_event_paranoid=1");
}

static atomic_bool is_over;

static void* compete(void* group) {
  // Its registers are not the group's, so it must not use them.
  CHECK(pmu_read_method(group, NULL) == PMU_METHOD_SYSCALL);
  while (!is_over) work(1000);
  return NULL;
}

// With a second thread on the same CPU.
static void count_loops(unsigned flags, enum pmu_method method) {
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  CPU_SET(sched_getcpu(), &cpus);
  CHECK(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
  struct pmu_group* group = open_group("instructions,cycles", flags);
  CHECK(pmu_read_method(group, NULL) == method);
  pthread_t thread = 0;
  is_over = false;
  CHECK(pthread_create(&thread, NULL, compete, group) == 0);
  struct pmu_result result;
  CHECK(measure(group, work, 1, &result) == 0 && measure(group, work, 1, &result) == 0);
  // The call itself, and its argument.
  CHECK_WITHIN(result.counts[0], 4, 4 + 6 + slack(0));
  const uint64_t constant = result.counts[0] - 4;
  for (uint64_t n = 1; n <= 100000000; n *= 10) {
    CHECK(measure(group, work, n, &result) == 0 && result.counted_share == 1);
    CHECK_WITHIN(result.counts[0] + slack(0), 2 * n + 2 + constant,
                 2 * n + 2 + constant + slack(0) + slack(2 * n));
  }
  CHECK(result.counts[1] > 0);
  printf("2n + 2 instructions count as 2n + %" PRIu64 ", after an overhead of %" PRIu64 "\n",
         2 + constant, result.overhead[0]);
  is_over = true;
  pthread_join(thread, NULL);
  pmu_close(group);
}

static void loops_in_user_mode(void) { count_loops(0, PMU_METHOD_USER); }
static void loops_by_syscall(void) { count_loops(PMU_NO_USER_READS, PMU_METHOD_SYSCALL); }

static void user_access_off(void) {
  const char* why = NULL;
  struct pmu_group* group = open_group("instructions", 0);
  CHECK(pmu_read_method(group, &why) == PMU_METHOD_SYSCALL &&
        strstr(why, "kernel.perf_user_access=1"));
  pmu_close(group);
  count_loops(0, PMU_METHOD_SYSCALL);
}

// More than a register of 32 bits holds.
static void wrapping(void) {
  const uint64_t n = UINT64_C(2300000000);
  struct pmu_group* group = open_group("instructions", 0);
  uint64_t start = 0;
  uint64_t end = 0;
  CHECK(pmu_read_method(group, NULL) == PMU_METHOD_USER && pmu_read_one(group, 0, &start) == 0);
  work(n);
  CHECK(pmu_read_one(group, 0, &end) == 0);
  CHECK_WITHIN(end - start, 2 * n, 2 * n + 100 + slack(2 * n));
  pmu_close(group);
}

static void forking(void) {
  struct pmu_group* group = open_group("instructions", 0);
  uint64_t count = 0;
  const pid_t child = fork();
  if (child == 0) _exit(pmu_read_one(group, 0, &count) == -ECHILD ? 0 : 1);
  int status = 1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  CHECK(pmu_read_one(group, 0, &count) == 0 && count > 0);
  pmu_close(group);
}

static void multiplexing(void) {
  enum { kGroups = 24 };
  const uint64_t n = 300000000;
  struct pmu_group* groups[kGroups];
  struct pmu_result result;
  struct pmu_reading first;
  struct pmu_reading later;
  groups[0] = open_group("instructions", 0);
  pmu_read(groups[0], &first);
  for (int i = 1; i < kGroups; i++) groups[i] = open_group("instructions", 0);
  work(n / 3);
  pmu_read(groups[0], &later);
  CHECK(first.method != PMU_METHOD_USER ||
        pmu_difference(groups[0], &first, &later, &result) == -ENODATA);
  CHECK(pmu_read_one(groups[0], 0, &(uint64_t){0}) == -ENODATA);

  CHECK(measure(groups[0], work, n, &result) == 0 && result.counted_share < 0.9);
  CHECK_WITHIN(result.counts[0], n, 3 * n);
  for (int i = 1; i < kGroups; i++) pmu_close(groups[i]);
  usleep(1000);  // perf gives the counters out anew at a switch
  CHECK(measure(groups[0], work, 1000, &result) == 0 && result.counted_share == 1);
  CHECK_WITHIN(result.counts[0], 2002 - slack(0), 2010 + slack(0));
  pmu_close(groups[0]);
}

// All that this machine has, whatever that is.
static void hardware(void) {
  struct pmu_group* group = NULL;
  if (pmu_open("instructions", 0, &group) == -ENODEV) {
    puts("there is no PMU, so only the refusal is tested");
    return no_pmu();
  }
  CHECK(group);
  const enum pmu_method method = pmu_read_method(group, NULL);
  pmu_close(group);
  count_loops(0, method);
  loops_by_syscall();
  forking();
  multiplexing();
}

int main(int argc, char** argv) {
#define JOB(name) \
  { #name, name }
  const struct job jobs[] = {JOB(software),        JOB(mistakes),           JOB(no_pmu),
                             JOB(forbidden),       JOB(loops_in_user_mode), JOB(loops_by_syscall),
                             JOB(user_access_off), JOB(wrapping),           JOB(forking),
                             JOB(multiplexing),    JOB(hardware),           {NULL, NULL}};
  return run_jobs(jobs, argc, argv);
}
