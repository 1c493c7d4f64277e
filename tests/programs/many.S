// 5,000 functions, many_0 to many_4999, and a main that calls each once. Given an argument, it
// first waits for stdin.
        .altmacro
        .macro define n
        .globl many_\n
        .type many_\n, STT_FUNC
many_\n:
        .cfi_startproc
#ifdef __aarch64__
        adr x9, .
#else
        push %rbx
        .cfi_adjust_cfa_offset 8
        pop %rbx
        .cfi_adjust_cfa_offset -8
#endif
        ret
        .cfi_endproc
        .size many_\n, . - many_\n
        .endm
        .macro use n
#ifdef __aarch64__
        bl many_\n
#else
        call many_\n
#endif
        .endm
        .macro for_each action
        .set i, 0
        .rept 5000
        \action %i
        .set i, i + 1
        .endr
        .endm

        .text
        for_each define

        .globl main
        .type main, STT_FUNC
main:   .cfi_startproc
#ifdef __aarch64__
        str x30, [sp, -16]!
        .cfi_def_cfa_offset 16
        .cfi_offset x30, -16
        cmp w0, 1
        b.eq 1f
        bl getchar
1:      for_each use
        mov w0, 0
        ldr x30, [sp], 16
#else
        cmp $1, %edi
        je 1f
        push %rax
        .cfi_adjust_cfa_offset 8
        call getchar@PLT
        pop %rax
        .cfi_adjust_cfa_offset -8
1:      for_each use
        xor %eax, %eax
#endif
        ret
        .cfi_endproc
        .size main, . - main

        .section .note.GNU-stack, "", "progbits"
