// What pmu_utils.h needs of a mode. Each function returns 0 or a negative errno. The core is online
// and the id is below MAX_IDS.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_IDS = 32, MAX_CORES = 8192 };

struct backend {
  int (*init)(void);
  int (*deinit)(void);
  // Returns a descriptor, which is the caller's.
  int (*open_core)(int core);
  int (*program)(int core, uint64_t code, size_t id);
  int (*set_running)(int core, bool is_running);
  int (*set)(int core, size_t id, uint64_t count);
  int (*read)(int core, size_t id, uint64_t* count);
  // In user mode if it can. `last_core` is where the id was last programmed.
  int (*read_here)(int last_core, size_t id, uint64_t* count);
};

extern const struct backend libpmu_perf_backend;
// In msr_backend.c or module_backend.c.
extern const struct backend libpmu_raw_backend;

int libpmu_not_programmed(size_t id);
