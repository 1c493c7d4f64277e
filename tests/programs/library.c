// A library with a plain function and an IFUNC.
#include <sys/syscall.h>

#include "program.h"

REAL long in_library(long n) { return n * 5; }

REAL static long for_root(long n) { return n + 1; }
REAL static long for_others(long n) { return n + 2; }

// To see who ran the resolver. It calls nothing, since it runs before the library is relocated.
static long own_uid(void) {
#ifdef __aarch64__
  register long uid __asm__("x0") = 0;
  __asm__ volatile("mov x8, %1; svc 0" : "+r"(uid) : "i"(SYS_getuid) : "x8");
#else
  long uid = SYS_getuid;
  __asm__ volatile("syscall" : "+a"(uid) : : "rcx", "r11");
#endif
  return uid;
}

static long (*choose(void))(long) { return own_uid() == 0 ? for_root : for_others; }

long chosen(long n) __attribute__((ifunc("choose")));
