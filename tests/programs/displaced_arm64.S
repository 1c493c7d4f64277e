// Functions that have an instruction which depends on its address, or must not be disturbed. Each
// takes and returns a long. With GUARDED, the processor checks where indirect branches lead.
#ifdef GUARDED
#define PAD bti c
	.pushsection .note.gnu.property, "a"
	.p2align 3
	.long 4, 16, 5
	.asciz "GNU"
	.long 0xc0000000, 4, 1, 0
	.popsection
#else
#define PAD nop
#endif
#define BARE_FUNCTION(name) .globl name; .protected name; .type name, %function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name
#ifdef GUARDED
#define FUNCTION(name) BARE_FUNCTION(name); PAD
#else
#define FUNCTION(name) BARE_FUNCTION(name)
#endif

	.arch armv8.5-a
	.data
	.p2align 3
.Lcount: .quad 0
	.section .rodata
	.p2align 4
.Lliteral: .quad 0x11223344f5667788, 0x0102030405060708
	.text
	.p2align 2

FUNCTION(uses_adr)
	adr x9, .Lliteral + 3
	ldrb w9, [x9]
	add x0, x0, x9
	ret
END(uses_adr)

FUNCTION(uses_adrp)
	adrp x17, .Lcount
	ldr x9, [x17, :lo12:.Lcount]
	add x0, x0, x9
	str x0, [x17, :lo12:.Lcount]
	ret
END(uses_adrp)

#define LOADS_INTEGER(name, ...) FUNCTION(name); __VA_ARGS__, .Lliteral; add x0, x0, x16; ret; END(name)
LOADS_INTEGER(uses_literal_x, ldr x16)
LOADS_INTEGER(uses_literal_w, ldr w16)
LOADS_INTEGER(uses_literal_signed, ldrsw x16)

#define LOADS_VECTOR(name, vector) \
	FUNCTION(name); ldr vector, .Lliteral; addp d0, v17.2d; fmov x9, d0; add x0, x0, x9; ret; END(name)
LOADS_VECTOR(uses_literal_s, s17)
LOADS_VECTOR(uses_literal_d, d17)
LOADS_VECTOR(uses_literal_q, q17)

FUNCTION(uses_prefetch)
	prfm plil1strm, .Lliteral
	add x0, x0, #1
	ret
END(uses_prefetch)

	.cfi_startproc
.Ltriple:
	PAD
	add x0, x0, x0, lsl #1
	ret
	.cfi_endproc

FUNCTION(uses_b)
	b .Ltriple
END(uses_b)

FUNCTION(uses_cbz)
	cbz x0, .Ltriple
	add x0, x0, #5
	ret
END(uses_cbz)

FUNCTION(uses_tbnz)
	tbnz x0, #1, .Ltriple
	add x0, x0, #5
	ret
END(uses_tbnz)

FUNCTION(uses_b_cond)
	cmp x0, #100
	b.gt .Ltriple
	add x0, x0, #5
	ret
END(uses_b_cond)

// The register that it jumps through is the one that a hook borrows, and x17 is live too.
FUNCTION(uses_br)
	adr x16, 1f
	mov x17, #9
	br x16
1:	bti j
	add x0, x0, x17
	ret
END(uses_br)

FUNCTION(uses_exclusives)
	adr x9, .Lcount
1:	ldxr x10, [x9]
	add x10, x10, #1
	stxr w11, x10, [x9]
	cbnz w11, 1b
	mov x0, x10
	ret
END(uses_exclusives)

BARE_FUNCTION(uses_signature)
	paciasp
	.cfi_negate_ra_state
	stp x29, x30, [sp, #-16]!
	.cfi_def_cfa_offset 16
	.cfi_offset x30, -8
	bl .Ltriple
	ldp x29, x30, [sp], #16
	.cfi_def_cfa_offset 0
	.cfi_restore x30
	autiasp
	.cfi_negate_ra_state
	ret
END(uses_signature)

BARE_FUNCTION(returns_by_retaa)
	paciasp
	.cfi_negate_ra_state
	add x0, x0, #1
	retaa
END(returns_by_retaa)

// Its bytes 12 and 16 are calls, whose callee adds how far into this function it will return.
BARE_FUNCTION(makes_calls)
	PAD
	mov x9, x30
	.cfi_register x30, x9
	adr x10, .Ladd_return_offset
	bl .Ladd_return_offset
	blr x10
	mov x30, x9
	.cfi_restore x30
	ret
END(makes_calls)
	.cfi_startproc
.Ladd_return_offset:
	PAD
	adr x11, makes_calls
	sub x11, x30, x11
	add x0, x0, x11
	ret
	.cfi_endproc

// These go back to their entry a few times, which is no new call.
FUNCTION(loops_by_cbnz)
	lsr x0, x0, #3
	cbnz x0, loops_by_cbnz
	ret
END(loops_by_cbnz)

FUNCTION(loops_by_tbz)
	add x0, x0, #1
	tbz x0, #2, loops_by_tbz
	ret
END(loops_by_tbz)

FUNCTION(loops_by_b_cond)
	subs x0, x0, #100
	b.gt loops_by_b_cond
	ret
END(loops_by_b_cond)

BARE_FUNCTION(loops_past_pad)
	bti c
1:	subs x0, x0, #100
	b.gt 1b
	ret
END(loops_past_pad)

	.section .note.GNU-stack, "", %progbits
