// family DEPTH: calls f 10 times, then starts three children with DEPTH - 1: one by fork, one by
// fork and exec, one by posix_spawn. It does not wait for the last, which may outlive it.
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "program.h"

REAL void f(void) { KEEP_FRAME(); }

REAL void live(char* self, long depth) {
  char less[24];
  char* arguments[] = {self, less, NULL};
  for (int i = 0; i < 10; i++) f();
  if (depth == 0) return;
  (void)snprintf(less, sizeof less, "%ld", depth - 1);
  if (fork() == 0) {
    live(self, depth - 1);
    _exit(0);
  }
  if (fork() == 0) _exit(execv(self, arguments));
  while (wait(NULL) > 0) continue;
  posix_spawn(NULL, self, NULL, NULL, arguments, NULL);
}

int main(int argc, char** argv) {
  live(argv[0], number_argument(argc, argv, 1, 0));
  return 0;
}
