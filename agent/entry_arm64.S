/*
 * The agent's first byte, which every stub calls. It saves what the C code may change, so that the
 * target cannot tell that anything ran. A stub does this:
 *
 *	stp	x16, x30, [sp, #-16]!
 *	adrp	x16, hook		a struct pmud_hook
 *	add	x16, x16, :lo12:hook
 *	adrp	x30, handler
 *	ldr	x30, [x30]
 *	blr	x30
 *	ldp	x16, x30, [sp], #16
 *
 * There is no red zone. The C code uses general registers only, so the vector registers need no
 * saving.
 */
	.section .text.entry, "ax"
	.globl pmud_entry
	.hidden pmud_entry
pmud_entry:
	/* These make a struct saved_thread. */
	stp x0, x1, [sp, #-256]!
	stp x2, x3, [sp, #16]
	stp x4, x5, [sp, #32]
	stp x6, x7, [sp, #48]
	stp x8, x9, [sp, #64]
	stp x10, x11, [sp, #80]
	stp x12, x13, [sp, #96]
	stp x14, x15, [sp, #112]
	ldp x0, x1, [sp, #256]
	stp x0, x17, [sp, #128]
	stp x18, x19, [sp, #144]
	stp x20, x21, [sp, #160]
	stp x22, x23, [sp, #176]
	stp x24, x25, [sp, #192]
	stp x26, x27, [sp, #208]
	stp x28, x29, [sp, #224]
	stp x1, x16, [sp, #240]

	mov x19, x30
	mrs x20, nzcv
	mov x0, sp
	lsr x1, x20, #28
	bl pmud_on_hook
	msr nzcv, x20
	mov x30, x19

	ldp x19, x20, [sp, #152]
	ldp x17, x18, [sp, #136]
	ldp x14, x15, [sp, #112]
	ldp x12, x13, [sp, #96]
	ldp x10, x11, [sp, #80]
	ldp x8, x9, [sp, #64]
	ldp x6, x7, [sp, #48]
	ldp x4, x5, [sp, #32]
	ldp x2, x3, [sp, #16]
	ldp x0, x1, [sp], #256
	ret

	.section .note.GNU-stack, "", %progbits
