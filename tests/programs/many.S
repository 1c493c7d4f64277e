// 5,000 functions, many_0 to many_4999, and a main that calls each once. Given an argument, it
// first waits for stdin.
        .altmacro
        .macro define n
        .globl many_\n
        .type many_\n, @function
many_\n:
        .cfi_startproc
        push %rbx
        .cfi_adjust_cfa_offset 8
        pop %rbx
        .cfi_adjust_cfa_offset -8
        ret
        .cfi_endproc
        .size many_\n, . - many_\n
        .endm
        .macro use n
        call many_\n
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
        .type main, @function
main:   .cfi_startproc
        cmp $1, %edi
        je 1f
        push %rax
        .cfi_adjust_cfa_offset 8
        call getchar@PLT
        pop %rax
        .cfi_adjust_cfa_offset -8
1:      for_each use
        xor %eax, %eax
        ret
        .cfi_endproc
        .size main, . - main

        .section .note.GNU-stack, "", @progbits
