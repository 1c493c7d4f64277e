// See checks.h.
	.text
	.globl work
	.type work, %function
work:
	nop
#if defined(__x86_64__)
1:	dec %rdi
	jnz 1b
#elif defined(__aarch64__)
1:	subs x0, x0, 1
	b.ne 1b
#else
1:	addi a0, a0, -1
	bnez a0, 1b
#endif
	ret
	.section .note.GNU-stack, "", %progbits
