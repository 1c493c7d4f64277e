// A library of the kind that libstapsdt writes at run time. Each marker is a few nops and a return,
// under a symbol with neither type nor size. There is no unwind table, and the first is the entry.
#ifdef __aarch64__
#define ARGUMENT "-8@x0"
#define NOPS 1
#else
#define ARGUMENT "-8@%rdi"
#define NOPS 4
#endif

.macro marker name
  .text
  .globl \name
\name:
1:
  .rept NOPS
  nop
  .endr
  ret

  .section .note.stapsdt, "", %note
  .balign 4
  .4byte 3f - 2f, 5f - 4f, 3
2:
  .asciz "stapsdt"
3:
  .balign 4
4:
  .8byte 1b, base, 0
  .asciz PROVIDER
  .asciz "\name"
  .asciz ARGUMENT
5:
  .balign 4
.endm

  marker order
  marker refund

  .section .stapsdt.base, "a", %progbits
base:
  .byte 0

  .section .note.GNU-stack, "", %progbits
