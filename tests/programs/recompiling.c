// A JIT that puts every function at one address. For each line of stdin it appends that name to its
// perf map, and calls leaf through the function. A name that begins with ! starts the map afresh.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "program.h"

REAL void leaf(void) { KEEP_FRAME(); }

static long now_ns(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000000L + now.tv_nsec;
}

// So that the map's time is after the last call.
static void wait_for_file_clock(void) {
  const long start_ns = now_ns(CLOCK_REALTIME);
  while (now_ns(CLOCK_REALTIME_COARSE) <= start_ns + 1000000) usleep(1000);
}

int main(void) {
  static const char kCode[] = GENERATED_CALLER;
  char* code =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, kCode, sizeof kCode);
  __builtin___clear_cache(code, code + sizeof kCode);
  char path[64];
  (void)snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  unlink(path);

  (void)setvbuf(stdout, NULL, _IOLBF, 0);
  puts("ready");
  for (char name[256]; fgets(name, sizeof name, stdin); puts("done")) {
    const int is_afresh = name[0] == '!';
    wait_for_file_clock();
    FILE* map = fopen(path, is_afresh ? "w" : "a");
    if (!map) return 1;
    (void)fprintf(map, "%lx 20 %s", (long)code, name + is_afresh);
    (void)fclose(map);
    ((void (*)(void*, void*))code)(leaf, NULL);
  }
  return unlink(path);
}
