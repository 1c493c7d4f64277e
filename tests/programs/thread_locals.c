// Each of two threads has its own values in thread-local variables, and its own errno.
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

void in_library(int id);

__thread int request = -1;
__thread _Alignas(64) struct {
  char tag;
  long bytes;
} usage;

__attribute__((noipa)) void in_program(int id) {
  request = id + 1;
  errno = id;
}

static void* work(void* argument) {
  const int id = (int)(long)argument;
  request = id;
  usage.bytes = 100 * id;
  errno = 0;
  in_program(id);
  in_library(id);
  FILE* file = fopen(id == 10 ? "/no/such/file" : "/dev/null/below", "r");
  return file;
}

int main(void) {
  pthread_t thread;
  // On arm64, a uprobe finds the variables only of a thread that has left its CPU once.
  usleep(1000);
  work((void*)10);
  pthread_create(&thread, NULL, work, (void*)20);
  pthread_join(thread, NULL);
}
