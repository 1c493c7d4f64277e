// Makes threads wait for locks in known ways. The first argument chooses the way.
//
// A holder keeps its lock until the waiter is asleep, and for HOLD_MS more. So the waits are
// certain however busy the machine is.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "program.h"

#define HOLD_MS 20
#define ROUNDS 3

static pthread_mutex_t table_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t index_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static struct {
  long before[5];
  pthread_mutex_t mutex;
} queue;

// The lock that this run is about.
static pthread_mutex_t* mutex = &table_mutex;
static atomic_int step;
static pid_t waiter;

// It sleeps, because under emulation a thread that spins starves the other CPU.
static void await_step(int wanted) {
  while (step < wanted) usleep(100);
}

// The main thread is the waiter. It sleeps in a futex only for a lock or a condition.
static void await_sleeping_waiter(void) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/syscall", waiter);
  for (;;) {
    char text[32] = "";
    const int file = open(path, O_RDONLY);
    if (read(file, text, sizeof text - 1) < 0) abort();
    close(file);
    if (atoi(text) == SYS_futex) return;
    usleep(200);
  }
}

// Lets the waiter take its step of this round, and keeps it waiting.
static void keep_waiting(int round) {
  step = 3 * round + 1;
  await_step(3 * round + 2);
  await_sleeping_waiter();
  usleep(HOLD_MS * 1000);
}

static void begin_waiting(int round) {
  await_step(3 * round + 1);
  step = 3 * round + 2;
}

static struct timespec after_ms(int ms) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  time.tv_nsec += ms * 1000000L;
  time.tv_sec += time.tv_nsec / 1000000000;
  time.tv_nsec %= 1000000000;
  return time;
}

REAL static void hold_mutex(int round) {
  pthread_mutex_lock(mutex);
  keep_waiting(round);
  pthread_mutex_unlock(mutex);
}

REAL static void hold_by_trying(int round) {
  if (pthread_mutex_trylock(mutex) != 0) abort();
  keep_waiting(round);
  pthread_mutex_unlock(mutex);
}

REAL static void lock_again(void) {
  pthread_mutex_lock(mutex);
  pthread_mutex_unlock(mutex);
  KEEP_FRAME();
}

REAL static void hold_twice(int round) {
  pthread_mutex_lock(mutex);
  lock_again();
  keep_waiting(round);
  lock_again();
  pthread_mutex_unlock(mutex);
}

REAL static void hold_past_timeout(int round) {
  pthread_mutex_lock(mutex);
  step = 3 * round + 1;
  await_step(3 * round + 3);
  pthread_mutex_unlock(mutex);
}

REAL static void hold_for_writing(int round) {
  pthread_rwlock_wrlock(&index_lock);
  keep_waiting(round);
  pthread_rwlock_unlock(&index_lock);
}

REAL static void hold_for_reading(int round) {
  pthread_rwlock_rdlock(&index_lock);
  keep_waiting(round);
  pthread_rwlock_unlock(&index_lock);
}

REAL static void hold_beside_reader(int round) {
  pthread_rwlock_rdlock(&index_lock);
  step = 3 * round + 1;
  await_step(3 * round + 3);
  pthread_rwlock_unlock(&index_lock);
}

REAL static void wait_for_mutex(int round) {
  begin_waiting(round);
  if (pthread_mutex_trylock(mutex) == 0) abort();
  pthread_mutex_lock(mutex);
  pthread_mutex_unlock(mutex);
}

REAL static void wait_until_timeout(int round) {
  await_step(3 * round + 1);
  const struct timespec deadline = after_ms(2 * HOLD_MS);
  if (pthread_mutex_timedlock(mutex, &deadline) == 0) abort();
}

REAL static void wait_to_read(int round) {
  begin_waiting(round);
  pthread_rwlock_rdlock(&index_lock);
  pthread_rwlock_unlock(&index_lock);
}

REAL static void wait_to_write(int round) {
  begin_waiting(round);
  pthread_rwlock_wrlock(&index_lock);
  pthread_rwlock_unlock(&index_lock);
}

// The waiter is asleep on the condition for long, and only after the signal does it want the mutex.
static int work;

REAL static void hold_after_signal(int round) {
  await_step(3 * round + 2);
  await_sleeping_waiter();
  usleep(5 * HOLD_MS * 1000);
  pthread_mutex_lock(mutex);
  work = round + 1;
  pthread_cond_signal(&has_work);
  usleep(HOLD_MS * 1000);
  pthread_mutex_unlock(mutex);
}

REAL static void wait_for_work(int round) {
  pthread_mutex_lock(mutex);
  step = 3 * round + 2;
  while (work <= round) pthread_cond_wait(&has_work, mutex);
  pthread_mutex_unlock(mutex);
}

// The holder has the mutex from the end of its wait on the condition.
REAL static void hold_after_condition(int round) {
  pthread_mutex_lock(mutex);
  const struct timespec deadline = after_ms(1);
  pthread_cond_timedwait(&has_work, mutex, &deadline);
  keep_waiting(round);
  pthread_mutex_unlock(mutex);
}

struct way {
  const char* name;
  void (*hold)(int round);
  void (*wait)(int round);
};

static const struct way ways[] = {
    {"mutex", hold_mutex, wait_for_mutex},
    {"member", hold_mutex, wait_for_mutex},
    {"heap", hold_mutex, wait_for_mutex},
    {"tried", hold_by_trying, wait_for_mutex},
    {"recursive", hold_twice, wait_for_mutex},
    {"timeout", hold_past_timeout, wait_until_timeout},
    {"read", hold_for_writing, wait_to_read},
    {"write", hold_for_reading, wait_to_write},
    {"readers", hold_beside_reader, wait_to_read},
    {"signal", hold_after_signal, wait_for_work},
    {"condition", hold_after_condition, wait_for_mutex},
};

static void* run_holder(void* way) {
  prctl(PR_SET_NAME, "holder");
  for (int round = 0; round < ROUNDS; round++) {
    await_step(3 * round);
    ((const struct way*)way)->hold(round);
    KEEP_FRAME();
  }
  return NULL;
}

static inline __attribute__((always_inline)) void contend(const struct way* way) {
  pthread_t holder;
  step = 0;
  pthread_create(&holder, NULL, run_holder, (void*)way);
  for (int round = 0; round < ROUNDS; round++) {
    way->wait(round);
    step = 3 * round + 3;
  }
  pthread_join(holder, NULL);
}

static void make_mutex(pthread_mutex_t* place, int type, int sharing) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_settype(&attributes, type);
  pthread_mutexattr_setpshared(&attributes, sharing);
  pthread_mutex_init(mutex = place, &attributes);
}

// Two threads take turns, so the lock changes hands and nobody waits for it.
REAL static void* take_turns(void* parity) {
  for (int turn = (int)(long)parity; turn < 200; turn += 2) {
    await_step(turn);
    pthread_mutex_lock(mutex);
    pthread_mutex_unlock(mutex);
    step = turn + 1;
  }
  return NULL;
}

static void say(const char* line) {
  if (write(STDOUT_FILENO, line, strlen(line)) < 0) abort();
}

static void await_order(void) {
  char order[64];
  if (read(STDIN_FILENO, order, sizeof order) <= 0) exit(0);
}

// It holds the lock from one order to the next.
REAL static void* hold_between_orders(void* unused) {
  prctl(PR_SET_NAME, "holder");
  pthread_mutex_lock(mutex);
  say("ready\n");
  await_order();
  keep_waiting(0);
  say("waiting\n");
  await_order();
  pthread_mutex_unlock(mutex);
  return unused;
}

REAL static void lock_briefly(long count) {
  for (long i = 0; i < count; i++) {
    pthread_mutex_lock(mutex);
    pthread_mutex_unlock(mutex);
  }
}

// The last lock that a small buffer has room for is lock_briefly's, and the real holder's is lost.
REAL static void* hold_after_flood(void* count) {
  prctl(PR_SET_NAME, "holder");
  say("ready\n");
  await_order();
  lock_briefly(1);
  say("warm\n");
  await_order();
  lock_briefly((long)count);
  pthread_mutex_lock(mutex);
  say("flooded\n");
  await_order();
  keep_waiting(0);
  pthread_mutex_unlock(mutex);
  return NULL;
}

REAL static void* hold_table_first(void* thread_id) {
  *(pid_t*)thread_id = (pid_t)syscall(SYS_gettid);
  pthread_mutex_lock(mutex);
  step++;
  await_step(2);
  pthread_rwlock_wrlock(&index_lock);
  return NULL;
}

REAL static void* hold_index_first(void* thread_id) {
  *(pid_t*)thread_id = (pid_t)syscall(SYS_gettid);
  pthread_rwlock_rdlock(&index_lock);
  step++;
  await_step(2);
  pthread_mutex_lock(mutex);
  return NULL;
}

static void deadlock(void) {
  say("ready\n");
  await_order();
  pthread_t threads[2];
  pid_t ids[2];
  pthread_create(&threads[0], NULL, hold_table_first, &ids[0]);
  pthread_create(&threads[1], NULL, hold_index_first, &ids[1]);
  await_step(2);
  for (int i = 0; i < 2; i++) {
    waiter = ids[i];
    await_sleeping_waiter();
  }
  usleep(HOLD_MS * 1000);
  say("stuck\n");
  await_order();
}

static void wait_for_other_process(void) {
  void* shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  make_mutex(shared, PTHREAD_MUTEX_NORMAL, PTHREAD_PROCESS_SHARED);
  atomic_int* is_held = (atomic_int*)(mutex + 1);
  if (fork() == 0) {
    pthread_mutex_lock(mutex);
    *is_held = 1;
    await_sleeping_waiter();
    usleep(HOLD_MS * 1000);
    pthread_mutex_unlock(mutex);
    _exit(0);
  }
  while (!*is_held) usleep(100);
  step = 1;
  wait_for_mutex(0);
  wait(NULL);
}

int main(int argc, char** argv) {
  const char* name = argc > 1 ? argv[1] : "mutex";
  waiter = getpid();
  if (strcmp(name, "member") == 0) make_mutex(&queue.mutex, PTHREAD_MUTEX_NORMAL, 0);
  if (strcmp(name, "heap") == 0) make_mutex(malloc(sizeof *mutex), PTHREAD_MUTEX_NORMAL, 0);
  if (strcmp(name, "recursive") == 0) make_mutex(&table_mutex, PTHREAD_MUTEX_RECURSIVE, 0);
  for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
    if (strcmp(name, ways[i].name) == 0) contend(&ways[i]);
  }

  if (strcmp(name, "two") == 0) {
    contend(&ways[0]);
    contend(&ways[6]);
  }

  pthread_t other;
  if (strcmp(name, "turns") == 0) {
    pthread_create(&other, NULL, take_turns, (void*)1);
    take_turns(NULL);
    pthread_join(other, NULL);
  }
  if (strcmp(name, "orders") == 0 || strcmp(name, "flood") == 0) {
    void* count = (void*)number_argument(argc, argv, 2, 0);
    pthread_create(&other, NULL, count ? hold_after_flood : hold_between_orders, count);
    while (step < 1) usleep(1000);
    wait_for_mutex(0);
    pthread_join(other, NULL);
  }
  if (strcmp(name, "deadlock") == 0) deadlock();
  if (strcmp(name, "shared") == 0) wait_for_other_process();
  return 0;
}
