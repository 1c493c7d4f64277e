// For tests that must run in a bare guest, where there is no GoogleTest.
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libpmu.h"

#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define CHECK_WITHIN(value, least, most) \
  check_within(value, least, most, #value, __FILE__, __LINE__)
#define CHECK_EQUAL(value, expected) CHECK_WITHIN(value, expected, expected)
#define CHECK_ERROR_HAS(text) CHECK(strstr(pmu_last_error(), text))

static inline void check(bool holds, const char* text, const char* file, int line) {
  if (holds) return;
  printf("FAILED at %s:%d: %s\nThe last error: %s\n", file, line, text, pmu_last_error());
  exit(1);
}

static inline void check_within(uint64_t value, uint64_t least, uint64_t most, const char* text,
                                const char* file, int line) {
  if (value < least || value > most)
    printf("%" PRIu64 " is not from %" PRIu64 " to %" PRIu64 "\n", value, least, most);
  check(value >= least && value <= most, text, file, line);
}

// Runs exactly 2n + 2 instructions, for n from 1.
void work(uint64_t n);

// What a count of `instructions` may be over, beyond a constant. An emulator is exact, which the
// guests say by $EXACT. A real processor also counts an instruction for each interrupt.
static inline uint64_t slack(uint64_t instructions) {
  return getenv("EXACT") ? 0 : 20 + instructions / 1000;
}

struct job {
  const char* name;
  void (*run)(void);
};

static inline int run_jobs(const struct job* jobs, int argc, char** argv) {
  for (int i = 1; i < argc; i++) {
    const struct job* job = jobs;
    while (job->name && strcmp(job->name, argv[i]) != 0) job++;
    CHECK(job->name);
    job->run();
    printf("ok %s\n", job->name);
    (void)fflush(stdout);
  }
  return argc > 1 ? 0 : 2;
}
