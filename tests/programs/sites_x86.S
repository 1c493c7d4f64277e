// Functions whose first instructions are hard to probe, or tempting to skip.
        .macro function name
        .globl \name
        .type \name, @function
\name:  .cfi_startproc
        .endm
        .macro end name
        .cfi_endproc
        .size \name, . - \name
        .endm
        .macro push_and_pop
        push %rbx
        .cfi_adjust_cfa_offset 8
        pop %rbx
        .cfi_adjust_cfa_offset -8
        .endm

        .text
// The kernel would take the vpor for a jump.
function begins_with_vpor
        vpor %xmm1, %xmm0, %xmm0
        vmovq %xmm0, %rax
        ret
end begins_with_vpor

function begins_with_long_nop
        .byte 0x0f, 0x1f, 0x44, 0x00, 0x00
        lea 1(%rdi), %rax
        ret
end begins_with_long_nop

// Its cold fragment comes back just past the nop.
function rejoins_after_nop
        test %rdi, %rdi
        js .Lcold
        .byte 0x0f, 0x1f, 0x44, 0x00, 0x00
.Lrejoin:
        lea 1(%rdi), %rax
        ret
end rejoins_after_nop
        .section .text.unlikely
function rejoins_after_nop.cold
.Lcold: neg %rdi
        jmp .Lrejoin
end rejoins_after_nop.cold
        .text

function begins_with_lock
        lock incl (%rdi)
        ret
end begins_with_lock

function begins_with_pad
        endbr64
        push_and_pop
        mov %rdi, %rax
        ret
end begins_with_pad

// Its push runs once for each turn of the loop.
function loops_past_entry
        endbr64
1:      push_and_pop
        dec %rdi
        jnz 1b
        ret
end loops_past_entry

function loops_to_entry
        dec %rdi
        jnz loops_to_entry
        ret
end loops_to_entry

// Its push also runs for each call of its neighbours, as memmove's second instruction does.
function entered_from_nearby
        mov %rdi, %rax
.Lnear: push_and_pop
        ret
end entered_from_nearby

function jumps_nearby
        xor %eax, %eax
        jmp .Lnear
end jumps_nearby

function entered_from_afar
        mov %rdi, %rax
.Lfar:  push_and_pop
        ret
end entered_from_afar

function changes_an_argument
        inc %rdi
        push_and_pop
        ret
end changes_an_argument

        .fill 512, 1, 0xcc
function jumps_afar
        xor %eax, %eax
        jmp .Lfar
end jumps_afar

        .section .note.GNU-stack, "", @progbits
