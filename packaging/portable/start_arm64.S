// The two things that start.c cannot say in C.
	.text
	.globl pmud_start, pmud_system_call
	.hidden pmud_system_call

// The kernel starts the program here. The loader gets the stack as it was.
pmud_start:
	mov x0, sp
	bl pmud_prepare_loader
	br x0

pmud_system_call:
	mov x8, x0
	mov x0, x1
	mov x1, x2
	mov x2, x3
	mov x3, x4
	mov x4, x5
	mov x5, x6
	svc #0
	ret

	.section .note.GNU-stack, "", %progbits
