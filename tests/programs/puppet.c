// Obeys a line at a time from stdin, and answers each with a line, so a test decides when it acts.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "program.h"

static char* self;

// Their argument is noise.
REAL void f(long noise) { KEEP_FRAME(); }
REAL void g(long noise) { EMULATED_INSTRUCTION(); }

static void repeat(void (*function)(long), const char* count) {
  for (long i = strtol(count, NULL, 0); i > 0; i--) function(random());
}

static int has_breakpoint(void (*function)(long)) {
  return !memcmp((const char*)function, BREAKPOINT, sizeof BREAKPOINT - 1);
}

static void* exec_self(void* unused) {
  execl(self, self, NULL);
  return unused;
}

REAL void* use_plugin(const char* path) {
  void* plugin = dlopen(path, RTLD_NOW);
  if (!plugin) abort();
  void* enter = dlsym(plugin, "enter");
  ((void (*)(void (*)(void)))enter)((void (*)(void))f);
  dlclose(plugin);
  return enter;
}

static void* obey(void* greeting) {
  char line[4096];
  pthread_t thread = 0;
  puts(greeting);
  while (fgets(line, sizeof line, stdin)) {
    line[strcspn(line, "\n")] = 0;
    char* argument = strchrnul(line, ' ');
    if (*argument) *argument++ = 0;
    if (!strcmp(line, "f")) repeat(f, argument);
    if (!strcmp(line, "g")) repeat(g, argument);
    if (!strcmp(line, "name")) prctl(PR_SET_NAME, argument);
    if (!strcmp(line, "plugin")) printf("%p ", use_plugin(argument));
    if (!strcmp(line, "probed")) printf("f%d g%d ", has_breakpoint(f), has_breakpoint(g));
    if (!strcmp(line, "exec")) execl(argument, argument, NULL);
    if (!strcmp(line, "exec-from-thread") && !pthread_create(&thread, NULL, exec_self, NULL))
      pause();
    if (!strcmp(line, "leave-main-thread") && !pthread_create(&thread, NULL, obey, "done")) {
      pthread_exit(NULL);
    }
    // From here on the child obeys.
    if (!strcmp(line, "fork") && fork() != 0) _exit(wait(NULL) < 0);
    puts("done");
  }
  exit(0);
}

int main(int argc, char** argv) {
  if (argc < 1) return 1;
  self = argv[0];
  (void)setvbuf(stdout, NULL, _IOLBF, 0);
  obey("ready");
}
