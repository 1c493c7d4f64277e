// Obeys a line at a time from stdin. Each order calls f in some awkward situation, and is answered
// with what the program itself knows of those calls.
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "program.h"

#ifdef __x86_64__
#include <asm/prctl.h>
#endif

// The guard is a whole page of any size.
enum { kGuardBytes = 65536, kStackBytes = 2 * 65536 };
static atomic_long calls;

REAL long f(long n) { return n * 1000003; }

static void call(long count) {
  for (long i = 0; i < count; i++) {
    if (f(i) != i * 1000003) abort();
  }
  calls += count;
}

static char* new_stack(void) {
  char* stack = mmap(NULL, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(stack, kGuardBytes, PROT_NONE);
  return stack;
}

static void one_call(void) { call(1); }

static void on_small_stack(long bytes) {
  ucontext_t fiber;
  ucontext_t back;
  getcontext(&fiber);
  fiber.uc_stack = (stack_t){.ss_sp = new_stack() + kGuardBytes, .ss_size = bytes};
  fiber.uc_link = &back;
  makecontext(&fiber, one_call, 0);
  swapcontext(&back, &fiber);
}

static volatile long signals_left;
static volatile int handler_leaps;
static sigjmp_buf landing;

static void on_alarm(int signal) {
  call(1);
  signals_left--;
  if (handler_leaps) siglongjmp(landing, signal);
}

static void among_signals(long count, int flags) {
  sigaltstack(&(stack_t){.ss_sp = new_stack(), .ss_size = kStackBytes}, NULL);
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = flags}, NULL);
  signals_left = count;
  (void)sigsetjmp(landing, 1);
  while (signals_left > 0) {
    const long before = signals_left;
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 50}}, NULL);
    while (signals_left == before) call(1);
  }
}

// It has no thread-local memory of its own, and returns its tid through `f`.
static int bare_thread(void* unused) {
  f(syscall(SYS_gettid));
  return unused != NULL;
}

static void in_bare_threads(long count) {
  const int flags = CLONE_VM | CLONE_THREAD | CLONE_SIGHAND | CLONE_CHILD_CLEARTID;
  char* stack = new_stack();
  for (long i = 0; i < count; i++) {
    volatile pid_t running = 1;
    clone(bare_thread, stack + kStackBytes, flags, NULL, NULL, NULL, &running);
    f(syscall(SYS_gettid));
    while (running) usleep(50);
  }
}

static int idle(void* unused) {
  for (;;) syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
  return unused != NULL;
}

REAL void start_idle_bare_thread(void) {
  clone(idle, new_stack() + kStackBytes, CLONE_VM | CLONE_THREAD | CLONE_SIGHAND, NULL);
  // pmud deals with the thread before it lets it run.
  usleep(200000);
  KEEP_FRAME();
}

static void in_child(int shares_memory) {
  // NOLINTNEXTLINE(*vfork): it is one of the hazards.
  const pid_t child = shares_memory ? vfork() : fork();
  f(syscall(SYS_gettid));  // NOLINT(*Vfork)
  if (child == 0) _exit(0);
  waitpid(child, NULL, 0);
}

static void* call_in_thread(void* unused) {
  call(1);
  return unused;
}

// pmud makes these three system calls in a target.
static void forbid_mappings(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 3, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_munmap, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
  const struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) abort();
}

// Fills all memory that is shared with pmud, but for the words that say whether to trace.
static void scribble(long seed) {
  FILE* maps = fopen("/proc/self/maps", "r");
  srandom(seed);
  for (char line[512]; fgets(line, sizeof line, maps);) {
    char* rest = NULL;
    int* start = (int*)strtoul(line, &rest, 16);
    int* end = (int*)strtoul(rest + 1, NULL, 16);
    if (!strstr(line, "rw-s")) continue;
    for (int* word = start + 2; word < end; word++) *word = (int)(random() >> random() % 32);
  }
  (void)fclose(maps);
}

static long now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void obey(const char* order, long n) {
  pthread_t thread = 0;
  if (!strcmp(order, "call")) call(n);
  if (!strcmp(order, "small-stack")) on_small_stack(n);
  if (!strcmp(order, "signals")) among_signals(n, 0);
  if (!strcmp(order, "signals-on-stack")) among_signals(n, SA_ONSTACK);
  if (!strcmp(order, "leap-from-handlers")) handler_leaps = 1;
  if (!strcmp(order, "bare-threads")) in_bare_threads(n);
  if (!strcmp(order, "idle-bare-thread")) start_idle_bare_thread();
  if (!strcmp(order, "fork")) in_child(0);
  if (!strcmp(order, "vfork")) in_child(1);
  if (!strcmp(order, "thread") && !pthread_create(&thread, NULL, call_in_thread, NULL))
    pthread_join(thread, NULL);
  if (!strcmp(order, "filter")) forbid_mappings();
  if (!strcmp(order, "strict") && prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT)) abort();
#ifdef __x86_64__
  if (!strcmp(order, "gs")) syscall(SYS_arch_prctl, ARCH_SET_GS, &calls);
#endif
  if (!strcmp(order, "scribble")) scribble(n);
  if (!strcmp(order, "time")) printf("%ld ", now_ns());
}

int main(void) {
  (void)setvbuf(stdout, NULL, _IOLBF, 0);
  puts("ready");
  for (char line[64]; fgets(line, sizeof line, stdin);) {
    char* rest = line + strcspn(line, " \n");
    *rest = 0;
    obey(line, strtol(rest + 1, NULL, 0));
    printf("%ld\n", (long)calls);
  }
  // This is the only way out that seccomp's strict mode allows.
  syscall(SYS_exit, 0);
}
