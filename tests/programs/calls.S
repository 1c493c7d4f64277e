// Exits that a compiler seldom writes.
#define BEGIN(name) .globl name; .type name, @function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name

	.text
// 5 for 0 and 1, and target(n) for the rest.
BEGIN(branches_away)
	cmp $1, %rdi
	jg target
	mov $5, %eax
	rep ret
END(branches_away)

// Counts down to 0 by jumping to its own first byte, and returns 9.
BEGIN(loops_back)
	dec %rdi
	jg loops_back
	mov $9, %eax
	ret
END(loops_back)

// Returns a byte of its own that looks like a ret.
BEGIN(has_data_inside)
	movzbl 1f(%rip), %eax
	ret
1:	.byte 0xc3
END(has_data_inside)

	.section .note.GNU-stack, "", @progbits
