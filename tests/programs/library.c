// A library with a plain function and an IFUNC.
#include "program.h"

REAL long in_library(long n) { return n * 5; }

REAL static long for_root(long n) { return n + 1; }
REAL static long for_others(long n) { return n + 2; }

// To see who ran the resolver. It calls nothing, since it runs before the library is relocated.
static long own_uid(void) {
  long uid = 102;  // SYS_getuid
  __asm__ volatile("syscall" : "+a"(uid) : : "rcx", "r11");
  return uid;
}

static long (*choose(void))(long) { return own_uid() == 0 ? for_root : for_others; }

long chosen(long n) __attribute__((ifunc("choose")));
