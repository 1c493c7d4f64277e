// Runs code that is not its file's. "copy" moves all of its code to anonymous memory, as programs
// do for huge pages. "hook" rewrites the first instruction of hooked(), and "open" also leaves that
// page writable. It then says "ready", waits for the end of its input, and calls two functions.
// With a second argument, a child does that.
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "program.h"

extern char __executable_start[], etext[];

#define ALIGNED __attribute__((aligned(64)))

ALIGNED REAL long hooked(long n) { return n * 1000 + 1; }
ALIGNED REAL long replacement(long n) { return n + 2; }
ALIGNED REAL long untouched(long n) { return n * 3; }

static void copy_code(void) {
  const size_t page = getpagesize();
  const size_t bytes = (etext - __executable_start + page - 1) / page * page;
  char* copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(copy, __executable_start, bytes);
  __builtin___clear_cache(copy, copy + bytes);
  mprotect(copy, bytes, PROT_READ | PROT_EXEC);
  if (mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, __executable_start) == MAP_FAILED)
    abort();
}

static void install_hook(int rights_afterwards) {
  char* code = (char*)hooked;
  const int32_t distance = (int32_t)((char*)replacement - code);
  const size_t page = getpagesize();
  char* start = code - (uintptr_t)code % page;
  if (mprotect(start, page, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) abort();
#ifdef __aarch64__
  const uint32_t branch = 0x14000000 | (distance / 4 & 0x3ffffff);
  memcpy(code, &branch, sizeof branch);
#else
  const int32_t from_end = distance - 5;
  code[0] = (char)0xe9;
  memcpy(code + 1, &from_end, sizeof from_end);
#endif
  __builtin___clear_cache(code, code + 8);
  mprotect(start, page, rights_afterwards);
}

int main(int argc, char** argv) {
  if (argc > 1 && strcmp(argv[1], "copy") == 0) copy_code();
  if (argc > 1 && strcmp(argv[1], "hook") == 0) install_hook(PROT_READ | PROT_EXEC);
  if (argc > 1 && strcmp(argv[1], "open") == 0) install_hook(PROT_READ | PROT_WRITE | PROT_EXEC);
  if (argc > 2 && fork() != 0) return wait(NULL) < 0;
  puts("ready");
  (void)fflush(stdout);
  while (getchar() != EOF) continue;
  return printf("%ld %ld\n", hooked(argc), untouched(argc)) < 0;
}
