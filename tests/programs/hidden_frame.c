// main calls leaf through a function that has no unwind table, and moves the stack pointer by an
// amount that only its caller knows.
#include "program.h"

REAL void leaf(void) { KEEP_FRAME(); }

void hides_frame(long bytes);

#ifdef __aarch64__
#define BODY                                                                          \
  "stp x19, x30, [sp, -16]!\n mov x19, sp\n sub sp, sp, x0\n bl leaf\n mov sp, x19\n" \
  "ldp x19, x30, [sp], 16\n ret\n"
#else
#define BODY \
  "push %rbx\n mov %rsp, %rbx\n sub %rdi, %rsp\n call leaf\n mov %rbx, %rsp\n pop %rbx\n ret\n"
#endif

__asm__(".text\n.p2align 4\n.type hides_frame, %function\nhides_frame:\n" BODY
        ".size hides_frame, . - hides_frame\n");

int main(void) {
  hides_frame(64);
  return 0;
}
