// pmu_utils.h has two modes, perf and raw, and each is a backend with these functions. utils.c
// checks the arguments first, so the core is online and the id is below MAX_IDS. Each function
// returns 0 or a negative errno.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_IDS = 32, MAX_CORES = 8192 };

struct backend {
  int (*init)(void);
  int (*deinit)(void);
  // Returns a descriptor, which the caller closes.
  int (*open_core)(int core);
  // Makes counter `id` count the event with this code.
  int (*program)(int core, uint64_t code, size_t id);
  int (*set_running)(int core, bool is_running);
  int (*set)(int core, size_t id, uint64_t count);
  int (*read)(int core, size_t id, uint64_t* count);
  // Reads on the thread's current core, in user mode if it can. `last_core` is where the id was
  // last programmed.
  int (*read_here)(int last_core, size_t id, uint64_t* count);
};

extern const struct backend libpmu_perf_backend;
// This is msr_backend.c on x86, and module_backend.c elsewhere.
extern const struct backend libpmu_raw_backend;

// Fails with the error for reading a counter that has no event.
int libpmu_not_programmed(size_t id);
