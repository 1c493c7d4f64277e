// Calls leaf through two functions that it generates, and names them in its perf map.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "program.h"

REAL void leaf(void) { KEEP_FRAME(); }

int main(void) {
  static const char kCode[] = GENERATED_CALLER;
  char* code =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, kCode, sizeof kCode);
  memcpy(code + 64, kCode, sizeof kCode);
  __builtin___clear_cache(code, code + 128);

  char path[64];
  (void)snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  FILE* map = fopen(path, "w");
  if (!map) return 1;
  (void)fprintf(map, "%lx 80 stale\nnot a line\n%lx 20 JS:*outer app.js:1\n%lx 20 inner\n",
                (long)code, (long)code, (long)code + 64);
  (void)fclose(map);

  ((void (*)(void*, void*))code)(code + 64, leaf);
  (void)getchar();
  return unlink(path);
}
