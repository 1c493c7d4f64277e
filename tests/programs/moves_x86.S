// Functions whose first emulated instruction comes after other work. Each is called as
// f(a, b, pointer). The names of those whose probe can always move begin with "passes".
        .macro function name
        .globl \name
        .type \name, @function
\name:  .cfi_startproc
        .endm
        .macro end name
        .cfi_endproc
        .size \name, . - \name
        .endm

        .text
function add_up
        lea (%rdi,%rsi), %rax
        ret
end add_up

function passes_swap
        mov %rdi, %rax
        mov %rsi, %rdi
        mov %rax, %rsi
        jmp add_up
end passes_swap

function passes_additions
        add $16, %rdi
        lea -3(%rsi), %r8
        mov $7, %esi
        sub $8, %rdx
        jmp add_up
end passes_additions

function passes_own_frame
        sub $40, %rsp
        .cfi_adjust_cfa_offset 40
        mov %fs:0x28, %rax
        mov %rax, 24(%rsp)
        mov %rdi, (%rsp)
        push $5
        .cfi_adjust_cfa_offset 8
        call add_up
        add $48, %rsp
        .cfi_adjust_cfa_offset -48
        ret
end passes_own_frame

function passes_globals
        mov initialised(%rip), %rax
        add zeroed(%rip), %rax
        jnz add_up
        ret
end passes_globals

// The indirect jump is a tail call, and cannot lead to the jz.
function passes_with_indirect_jump
        test %rdi, %rdi
        jz 1f
        lea add_up(%rip), %rax
        jmp *%rax
1:      xor %eax, %eax
        ret
end passes_with_indirect_jump

function drops_second
        xor %esi, %esi
        jmp add_up
end drops_second

function keeps_low_half
        mov %edi, %eax
        mov $1, %edi
        jmp add_up
end keeps_low_half

// These two fault if the pointer is null.
function loads_through_pointer
        mov (%rdx), %rsi
        jmp add_up
end loads_through_pointer

function stores_through_pointer
        movq $1, (%rdx)
        jmp add_up
end stores_through_pointer

// This faults if b is 0.
function divides
        mov %rdi, %rax
        xor %edx, %edx
        div %rsi
        jmp add_up
end divides

// A function is entered with a stack pointer that is not a multiple of 16, so this always faults.
function misaligns
        movaps %xmm0, -16(%rsp)
        jmp add_up
end misaligns

// This overwrites its seventh argument.
function stores_to_callers_frame
        movq $0, 8(%rsp)
        jmp add_up
end stores_to_callers_frame

// Its unwind rules do not tell of the subtraction.
function hides_its_frame
        xor %edi, %edi
        sub $8, %rsp
        call add_up
        add $8, %rsp
        ret
end hides_its_frame

// In each of these four, the jz runs four times for each call.
        .macro countdown
        mov $3, %edi
0:      test %edi, %edi
        jz 1f
        dec %edi
        .endm
        .macro done
1:      xor %eax, %eax
        ret
        .endm

function loops_directly
        countdown
        jmp 0b
        done
end loops_directly

function loops_by_pointer
        countdown
        jmp *pointers + 8(%rip)
        .pushsection .data
        .balign 8
pointers: .quad 0, 0b
        .popsection
        done
end loops_by_pointer

function loops_by_offset
        countdown
        lea offsets(%rip), %rcx
        movslq (%rcx), %rax
        add %rcx, %rax
        jmp *%rax
        .pushsection .rodata
        .balign 4
offsets: .long 0b - offsets
        .popsection
        done
end loops_by_offset

function loops_by_arithmetic
        countdown
        lea 1f(%rip), %rax
        sub $1f - 0b, %rax
        jmp *%rax
        done
end loops_by_arithmetic

        .data
        .balign 8
initialised: .quad 1
        .bss
        .balign 8
        .zero 8192
zeroed: .quad 0

        .section .note.GNU-stack, "", @progbits
