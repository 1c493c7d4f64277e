// The two things that start.c cannot say in C.
	.text
	.globl pmud_start, pmud_system_call
	.hidden pmud_system_call

// The kernel starts the program here. The loader gets the stack as it was.
pmud_start:
	mov %rsp, %rdi
	call pmud_prepare_loader
	jmp *%rax

pmud_system_call:
	mov %rdi, %rax
	mov %rsi, %rdi
	mov %rdx, %rsi
	mov %rcx, %rdx
	mov %r8, %r10
	mov %r9, %r8
	mov 8(%rsp), %r9
	syscall
	ret

	.section .note.GNU-stack, "", %progbits
