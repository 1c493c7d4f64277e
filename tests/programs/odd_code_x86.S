// Symbols that are wrong, and exits that do not look like any.
        .macro name_only name
        .globl \name
        .type \name, @function
\name:
        .endm
        .macro function name
        name_only \name
        .cfi_startproc
        .endm
        .macro end name
        .cfi_endproc
        .size \name, . - \name
        .endm

        .text
function wide_constant
        movabs $0x5053505350535053, %rax
        shr $40, %rax
        ret
end wide_constant
// Its bytes would decode as pushes.
        .globl inside_instruction
        .type inside_instruction, @function
        .set inside_instruction, wide_constant + 3
        .size inside_instruction, 4

// Only the unwind table has this function, and a symbol is on one of its instructions.
        .globl framed
framed: .cfi_startproc
        push %rbx
        .cfi_adjust_cfa_offset 8
        nop
name_only inside_function
        lea 1(%rdi), %rax
        pop %rbx
        .cfi_adjust_cfa_offset -8
        ret
        .size inside_function, . - inside_function
// And one is inside an instruction of it.
.Lunreached:
        movabs $0x5053505350535053, %rax
        ret
        .cfi_endproc
        .globl inside_unnamed
        .type inside_unnamed, @function
        .set inside_unnamed, .Lunreached + 3

// As with load value injection hardening.
function returns_by_pop
        lea 100(%rdi), %rax
        pop %rcx
        lfence
        jmp *%rcx
end returns_by_pop

function jumps_by_push
        lea returns_by_pop(%rip), %rax
        push %rax
        ret
end jumps_by_push

function returns_on_condition
        mov %rdi, %rax
        test $1, %dil
        jnz return_thunk
        add $50, %rax
        jmp return_thunk
end returns_on_condition

// It has no size, and an odd number of zeros follow.
name_only return_thunk
        call 2f
1:      pause
        lfence
        jmp 1b
2:      lea 8(%rsp), %rsp
        ret
        .fill 3, 1, 0

function odd_retpoline
        mov %rdi, %rax
        call 2f
1:      pause
        lfence
        jmp 1b
2:      pop %rcx
        nop
        ret
end odd_retpoline

// The instruction after its nop is a case, and runs once for each turn.
function loops_through_table
        .byte 0x0f, 0x1f, 0x44, 0x00, 0x00
.Lagain:
        xor %eax, %eax
        dec %rdi
        setz %al
        lea .Lcases(%rip), %rdx
        movslq (%rdx,%rax,4), %rax
        add %rdx, %rax
        jmp *%rax
.Ldone: xor %eax, %eax
        ret
end loops_through_table

function calls_at_once
        sub $8, %rsp
        .cfi_adjust_cfa_offset 8
        call relocated
        add $8, %rsp
        .cfi_adjust_cfa_offset -8
        ret
end calls_at_once

// Each has a constant that reads as a ret.
function skips_constant
        call 1f
        .byte 0xc3, 0x90
        .cfi_adjust_cfa_offset 8
1:      pop %rax
        .cfi_adjust_cfa_offset -8
        movzbl (%rax), %eax
        ret
end skips_constant

function keeps_constant
        push %rbx
        .cfi_adjust_cfa_offset 8
        call reads_constant
        pop %rbx
        .cfi_adjust_cfa_offset -8
        ret
.Lconstant:
        .byte 0xc3, 0x90
end keeps_constant

function reads_constant
        movzbl .Lconstant(%rip), %eax
        ret
end reads_constant

// It runs on into a second entry, which lies within its own size.
function first_entry
        inc %rdi
name_only second_entry
        lea (%rdi,%rdi), %rax
        ret
        .size second_entry, . - second_entry
end first_entry

// Without unwind information, one wrong symbol seems to confirm the next.
name_only bare
        movabs $0x5053505350535053, %rax
        ret
        .globl wrong_first, wrong_second
        .type wrong_first, @function
        .type wrong_second, @function
        .set wrong_first, bare + 3
        .set wrong_second, bare + 5

// These two have no unwind information, and follow bytes that are no code.
        .byte 0x06, 0x07, 0x06
name_only called_after_data
        lea 2(%rdi), %rax
        ret
        .size called_after_data, . - called_after_data
        .byte 0x06, 0x07, 0x06
name_only lonely_after_data
        lea 3(%rdi), %rax
        ret
        .size lonely_after_data, . - lonely_after_data

// The loader writes the address into the instruction.
function relocated
        movabs $.Lseven, %rax
        add (%rax), %rdi
        mov %rdi, %rax
        ret
end relocated

        .section .patchable, "awx", @progbits
function writable
        ret
end writable

        .section .lonely, "ax", @progbits
        ret
// As Go's runtime.etext is.
name_only past_the_end
        .section .aligned, "ax", @progbits
        .balign 16
        ret

        .section .rodata
.Lcases:
        .long .Lagain - .Lcases, .Ldone - .Lcases
.Lseven:
        .quad 7

        .section .note.GNU-stack, "", @progbits
