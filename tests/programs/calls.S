// Exits that a compiler seldom writes.
#define BEGIN(name) .globl name; .type name, %function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name

	.text
// 5 for 0 and 1, and target(n) for the rest.
BEGIN(branches_away)
#ifdef __aarch64__
	cbz x0, 1f
	tbnz x0, 1, target
	lsr x9, x0, 3
	cbnz x9, target
	cmp x0, 1
	b.gt target
1:	mov x0, 5
	ret
#else
	cmp $1, %rdi
	jg target
	mov $5, %eax
	rep ret
#endif
END(branches_away)

// Counts down to 0 by jumping to its own first byte, and returns 9.
BEGIN(loops_back)
#ifdef __aarch64__
	subs x0, x0, 1
	b.gt loops_back
	mov x0, 9
	ret
#else
	dec %rdi
	jg loops_back
	mov $9, %eax
	ret
#endif
END(loops_back)

// Returns a byte of its own that looks like a ret.
BEGIN(has_data_inside)
#ifdef __aarch64__
	adr x0, 1f
	ldrb w0, [x0]
	add x0, x0, 3
	ret
1:	.word 0xd65f03c0
#else
	movzbl 1f(%rip), %eax
	ret
1:	.byte 0xc3
#endif
END(has_data_inside)

	.section .note.GNU-stack, "", %progbits
