/*
 * The agent's first byte, which every stub calls. It saves what the C code may change, so that the
 * target cannot tell that anything ran. A stub does this:
 *
 *	lea	-128(%rsp), %rsp	step over the red zone
 *	push	$distance		from the return address to a struct pmud_hook
 *	call	*handler(%rip)
 *	lea	136(%rsp), %rsp
 *
 * The C code uses general registers only, so the vector and x87 registers need no saving.
 */
	.section .text.entry, "ax"
	.globl pmud_entry
	.hidden pmud_entry
pmud_entry:
	/* These make a struct saved_thread. */
	push %r15
	push %r14
	push %r13
	push %r12
	push %r11
	push %r10
	push %r9
	push %r8
	push %rsp
	push %rbp
	push %rdi
	push %rsi
	push %rbx
	push %rcx
	push %rdx
	push %rax

	/* This saves the arithmetic flags, several times as fast as pushf and popf do. */
	lahf
	seto %al
	movzwl %ax, %ebx

	mov %rsp, %rdi
	mov %ebx, %esi
	call pmud_on_hook

	/* The addition overflows if al is 1. */
	mov %ebx, %eax
	add $127, %al
	sahf

	pop %rax
	pop %rdx
	pop %rcx
	pop %rbx
	pop %rsi
	pop %rdi
	lea 16(%rsp), %rsp
	pop %r8
	pop %r9
	pop %r10
	pop %r11
	lea 32(%rsp), %rsp
	ret

	.section .note.GNU-stack, "", @progbits
