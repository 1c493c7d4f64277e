// A server in miniature, for --until and --key. The first argument chooses what it does.
//
//   serial    answers the requests 1 to 4 in one thread, in 10 ms times their number, but for 3
//   nested    answers the request 2 in the middle of 1
//   workers   accepts the requests 1 to 4 at once. Four threads answer them, the last first
//   reused    accepts the request 1 twice, and answers it once
//   orders    obeys each line of its input: "arrive ID", "answer ID" or "nap MS"
//   flood N   accepts N requests that all have one number. Another thread answers each in turn
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/sdt.h>
#include <unistd.h>

#include "program.h"

struct request {
  long id;
  char name[24];
  sem_t may_go_on;
};

static volatile long sink;
static struct request requests[6];

REAL void arrive(long id, const char* name) { sink = id; }

REAL void answer(int status, struct request* request) {
  sink = status;  // the line of the answer
  DTRACE_PROBE1(server, answered, request->id);
}

// The two hits have equal names at different addresses.
static void accept_request(long id) {
  char name[24];
  snprintf(name, sizeof name, "request-%ld", id);
  strcpy(requests[id].name, name);
  DTRACE_PROBE1(server, accepted, id);
  arrive(id, name);
}

static void* work(void* argument) {
  struct request* request = argument;
  sem_wait(&request->may_go_on);
  usleep(20000);
  answer(200, request);
  sem_post(&request[-1].may_go_on);
  return NULL;
}

static void use_workers(void) {
  pthread_t workers[5];
  for (long id = 1; id <= 4; id++) accept_request(id);
  for (long id = 1; id <= 4; id++) pthread_create(&workers[id], NULL, work, &requests[id]);
  sem_post(&requests[4].may_go_on);
  for (long id = 1; id <= 4; id++) pthread_join(workers[id], NULL);
}

static void* answer_flood(void* count) {
  for (long i = 0; i < (long)count; i++) {
    sem_wait(&requests[1].may_go_on);
    answer(200, &requests[1]);
    sem_post(&requests[0].may_go_on);
  }
  return NULL;
}

static void flood(long count) {
  pthread_t worker;
  pthread_create(&worker, NULL, answer_flood, (void*)count);
  for (long i = 0; i < count; i++) {
    arrive(1, "flood");
    sem_post(&requests[1].may_go_on);
    sem_wait(&requests[0].may_go_on);
  }
  pthread_join(worker, NULL);
}

static void obey_orders(void) {
  char order[16];
  long number = 0;
  for (puts("ready"); scanf("%15s %ld", order, &number) == 2; puts("done")) {
    if (!strcmp(order, "arrive")) accept_request(number);
    if (!strcmp(order, "answer")) answer(200, &requests[number]);
    if (!strcmp(order, "nap")) usleep(number * 1000);
  }
}

int main(int argc, char** argv) {
  const char* job = argc > 1 ? argv[1] : "";
  (void)setvbuf(stdout, NULL, _IOLBF, 0);
  for (int i = 0; i < 6; i++) {
    requests[i].id = i;
    sem_init(&requests[i].may_go_on, 0, 0);
  }
  if (!strcmp(job, "serial")) {
    for (long id = 1; id <= 4; id++) {
      accept_request(id);
      usleep(id * 10000);
      if (id != 3) answer(200, &requests[id]);
    }
  } else if (!strcmp(job, "nested") || !strcmp(job, "reused")) {
    const long second = !strcmp(job, "nested") ? 2 : 1;
    accept_request(1);
    accept_request(second);
    answer(200, &requests[second]);
    usleep(10000);
    if (second != 1) answer(200, &requests[1]);
  } else if (!strcmp(job, "workers")) {
    use_workers();
  } else if (!strcmp(job, "orders")) {
    obey_orders();
  } else if (!strcmp(job, "flood")) {
    flood(number_argument(argc, argv, 2, 1000));
  }
  return 0;
}
