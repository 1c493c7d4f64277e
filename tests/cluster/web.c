// The program in the pods of the Kubernetes test. It also serves as their pause container.
//
//   web          waits, and handles requests when it is asked to
//   web ask N    has that process, which is pid 1 of the container, handle N requests
//   web run N    handles N requests in a process of its own
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile long total;

__attribute__((noipa)) void handle_request(int size) { total += size; }

__attribute__((noipa)) static void serve(int count) {
  for (int i = 0; i < count; ++i) handle_request(100 + i);
}

int main(int argc, char** argv) {
  sigset_t signals;
  siginfo_t received;
  sigemptyset(&signals);
  sigaddset(&signals, SIGUSR1);
  sigaddset(&signals, SIGTERM);
  sigprocmask(SIG_BLOCK, &signals, NULL);

  if (argc == 3 && strcmp(argv[1], "run") == 0) {
    serve(atoi(argv[2]));
    return 0;
  }
  if (argc == 3) {
    sigqueue(1, SIGUSR1, (union sigval){.sival_int = atoi(argv[2])});
    return sigwaitinfo(&signals, &received) == SIGUSR1 ? 0 : 1;
  }
  for (;;) {
    const int signal = sigwaitinfo(&signals, &received);
    if (signal == SIGTERM) return 0;
    if (signal != SIGUSR1) continue;
    serve(received.si_value.sival_int);
    kill(received.si_pid, SIGUSR1);
  }
}
