// Functions whose first instructions are hard to probe, or tempting to skip. The kernel emulates adr.
#define BEGIN(name) .globl name; .type name, %function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name

	.arch armv8.3-a
	.text

BEGIN(begins_with_literal)
	ldr x9, 1f
	add x0, x0, x9
	ret
1:	.quad 7
END(begins_with_literal)

BEGIN(begins_with_lock)
1:	ldxr w9, [x0]
	add w9, w9, 1
	stxr w10, w9, [x0]
	cbnz w10, 1b
	ret
END(begins_with_lock)

BEGIN(begins_with_pad)
	hint 34 // bti c
	adr x9, .
	ret
END(begins_with_pad)

BEGIN(returns_by_retaa)
	paciasp
	.cfi_negate_ra_state
	add x0, x0, 1
	retaa
END(returns_by_retaa)

BEGIN(loops_past_entry)
	hint 34
1:	adr x9, .
	subs x0, x0, 1
	b.ne 1b
	ret
END(loops_past_entry)

BEGIN(loops_to_entry)
	subs x0, x0, 1
	b.ne loops_to_entry
	ret
END(loops_to_entry)

// Its adr also runs for each call of its neighbour.
BEGIN(entered_from_nearby)
	mov x9, x0
.Lnear:	adr x10, .
	mov x0, x9
	ret
END(entered_from_nearby)

BEGIN(jumps_nearby)
	mov x9, 0
	cbz x9, .Lnear
END(jumps_nearby)

BEGIN(entered_from_afar)
	mov x9, x0
.Lfar:	adr x10, .
	mov x0, x9
	ret
END(entered_from_afar)

BEGIN(changes_an_argument)
	add x0, x0, 1
	adr x9, .
	ret
END(changes_an_argument)

	.fill 512, 1, 0
BEGIN(jumps_afar)
	mov x9, 0
	b .Lfar
END(jumps_afar)

	.section .note.GNU-stack, "", %progbits
