// Obeys a line at a time from stdin. Each order waits in some system call or signal handler, and is
// answered with its result.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/rseq.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "program.h"

enum { kBytes = 1 << 20, kPieceBytes = 1 << 14 };
static char bytes[kBytes];

REAL long f(long n) { return n * 1000003; }

static void fill_bytes(void) {
  for (int i = 0; i < kBytes; i++) bytes[i] = (char)(i % 251);
}

static int has_right_bytes(void) {
  for (int i = 0; i < kBytes; i++) {
    if (bytes[i] != (char)(i % 251)) return 0;
  }
  return 1;
}

// Moves the bytes a piece at a time, and sends the parent a signal that it ignores before each.
static void act_as_slow_peer(int socket, int reads) {
  for (long at = 0; at < kBytes;) {
    kill(getppid(), SIGWINCH);
    usleep(500);
    const long moved = reads ? recv(socket, &bytes[at], kPieceBytes, MSG_WAITALL)
                             : write(socket, &bytes[at], kPieceBytes);
    if (moved <= 0) _exit(1);
    at += moved;
  }
  _exit(!has_right_bytes());
}

static long transfer_among_signals(int sends) {
  int sockets[2];
  socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
  memset(bytes, 0, kBytes);
  const pid_t peer = fork();
  close(sockets[peer == 0]);
  if ((peer != 0) == sends) fill_bytes();
  if (peer == 0) act_as_slow_peer(sockets[0], sends);
  const long moved =
      sends ? send(sockets[1], bytes, kBytes, 0) : recv(sockets[1], bytes, kBytes, MSG_WAITALL);
  close(sockets[1]);
  int status = 0;
  waitpid(peer, &status, 0);
  return status == 0 && has_right_bytes() ? moved : -1;
}

static long time_out_among_signals(void) {
  const pid_t sender = fork();
  while (sender == 0 && kill(getppid(), SIGWINCH) == 0) usleep(1000);
  sigset_t none;
  sigemptyset(&none);
  sigtimedwait(&none, NULL, &(struct timespec){.tv_nsec = 100000000});
  const int error = errno;
  kill(sender, SIGKILL);
  waitpid(sender, NULL, 0);
  return error;
}

static void do_nothing(int signal) { (void)signal; }

static long write_to_fifo(const char* path) {
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = do_nothing}, NULL);
  const int fifo = open(path, O_WRONLY);
  const long written = write(fifo, bytes, kBytes);
  close(fifo);
  return written;
}

static long wait_for_signal(void) {
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGUSR2);
  sigprocmask(SIG_BLOCK, &wanted, NULL);
  return sigwaitinfo(&wanted, NULL);
}

static void raise_ignored_signal(int signal) { (void)raise(signal == SIGALRM ? SIGWINCH : 0); }

// The ignored signal is blocked in the handler, so it comes just as that returns to the wait.
static long wait_for_handler(void) {
  struct sigaction action = {.sa_handler = raise_ignored_signal};
  sigfillset(&action.sa_mask);
  sigaction(SIGALRM, &action, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 50000}, {0, 50000}}, NULL);
  struct epoll_event event;
  epoll_wait(epoll_create1(0), &event, 1, -1);
  const int error = errno;
  setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
  return error;
}

// A fiber that is preempted, as a green thread is, once it is outside the program's own code.
static ucontext_t fiber;
static ucontext_t scheduler;
static volatile int is_preempted;
extern char __executable_start, etext;  // NOLINT(*reserved-identifier,cert-dcl*)

static int is_in_own_code(const ucontext_t* context) {
  const char* pc = (const char*)PC_IN(context);
  return pc >= &__executable_start && pc < &etext;
}

static void preempt(int signal, siginfo_t* details, void* context) {
  if (is_in_own_code(context) || is_preempted || signal != details->si_signo) return;
  is_preempted = 1;
  swapcontext(&fiber, &scheduler);
}

static void call_until_preempted(void) {
  setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
  for (long i = 0; !is_preempted; i++) {
    if (f(i) != i * 1000003) abort();
  }
}

static long run_fiber(void) {
  sigaction(SIGVTALRM, &(struct sigaction){.sa_sigaction = preempt, .sa_flags = SA_SIGINFO}, NULL);
  if (!is_preempted) {
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = bytes, .ss_size = kBytes};
    fiber.uc_link = &scheduler;
    makecontext(&fiber, call_until_preempted, 0);
  }
  swapcontext(&scheduler, &fiber);
  setitimer(ITIMER_VIRTUAL, &(struct itimerval){0}, NULL);
  return is_preempted;
}

static atomic_long foreign_ticks;

static void note_tick(int signal, siginfo_t* details, void* context) {
  if (signal == details->si_signo && !is_in_own_code(context)) foreign_ticks++;
}

static long profile_self(void) {
  sigaction(SIGPROF, &(struct sigaction){.sa_sigaction = note_tick, .sa_flags = SA_SIGINFO}, NULL);
  setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
  for (long i = 0; foreign_ticks < 10; i++) {
    if (f(i) != i * 1000003) abort();
  }
  return setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
}

static atomic_long handled_signals;
static atomic_long lost_signals;

static void count_signal(int signal) { handled_signals += signal == SIGUSR2; }

static void* raise_for_ever(void* unused) {
  for (long raised = 1; raise(SIGUSR2) == 0; raised++) lost_signals = raised - handled_signals;
  return unused;
}

static long start_raising(void) {
  pthread_t thread = 0;
  sigaction(SIGUSR2, &(struct sigaction){.sa_handler = count_signal}, NULL);
  return pthread_create(&thread, NULL, raise_for_ever, NULL);
}

// Its restartable sequence leaves no room for a jump at its entry.
__asm__(
    ".text\n.globl in_sequence\n.type in_sequence, %function\n"
#ifdef __aarch64__
    "in_sequence:\n"
    "1: mov w0, #7\n"
    "2: ret\n"
    ".inst 0xd428bc00\n"
    "3: b 1b\n"
#else
    "in_sequence: nop\n"
    "1: movl $7, %eax\n"
    "2: ret\n"
    ".byte 0x0f, 0xb9, 0x3d\n.long 0x53053053\n"
    "3: jmp 1b\n"
#endif
    ".size in_sequence, . - in_sequence\n"
    ".pushsection __rseq_cs, \"aw\"\n.balign 32\n.quad 0, 1b, 2b - 1b, 3b\n.popsection");
int in_sequence(void);

// Stores its sequence's address at `pointer`, and spins in it until the kernel aborts it.
__asm__(
    ".text\n.globl spin_in_sequence\nspin_in_sequence:\n"
#ifdef __aarch64__
    "adrp x1, 4f\nadd x1, x1, :lo12:4f\nstr x1, [x0]\n"
    "1: b 1b\n"
    "2: .inst 0xd428bc00\n"
#else
    "lea 4f(%rip), %rax\nmov %rax, (%rdi)\n"
    "1: jmp 1b\n"
    "2: .byte 0x0f, 0xb9, 0x3d\n.long 0x53053053\n"
#endif
    "3: ret\n"
    ".pushsection __rseq_cs, \"aw\"\n.balign 32\n4: .quad 0, 1b, 2b - 1b, 3b\n.popsection");
void spin_in_sequence(void* pointer);

static volatile sig_atomic_t may_stop_spinning;

static void stop_spinning(int number) { may_stop_spinning = 1; }

// It never ends if the kernel forgets that the thread is in a sequence.
static long spin_until_signal(void) {
  struct rseq* own = (void*)((char*)__builtin_thread_pointer() + __rseq_offset);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = stop_spinning}, NULL);
  puts("spinning");
  while (!may_stop_spinning) spin_in_sequence(&own->rseq_cs);
  return 0;
}

static long obey(const char* order) {
  if (!strcmp(order, "send")) return transfer_among_signals(1);
  if (!strcmp(order, "receive")) return transfer_among_signals(0);
  if (!strcmp(order, "time-out")) return time_out_among_signals();
  if (!strcmp(order, "wait-for-handler")) return wait_for_handler();
  if (!strcmp(order, "wait-for-signal")) return wait_for_signal();
  if (!strcmp(order, "sleep")) return sleep(1000);
  if (!strcmp(order, "run-fiber")) return run_fiber();
  if (!strcmp(order, "profile")) return profile_self();
  if (!strcmp(order, "start-raising")) return start_raising();
  if (!strcmp(order, "lost-signals")) return lost_signals;
  if (!strcmp(order, "spin")) return spin_until_signal();
  if (!strcmp(order, "sequence")) return in_sequence();
  return write_to_fifo(order);
}

int main(void) {
  (void)setvbuf(stdout, NULL, _IOLBF, 0);
  puts("ready");
  for (char line[4096]; fgets(line, sizeof line, stdin);) {
    line[strcspn(line, "\n")] = 0;
    printf("%ld\n", obey(line));
  }
}
