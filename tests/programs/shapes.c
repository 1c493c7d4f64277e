// shapes SHAPE [SIZE [CALLS]]: calls leaf from a stack of an awkward shape. It reads a byte from
// stdin between calls, if there is one, so a test can let the daemon catch up.
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "program.h"

static long size;
static volatile sig_atomic_t handled;

REAL void leaf(void) { KEEP_FRAME(); }

REAL void big_frames(long depth) {
  volatile char page[4096];
  page[0] = 1;
  depth > 1 ? big_frames(depth - 1) : leaf();
  page[1] = page[0];
}

REAL void small_frames(long depth) {
  depth > 1 ? small_frames(depth - 1) : leaf();
  KEEP_FRAME();
}

// Most of its pages are never touched, so the kernel cannot read them.
REAL void with_alloca(void) {
  volatile char* block = alloca(size);
  block[0] = 1;
  leaf();
  block[1] = block[0];
}

// Realigning a frame that also has a variable size needs CFI expressions.
REAL void realigned(void) {
  volatile char aligned[64] __attribute__((aligned(64)));
  volatile char* block = alloca(size);
  block[0] = aligned[0] = 1;
  leaf();
  block[1] = aligned[0];
}

REAL void handler(int number) {
  leaf();  // NOLINT(bugprone-signal-handler,cert-sig30-c): it does nothing
  handled = number;
}

REAL void interrupted(int flags) {
  const struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
  sigaction(SIGUSR1, &action, NULL);
  (void)raise(SIGUSR1);
  KEEP_FRAME();
}

// The timer nearly always finds this in the vDSO.
REAL void spinning(void) {
  const struct itimerval soon = {.it_value.tv_usec = 1000};
  struct timespec now;
  handled = 0;
  (void)signal(SIGALRM, handler);
  setitimer(ITIMER_REAL, &soon, NULL);
  while (!handled) clock_gettime(CLOCK_MONOTONIC, &now);
}

REAL void* in_thread(void* unused) {
  small_frames(size);
  return unused;
}

REAL void through_generated_code(void) {
  static const char kCode[] = GENERATED_CALLER;
  void* code =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, kCode, sizeof kCode);
  __builtin___clear_cache(code, (char*)code + sizeof kCode);
  ((void (*)(void (*)(void)))code)(leaf);
  munmap(code, 4096);
}

int main(int argc, char** argv) {
  static char alternate[1 << 16];
  const stack_t stack = {.ss_sp = alternate, .ss_size = sizeof alternate};
  const char* shape = argc > 1 ? argv[1] : "";
  size = number_argument(argc, argv, 2, 1);
  sigaltstack(&stack, NULL);
  for (long calls = number_argument(argc, argv, 3, 1); calls > 0; calls--) {
    pthread_t thread = 0;
    char byte = 0;
    if (!strcmp(shape, "big")) big_frames(size);
    if (!strcmp(shape, "small")) small_frames(size);
    if (!strcmp(shape, "alloca")) with_alloca();
    if (!strcmp(shape, "realigned")) realigned();
    if (!strcmp(shape, "signal")) interrupted(0);
    if (!strcmp(shape, "altstack")) interrupted(SA_ONSTACK);
    if (!strcmp(shape, "vdso")) spinning();
    if (!strcmp(shape, "generated")) through_generated_code();
    if (!strcmp(shape, "thread") && !pthread_create(&thread, NULL, in_thread, NULL)) {
      pthread_join(thread, NULL);
    }
    if (calls > 1 && read(STDIN_FILENO, &byte, 1) < 0) return 1;
  }
  return 0;
}
