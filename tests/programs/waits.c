// waits [FILE]: makes calls that are slow for a known reason. Each line on stdin names a case,
// which is run once. The answer is how many nanoseconds the program itself saw the call take.
//
// A thread that is to wake another first waits until that one is asleep, and then for DELAY_NS
// more.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>
#include "program.h"

#define DELAY_NS 40000000L
#define PAGE 4096

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int is_ready, is_over;
static int ends[2];
static pid_t main_tid;
static const char* path;

static void check(int is_ok, const char* what) {
  if (is_ok) return;
  perror(what);
  exit(1);
}

static long now_ns(clockid_t clock) {
  struct timespec now;

  clock_gettime(clock, &now);
  return now.tv_sec * 1000000000L + now.tv_nsec;
}

static void pause_ns(long ns) { nanosleep(&(struct timespec){.tv_nsec = ns}, NULL); }

static void let_main_thread_wait(void) {
  char name[64], text[512] = "";

  (void)snprintf(name, sizeof(name), "/proc/%d/stat", main_tid);
  while (!is_ready || !(strstr(text, ") S ") || strstr(text, ") D "))) {
    int file = open(name, O_RDONLY);

    pause_ns(200000);
    memset(text, 0, sizeof(text));
    if (is_ready) check(read(file, text, sizeof(text) - 1) > 0, name);
    close(file);
  }
  pause_ns(DELAY_NS);
}

static pthread_t start(void* (*function)(void*), const char* name) {
  pthread_t thread = 0;

  pthread_create(&thread, NULL, function, NULL);
  pthread_setname_np(thread, name);
  return thread;
}

// The probed function.
REAL void handle(void (*work)(void)) {
  is_ready = 1;
  work();
  KEEP_FRAME();
}

static long timed(void (*work)(void)) {
  long began = now_ns(CLOCK_MONOTONIC);

  handle(work);
  return now_ns(CLOCK_MONOTONIC) - began;
}

static long timed_beside(void (*work)(void), void* (*other)(void*), const char* name) {
  pthread_t thread = start(other, name);
  long ns = timed(work);

  is_over = 1;
  pthread_join(thread, NULL);
  return ns;
}

static atomic_int is_held;

REAL void flush_log(void) {
  pthread_mutex_lock(&lock);
  pthread_mutex_unlock(&lock);
  KEEP_FRAME();
}

REAL void* sync_all(void* unused) {
  pthread_mutex_lock(&lock);
  is_held = 1;
  let_main_thread_wait();
  pthread_mutex_unlock(&lock);
  KEEP_FRAME();
  return unused;
}

static long held_lock(void) {
  pthread_t thread = 0;
  long ns = 0;

  is_held = 0;
  thread = start(sync_all, "checkpointer");
  while (!is_held) sched_yield();
  ns = timed(flush_log);
  pthread_join(thread, NULL);
  return ns;
}

REAL void receive(void) {
  char byte = 0;

  check(read(ends[0], &byte, 1) == 1, "read");
  KEEP_FRAME();
}

REAL void await_event(void) {
  poll(&(struct pollfd){.fd = ends[0], .events = POLLIN}, 1, -1);
  KEEP_FRAME();
}

REAL void* reply(void* unused) {
  let_main_thread_wait();
  check(write(ends[1], "!", 1) == 1, "write");
  KEEP_FRAME();
  return unused;
}

static void connect_over_tcp(void) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t size = sizeof(address);
  int listener = socket(AF_INET, SOCK_STREAM, 0);

  check(!bind(listener, &address, size) && !listen(listener, 1), "listen");
  getsockname(listener, &address, &size);
  ends[0] = socket(AF_INET, SOCK_STREAM, 0);
  check(!connect(ends[0], &address, size), "connect");
  ends[1] = accept(listener, NULL, NULL);
  close(listener);
}

REAL void save(void) {
  check(!fsync(ends[0]), "fsync");
  KEEP_FRAME();
}

static void write_file(void) {
  static char block[8 << 20] = {1};

  ends[0] = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  check(write(ends[0], block, sizeof(block)) == sizeof(block), path);
}

static long disk_sync(void) {
  write_file();
  return timed(save);
}

REAL void nap(void) {
  pause_ns(DELAY_NS);
  KEEP_FRAME();
}

REAL void nap_often(void) {
  for (int i = 0; i < 10; i++) pause_ns(DELAY_NS / 10);
}

static volatile char* pages;

REAL void touch_page(void) { (void)pages[0]; }

REAL void* supply_page(void* unused) {
  struct uffdio_zeropage zero = {.range = {(unsigned long)pages, PAGE}};
  struct uffd_msg fault;

  check(read(ends[0], &fault, sizeof(fault)) > 0, "userfaultfd");
  let_main_thread_wait();
  check(!ioctl(ends[0], UFFDIO_ZEROPAGE, &zero), "UFFDIO_ZEROPAGE");
  KEEP_FRAME();
  return unused;
}

static void* map_pages(size_t bytes) {
  return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

// Returns -1 if the kernel has no userfaultfd.
static long missing_page(void) {
  struct uffdio_register range = {.mode = UFFDIO_REGISTER_MODE_MISSING};

  ends[0] = syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
  if (ends[0] < 0) return -1;
  pages = map_pages(PAGE);
  range.range = (struct uffdio_range){(unsigned long)pages, PAGE};
  check(!ioctl(ends[0], UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) &&
            !ioctl(ends[0], UFFDIO_REGISTER, &range),
        "userfaultfd");
  return timed_beside(touch_page, supply_page, "pager");
}

static long evicted_page(void) {
  write_file();
  save();
  ends[1] = open(path, O_RDONLY);
  posix_fadvise(ends[1], 0, 0, POSIX_FADV_DONTNEED);
  pages = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, ends[1], 0);
  // To read ahead could take longer than the disk does.
  madvise((void*)pages, PAGE, MADV_RANDOM);
  return timed(touch_page);
}

#define FRESH_BYTES (128 << 20)

REAL void fill_memory(void) {
  for (long i = 0; i < FRESH_BYTES; i += PAGE) pages[i] = 1;
}

static long fresh_pages(void) {
  pages = map_pages(FRESH_BYTES);
  madvise((void*)pages, FRESH_BYTES, MADV_NOHUGEPAGE);
  return timed(fill_memory);
}

static inline __attribute__((always_inline)) void burn(long ns) {
  long end = now_ns(CLOCK_THREAD_CPUTIME_ID) + ns;

  while (now_ns(CLOCK_THREAD_CPUTIME_ID) < end) {
    for (volatile int i = 0; i < 100000; i++) continue;
  }
}

REAL void crunch(void) { burn(3 * DELAY_NS); }

REAL void tidy_up(void) { burn(DELAY_NS); }

REAL void compute(void) {
  crunch();
  tidy_up();
  KEEP_FRAME();
}

static void* hog(void* unused) {
  while (!is_over) continue;
  return unused;
}

static long crowded_cpu(void) {
  cpu_set_t all, one;
  pthread_t hogs[3];
  long ns = 0;

  sched_getaffinity(0, sizeof(all), &all);
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof(one), &one);
  for (int i = 0; i < 3; i++) hogs[i] = start(hog, "hog");
  ns = timed(tidy_up);
  is_over = 1;
  for (int i = 0; i < 3; i++) pthread_join(hogs[i], NULL);
  sched_setaffinity(0, sizeof(all), &all);
  return ns;
}

REAL void reap(void) {
  wait(NULL);
  KEEP_FRAME();
}

static long slow_child(void) {
  if (fork() == 0) {
    is_ready = 1;
    let_main_thread_wait();
    _exit(0);
  }
  return timed(reap);
}

REAL void nest(void) {
  nap();
  handle(tidy_up);
  handle(nap_often);
  KEEP_FRAME();
}

REAL void do_nothing(void) {}

static long quick_calls(void) {
  for (int i = 0; i < 999; i++) handle(do_nothing);
  return timed(do_nothing);
}

static int back[2];
static long round_trips;

static void* echo(void* unused) {
  char byte = 0;

  for (long i = 0; i < round_trips; i++)
    check(read(ends[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1, "echo");
  return unused;
}

REAL void ask_once(void) {
  char byte = '?';

  check(write(ends[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1, "ask");
}

// These two say when the call has begun. The second then waits for a line, and says when it is
// done.
static void announce_and_receive(void) {
  puts("waiting");
  receive();
}

static void ask_on_order(void) {
  char line[8];
  // This shows that the other thread has started.
  ask_once();
  puts("waiting");
  check(fgets(line, sizeof line, stdin) != NULL, "stdin");
  for (long i = 1; i < round_trips; i++) ask_once();
  puts("done");
}

static void ask_in_calls(void) {
  for (long i = 0; i < round_trips; i++) handle(ask_once);
}

// It begins on one thread, and is ended by another.
static ucontext_t fiber, first_home, second_home;

static void move_away(void) { swapcontext(&fiber, &first_home); }

static void run_fiber(void) { handle(move_away); }

static void* adopt_fiber(void* unused) {
  swapcontext(&second_home, &fiber);
  return unused;
}

static long moving_fiber(void) {
  getcontext(&fiber);
  fiber.uc_stack = (stack_t){.ss_sp = map_pages(1 << 20), .ss_size = 1 << 20};
  fiber.uc_link = &second_home;
  makecontext(&fiber, run_fiber, 0);
  swapcontext(&first_home, &fiber);
  return pthread_join(start(adopt_fiber, "adopter"), NULL);
}

static void* get_stuck(void* unused) {
  main_tid = gettid();
  handle(flush_log);
  return unused;
}

static long deadlock(void) {
  pthread_mutex_lock(&lock);
  start(get_stuck, "stuck");
  while (!is_ready) sched_yield();
  let_main_thread_wait();
  return DELAY_NS;
}

// The last two are for two processes, and FILE is a FIFO. "wake" takes the other's pid.
static long run(const char* name, long number) {
  round_trips = number;
  check(!pipe(ends) && !pipe(back), "pipe");
  if (!strcmp(name, "unix")) socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  if (!strcmp(name, "tcp")) connect_over_tcp();
  if (!strcmp(name, "unix") || !strcmp(name, "tcp") || !strcmp(name, "pipe"))
    return timed_beside(receive, reply, "peer");
  if (!strcmp(name, "poll")) return timed_beside(await_event, reply, "peer");
  if (!strcmp(name, "chatter-on-order")) return timed_beside(ask_on_order, echo, "echo");
  if (!strcmp(name, "chatty-calls")) return timed_beside(ask_in_calls, echo, "echo");
  if (!strcmp(name, "fifo")) {
    ends[0] = open(path, O_RDWR);
    return timed(announce_and_receive);
  }
  if (!strcmp(name, "wake")) {
    ends[1] = open(path, O_RDWR);
    main_tid = number;
    is_ready = 1;
    reply(NULL);
  }
  return 0;
}

static const struct {
  const char* name;
  long (*run)(void);
  void (*work)(void);
} cases[] = {
    {"lock", held_lock},       {"disk", disk_sync},          {"missing-page", missing_page},
    {"evicted", evicted_page}, {"fresh-pages", fresh_pages}, {"crowd", crowded_cpu},
    {"child", slow_child},     {"quick", quick_calls},       {"fiber", moving_fiber},
    {"deadlock", deadlock},    {"sleep", NULL, nap},         {"sleeps", NULL, nap_often},
    {"busy", NULL, compute},   {"nested", NULL, nest},
};

static long run_case(const char* name, long number) {
  is_ready = is_over = 0;
  main_tid = getpid();
  for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
    if (!strcmp(name, cases[i].name)) return cases[i].run ? cases[i].run() : timed(cases[i].work);
  }
  return run(name, number);
}

int main(int argc, char** argv) {
  char line[128];

  path = argc > 1 ? argv[1] : "";
  (void)setvbuf(stdout, NULL, _IOLBF, 0);
  puts("ready");
  while (fgets(line, sizeof(line), stdin)) {
    char* rest = line + strcspn(line, " \n");
    const long number = strtol(rest, NULL, 10);
    *rest = 0;
    printf("%ld\n", run_case(line, number));
  }
  return 0;
}
