// For the programs that the tests trace.
#pragma once

#include <stdlib.h>

// A function that the compiler neither inlines, clones nor drops.
#ifdef __clang__
#define REAL __attribute__((noinline))
#else
#define REAL __attribute__((noipa))
#endif

// After a call, keeps it from becoming a jump.
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

// An instruction that a probe stays on, the pc in a ucontext_t, a breakpoint, and a function that
// makes a frame and calls its first argument with its second.
#ifdef __aarch64__
#define EMULATED_INSTRUCTION() __asm__ volatile("adr x9, ." ::: "x9")
#define PC_IN(context) ((context)->uc_mcontext.pc)
#define BREAKPOINT "\xa0\x00\x20\xd4"
// stp x29, x30, [sp, -16]!; mov x29, sp; mov x2, x0; mov x0, x1; blr x2; ldp x29, x30, [sp], 16;
// ret
#define GENERATED_CALLER                                             \
  "\xfd\x7b\xbf\xa9\xfd\x03\x00\x91\xe2\x03\x00\xaa\xe0\x03\x01\xaa" \
  "\x40\x00\x3f\xd6\xfd\x7b\xc1\xa8\xc0\x03\x5f\xd6"
#else
#define EMULATED_INSTRUCTION() __asm__ volatile("nop")
#define PC_IN(context) ((context)->uc_mcontext.gregs[REG_RIP])
#define BREAKPOINT "\xcc"
// push %rbp; mov %rsp, %rbp; mov %rdi, %rax; mov %rsi, %rdi; call *%rax; pop %rbp; ret
#define GENERATED_CALLER "\x55\x48\x89\xe5\x48\x89\xf8\x48\x89\xf7\xff\xd0\x5d\xc3"
#endif

static inline long number_argument(int argc, char** argv, int index, long otherwise) {
  return index < argc ? strtol(argv[index], NULL, 0) : otherwise;
}
