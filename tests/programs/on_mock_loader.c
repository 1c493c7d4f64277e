// Makes a program and a launch through mock_loader.c, and a lookup. Its argument is as viewed.c's.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "program.h"

static char il[64];

static inline __attribute__((always_inline)) void through_inlined(void) {
  const size_t items = 1;
  clEnqueueNDRangeKernel(NULL, (cl_kernel)il, 1, NULL, &items, NULL, 0, NULL, NULL);
}

REAL void round_of_work(void) {
  memset(il, 'x', sizeof il);
  clCreateProgramWithIL(NULL, il, sizeof il, NULL);
  through_inlined();
  if (dlsym(NULL, "no_such_symbol")) abort();
}

int main(int argc, char** argv) {
  const char* job = argc > 1 ? argv[1] : "";
  (void)setvbuf(stdout, NULL, _IOLBF, 0);
  puts("ready");
  if (!strcmp(job, "loop")) {
    for (;; usleep(20000)) round_of_work();
  }
  if (!strcmp(job, "fork") && fork() != 0) return wait(NULL) < 0;
  round_of_work();
  return 0;
}
