// The instructions that read a counter in user mode. Each faults unless the kernel has allowed it.
#pragma once

#include <stdint.h>

#define BARRIER() __asm__ volatile("" ::: "memory")

#if defined(__x86_64__)

static inline uint64_t read_register(uint32_t number) {
  uint32_t low = 0;
  uint32_t high = 0;
  __asm__ volatile("rdpmc" : "=a"(low), "=d"(high) : "c"(number));
  return (uint64_t)high << 32 | low;
}

static inline void fence(void) { __asm__ volatile("lfence" ::: "memory"); }

#else

// Here the register's number is a part of the instruction. So these macros write a `switch` with
// one case for each register.
#define EIGHT(each, a, b, c, d, e, f, g, h) \
  each(a) each(b) each(c) each(d) each(e) each(f) each(g) each(h)
#define UP_TO_30(each)                        \
  EIGHT(each, 0, 1, 2, 3, 4, 5, 6, 7)         \
  EIGHT(each, 8, 9, 10, 11, 12, 13, 14, 15)   \
  EIGHT(each, 16, 17, 18, 19, 20, 21, 22, 23) \
  each(24) each(25) each(26) each(27) each(28) each(29) each(30)
// NOLINTBEGIN(bugprone-macro-parentheses): asm takes a bare string
#define READ_IF(number, instruction)             \
  case number:                                   \
    __asm__ volatile(instruction : "=r"(value)); \
    break;
// NOLINTEND(bugprone-macro-parentheses)

#if defined(__aarch64__)
#define GENERAL(number) READ_IF(number, "mrs %0, pmevcntr" #number "_el0")
// Cycles, and then instructions.
#define OTHERS READ_IF(31, "mrs %0, pmccntr_el0") READ_IF(32, "mrs %0, s3_3_c9_c4_0")
#define FENCE "isb"
#elif defined(__riscv) && __riscv_xlen == 64
#define GENERAL(number) READ_IF(number, "csrr %0, 0xc00 + " #number)
#define OTHERS GENERAL(31)
#define FENCE "fence"
#else
#error "libpmu is for x86-64, arm64 and riscv64"
#endif

static inline uint64_t read_register(uint32_t number) {
  uint64_t value = 0;
  switch (number) { UP_TO_30(GENERAL) OTHERS }
  return value;
}

static inline void fence(void) { __asm__ volatile(FENCE ::: "memory"); }

#endif
