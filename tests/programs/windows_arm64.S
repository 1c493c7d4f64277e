// The functions of windows_x86.S. Any instruction has room for a jump here, so most are ordinary.
// displaced_arm64.S has those that are hard on arm64.
#define FUNCTION(name) .globl name; .type name, %function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name

	.text
	.p2align 2
FUNCTION(loops_early)
	mov x1, #0
1:	add x1, x1, #3
	subs x0, x0, #1
	b.ne 1b
	mov x0, x1
	ret
END(loops_early)

FUNCTION(has_close_cases)
	and x1, x0, #3
	mov x0, #40
	adrp x2, .Lcases
	add x2, x2, :lo12:.Lcases
	ldrb w1, [x2, w1, uxtw]
	adr x2, 1f
	add x2, x2, w1, sxtb #2
	br x2
1:	add x0, x0, #1
	ret
2:	sub x0, x0, #1
	ret
3:	add x0, x0, x0
4:	ret
END(has_close_cases)
	.section .rodata
.Lcases: .byte 0, (2b - 1b) / 4, (3b - 1b) / 4, (4b - 1b) / 4
	.text

FUNCTION(is_short)
	ret
END(is_short)

FUNCTION(comes_next)
	add x0, x0, #7
	ret
END(comes_next)

FUNCTION(calls_first)
	mov x9, x30
	.cfi_register x30, x9
	bl .Lcheck_return_address
.Lreturn_address:
	mov x30, x9
	.cfi_restore x30
	ret
END(calls_first)
	.cfi_startproc
.Lcheck_return_address:
	adr x1, .Lreturn_address
	sub x1, x1, x30
	add x0, x0, x1
	ret
	.cfi_endproc

FUNCTION(loads_by_pc)
	adrp x1, .Lcount
	ldr x0, [x1, :lo12:.Lcount]
	add x0, x0, #1
	str x0, [x1, :lo12:.Lcount]
	ret
END(loads_by_pc)
	.data
	.p2align 3
.Lcount: .quad 0
	.text

FUNCTION(begins_with_pad)
	hint 34 // bti c
	add x0, x0, x0
	ret
END(begins_with_pad)

FUNCTION(comes_before)
	add x0, x0, #10
	ret
END(comes_before)

// It is listed as a restartable sequence, so it has to stay where it is.
FUNCTION(only_returns)
1:	ret
END(only_returns)
	.pushsection __rseq_cs, "aw"
	.balign 32
	.quad 0, 1b, 4, 1b + 4
	.popsection

FUNCTION(comes_after)
	add x0, x0, #12
	ret
END(comes_after)

// At byte 256 each register that a call may change has n plus its own number, and the flags depend
// on n. It returns 0 only if they all are as they were.
#define SCRATCH_REGISTERS 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 30
FUNCTION(has_live_state)
	stp x19, x20, [sp, #-32]!
	.cfi_def_cfa_offset 32
	str x30, [sp, #16]
	.cfi_offset x30, -16
	lsl x1, x0, #28
	msr nzcv, x1
	dup v0.2d, x0
	dup v31.2d, x0
	.irp number, SCRATCH_REGISTERS
	add x\number, x0, #\number
	.endr
	.rept (256 - (. - has_live_state)) / 4
	nop
	.endr
	.irp number, SCRATCH_REGISTERS
	sub x\number, x\number, x0
	sub x\number, x\number, #\number
	orr x1, x1, x\number
	.endr
	mrs x2, nzcv
	eor w2, w2, w0, lsl #28
	orr x1, x1, x2
	.irp half, v0.d[0], v31.d[1]
	mov x2, \half
	eor x2, x2, x0
	orr x1, x1, x2
	.endr
	mov x0, x1
	ldr x30, [sp, #16]
	ldp x19, x20, [sp], #32
	.cfi_def_cfa_offset 0
	.cfi_restore x30
	ret
END(has_live_state)

FUNCTION(loads_first)
	ldr w0, [x0]
	add w0, w0, #2
	ret
END(loads_first)

FUNCTION(loads_second)
	mov x1, x0
	ldr w0, [x1]
	add w0, w0, #2
	ret
END(loads_second)

FUNCTION(dawdles)
	add x0, x0, #1
	ret
END(dawdles)

	.section .note.GNU-stack, "", %progbits
