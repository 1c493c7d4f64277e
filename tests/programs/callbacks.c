// The C library calls this program back in several ways, and each callback calls leaf.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "program.h"

REAL void leaf(void) { KEEP_FRAME(); }

REAL int compare(const void* a, const void* b) {
  leaf();
  return *(const int*)a - *(const int*)b;
}

REAL void sorts(void) {
  int pair[] = {9, 4};
  qsort(pair, 2, sizeof *pair, compare);
  KEEP_FRAME();
}

REAL void* in_thread(void* unused) {
  sorts();
  return unused;
}

REAL ssize_t on_write(void* cookie, const char* text, size_t size) {
  (void)cookie;
  (void)text;
  if (size > 0) leaf();
  return (ssize_t)size;
}

// The number is too long for the stream's buffer, so it is written from deep inside printf.
REAL void prints(void) {
  FILE* stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = on_write});
  (void)fprintf(stream, "%.3000f", 0.1);
  (void)fclose(stream);
  KEEP_FRAME();
}

REAL void on_signal(int number) {
  (void)number;
  leaf();  // NOLINT(bugprone-signal-handler,cert-sig30-c): it does nothing
  KEEP_FRAME();
}

// The signal is pending, so it comes in the system call of sigsuspend.
REAL void waits(void) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGUSR1);
  sigprocmask(SIG_BLOCK, &signals, NULL);
  (void)signal(SIGUSR1, on_signal);
  (void)raise(SIGUSR1);
  sigemptyset(&signals);
  sigsuspend(&signals);
  KEEP_FRAME();
}

REAL void on_end(void) {
  leaf();
  KEEP_FRAME();
}

REAL void ends(void) {
  (void)atexit(on_end);
  exit(0);
}

int main(void) {
  // It waits for a line, so that a test can attach.
  char byte = 0;
  if (write(STDOUT_FILENO, "ready\n", 6) < 0 || read(STDIN_FILENO, &byte, 1) < 0) return 1;
  sorts();
  pthread_t thread = 0;
  if (pthread_create(&thread, NULL, in_thread, NULL) == 0) pthread_join(thread, NULL);
  prints();
  waits();
  ends();
}
