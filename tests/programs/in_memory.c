// in_memory keep|close NAME FILE [NAME FILE]...: loads a copy of each FILE that exists only in
// memory, under that NAME. For each line of stdin it calls `order` and `refund` in every copy, with
// the line's number.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "program.h"

enum { kMaxCopies = 4 };

REAL void fire(void* library, const char* name, long number) {
  void (*function)(long) = (void (*)(long))dlsym(library, name);
  if (function) function(number);
  KEEP_FRAME();
}

int main(int argc, char** argv) {
  void* libraries[kMaxCopies];
  int copies[kMaxCopies];
  int count = 0;
  for (int i = 2; i + 1 < argc && count < kMaxCopies; i += 2, count++) {
    copies[count] = memfd_create(argv[i], 0);
    if (sendfile(copies[count], open(argv[i + 1], O_RDONLY), NULL, 1 << 24) <= 0) return 1;
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", copies[count]);
    libraries[count] = dlopen(path, RTLD_NOW);
    if (!libraries[count]) return 1;
  }
  for (int i = 0; i < count && !strcmp(argv[1], "close"); i++) close(copies[i]);

  (void)setvbuf(stdout, NULL, _IOLBF, 0);
  puts("ready");
  for (char line[64]; fgets(line, sizeof line, stdin); puts("done")) {
    for (int i = 0; i < count; i++) {
      fire(libraries[i], "order", strtol(line, NULL, 10));
      fire(libraries[i], "refund", strtol(line, NULL, 10));
    }
  }
  return 0;
}
