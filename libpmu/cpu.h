// Asks an x86 processor, by cpuid, how many general counters it has and which MSRs control them.
#pragma once

#include <stdint.h>

struct x86_counters {
  uint32_t count;  // 0 without a PMU
  uint32_t width;  // in bits
  // The addresses of the first selector and counter, and how far apart those of two ids are.
  uint32_t selector;
  uint32_t counter;
  uint32_t stride;
  // The address of the register that has an enable bit for each counter, or 0 if there is none.
  uint32_t global_control;
};

struct x86_counters libpmu_x86_counters(void);
