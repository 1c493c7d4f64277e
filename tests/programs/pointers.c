// pointers MODE: gives a traced function what is dangerous to read, and checks that it was not
// harmed.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "program.h"

static size_t page;
// The page before it ends with "edge", which has no NUL.
static char* guard;
static char* unmapped;

REAL void take(const char* text) { KEEP_FRAME(); }

static char* map_pages(size_t count) {
  return mmap(NULL, count * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void prepare_pointers(void) {
  page = sysconf(_SC_PAGESIZE);
  guard = map_pages(4) + page;
  memcpy(guard - 4, (char[]){'e', 'd', 'g', 'e'}, 4);
  mprotect(guard, page, PROT_NONE);
  unmapped = guard + page;
  munmap(unmapped, page);
}

static void on_fault(int signal) { _exit(100 + signal); }

static void take_each_kind(void) {
  take("good");
  take(NULL);
  take(unmapped);
  take(guard);
  take(guard - 4);
  take((const char*)0xdead000000000000);
}

// A fault while SIGSEGV is blocked would make the kernel unblock it and reset its handler.
static void take_with_signals_blocked(void) {
  const char* past_end_of_file =
      mmap(NULL, page, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
  sigset_t signals;
  struct sigaction action = {.sa_handler = on_fault};
  sigaction(SIGSEGV, &action, NULL);
  sigfillset(&signals);
  sigprocmask(SIG_BLOCK, &signals, NULL);
  errno = EDOM;
  take_each_kind();
  take(past_end_of_file);
  const int error = errno;
  sigprocmask(SIG_BLOCK, NULL, &signals);
  sigaction(SIGSEGV, NULL, &action);
  printf("errno %d, blocked %d, handled %d, next descriptor %d\n", error,
         sigismember(&signals, SIGSEGV), action.sa_handler == on_fault, dup(0));
}

static void* map_and_unmap(void* unused) {
  while (1) {
    char* at = mmap(unmapped, page, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    if (at == MAP_FAILED) continue;
    at[0] = 'x';
    munmap(at, page);
  }
  return unused;
}

static void take_while_unmapping(long calls) {
  pthread_t thread;
  pthread_create(&thread, NULL, map_and_unmap, NULL);
  for (long i = 0; i < calls; i++) take(unmapped);
  puts("done");
}

static void take_in_sandbox(void) {
  struct sock_filter only_write_and_exit[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const struct sock_fprog filter = {5, only_write_and_exit};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) exit(1);
  take_each_kind();
  _exit(write(STDOUT_FILENO, "done\n", 5) != 5);
}

static void* take_for_ever(void* unused) {
  while (1) take_each_kind();
  return unused;
}

static void take_until_end_of_input(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, take_for_ever, NULL);
  puts("ready");
  while (getchar() != EOF) continue;
  puts("done");
}

// Its caller finds its own frame by the frame pointer, so a walk goes on at `bad`.
REAL void spoil_frame_pointer(void* bad) {
  void* volatile* saved = __builtin_frame_address(0);
  void* real = *saved;
  if (bad) *saved = bad;
  take("good");
  *saved = real;
}

REAL int use_frame_pointer(void* bad, int bytes) {
  volatile char room[bytes];
  room[0] = 0;
  spoil_frame_pointer(bad);
  return room[0];
}

// A tracer gets time to learn the rules from the first call, so that the others are walked in
// place.
static void take_with_bad_frames(void) {
  void* const bad[] = {NULL, (void*)16, unmapped, guard, (void*)0xdead000000000000, NULL};
  for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
    use_frame_pointer(bad[i], 64);
    if (i == 0) usleep(300000);
  }
}

static void take_on_both_stacks(void) {
  enum { kPages = 16 };
  ucontext_t caller;
  ucontext_t fiber;
  char* stack = map_pages(kPages + 1);
  mprotect(stack + kPages * page, page, PROT_NONE);
  getcontext(&fiber);
  fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = kPages * page};
  fiber.uc_link = &caller;
  makecontext(&fiber, take_with_bad_frames, 0);
  take_with_bad_frames();
  swapcontext(&caller, &fiber);
  puts("done");
}

static void take_from_above(void) {
  take("good");
  munmap(unmapped, page);
  take(unmapped);
}

static void* run_fiber(void* stack) {
  ucontext_t caller;
  ucontext_t fiber;
  getcontext(&fiber);
  fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = unmapped - (char*)stack};
  fiber.uc_link = &caller;
  makecontext(&fiber, take_from_above, 0);
  swapcontext(&caller, &fiber);
  return NULL;
}

// One mapping has a fiber's stack, a page that is about to be unmapped, and a thread's stack.
static void take_between_stacks(void) {
  enum { kPages = 64 };
  pthread_attr_t attributes;
  pthread_t thread;
  char* stacks = map_pages(2 * kPages + 1);
  unmapped = stacks + kPages * page;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, unmapped + page, kPages * page);
  pthread_create(&thread, &attributes, run_fiber, stacks);
  pthread_join(thread, NULL);
  puts("done");
}

// Most of the words are small, so that some of them pass for sizes, indexes and types.
static void scribble_over(uint64_t* start, const uint64_t* end) {
  enum { kMaxWords = 100000 };
  for (uint64_t* word = start; word < end && word - start < kMaxWords; word++)
    *word = random() % 4 ? random() % 4096 : (uint64_t)random() << 33 ^ random();
}

static void scribble(void) {
  char line[512];
  FILE* maps = fopen("/proc/self/maps", "re");
  while (fgets(line, sizeof line, maps)) {
    char* rest = NULL;
    const uintptr_t start = strtoull(line, &rest, 16);
    const uintptr_t end = strtoull(rest + 1, NULL, 16);
    if (strstr(line, "/dev/zero")) scribble_over((uint64_t*)start, (uint64_t*)end);
  }
  (void)fclose(maps);
}

// For each line it makes some calls. If the line is "scribble", it also ruins its shared memory.
static void obey(void) {
  char line[64];
  puts("ready");
  while (fgets(line, sizeof line, stdin)) {
    if (strcmp(line, "scribble\n") == 0) {
      scribble();
    } else {
      for (int i = 0; i < 100; i++) take("good");
    }
    puts("done");
  }
}

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "";
  (void)setvbuf(stdout, NULL, _IOLBF, 0);
  prepare_pointers();
  if (!strcmp(mode, "blocked")) take_with_signals_blocked();
  if (!strcmp(mode, "race")) take_while_unmapping(number_argument(argc, argv, 2, 1));
  if (!strcmp(mode, "sandbox")) take_in_sandbox();
  if (!strcmp(mode, "endless")) take_until_end_of_input();
  if (!strcmp(mode, "frames")) take_on_both_stacks();
  if (!strcmp(mode, "between")) take_between_stacks();
  if (!strcmp(mode, "obey")) obey();
  return 0;
}
