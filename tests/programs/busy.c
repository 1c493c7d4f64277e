// busy [THREADS]: some threads compute and check their results without a pause, others sleep in
// system calls, and one keeps starting threads. For each line on stdin it waits until all have gone
// on, and prints how many results were wrong and how many calls failed with EINTR.
#define _GNU_SOURCE
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "program.h"

long dawdles(long n);
long loops_early(long n);
long is_short(long n);

enum { kMaxThreads = 64 };
static atomic_long wrong;
static atomic_long interrupted;
static atomic_long rounds[kMaxThreads];

REAL long recurses(long n) {
  volatile long step = 1;
  return n == 0 ? 0 : recurses(n - 1) + step;
}

static void* check_once(void* unused) {
  for (long n = 1; n < 20; n++) {
    if (dawdles(n) != n + 1 || loops_early(n) != 3 * n) wrong++;
    if (is_short(n) != n || recurses(n) != n) wrong++;
  }
  return unused;
}

static void start_and_join(void) {
  pthread_t thread = 0;
  if (pthread_create(&thread, NULL, check_once, NULL) || pthread_join(thread, NULL)) wrong++;
  usleep(500);
}

static int sleep_in(long way, int epoll) {
  const struct timespec pause = {0, 3000000};
  struct epoll_event event;
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGUSR2);
  if (way == 0) return epoll_wait(epoll, &event, 1, 3);
  if (way == 1) return sigtimedwait(&signals, NULL, &pause);
  if (way == 2) return nanosleep(&pause, NULL);
  return poll(NULL, 0, 3);
}

// Threads 0 to 3 sleep, each in its own way, and thread 4 starts others. Only 5 and 6 never rest.
static void* run(void* argument) {
  const long index = (long)argument;
  const int epoll = epoll_create1(0);
  for (;; rounds[index]++) {
    if (index < 4 && sleep_in(index, epoll) < 0 && errno == EINTR) interrupted++;
    if (index == 4) start_and_join();
    if (index > 6) usleep(1000);
    check_once(NULL);
  }
  return NULL;
}

int main(int argc, char** argv) {
  const long threads = number_argument(argc, argv, 1, 7) % kMaxThreads;
  (void)setvbuf(stdout, NULL, _IOLBF, 0);
  for (long index = 0; index < threads; index++) {
    pthread_t thread = 0;
    if (pthread_create(&thread, NULL, run, (void*)index)) return 1;
  }
  puts("ready");
  for (char line[16]; fgets(line, sizeof line, stdin);) {
    for (long index = 0; index < threads; index++) {
      const long before = rounds[index];
      while (rounds[index] < before + 2) usleep(500);
    }
    printf("%ld wrong, %ld interrupted\n", (long)wrong, (long)interrupted);
  }
  return 0;
}
