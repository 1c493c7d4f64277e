// Functions in which a jump of five bytes has no easy place. Each takes and returns a long.
#define FUNCTION(name) .globl name; .type name, @function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name
#define PUSH(register) push register; .cfi_adjust_cfa_offset 8
#define POP(register) pop register; .cfi_adjust_cfa_offset -8

	.text
	.p2align 4
// A loop begins at its third byte. It returns 3 times n, for n from 1.
FUNCTION(loops_early)
	xor %eax, %eax
1:	add $3, %eax
	dec %edi
	jnz 1b
	ret
END(loops_early)

// A jump table leads to returns that are three bytes apart, and to one that is fallen into.
	.p2align 4
FUNCTION(has_close_cases)
	and $3, %edi
	mov $40, %eax
	lea .Lcases(%rip), %rdx
	movslq (%rdx,%rdi,4), %rcx
	add %rdx, %rcx
	jmp *%rcx
1:	inc %eax
	ret
2:	dec %eax
	ret
3:	add %eax, %eax
4:	ret
END(has_close_cases)
	.section .rodata
	.p2align 2
.Lcases: .long 1b - .Lcases, 2b - .Lcases, 3b - .Lcases, 4b - .Lcases
	.text

// Three bytes, with another function right behind it.
	.p2align 4
FUNCTION(is_short)
	mov %edi, %eax
	ret
END(is_short)
FUNCTION(comes_next)
	lea 7(%rdi), %rax
	ret
END(comes_next)

// The callee's return address lies within five bytes of the exit, and it checks that address.
	.p2align 4
FUNCTION(calls_first)
	call .Lcheck_return_address
.Lreturn_address:
	ret
END(calls_first)
	.p2align 4
	.cfi_startproc
.Lcheck_return_address:
	lea .Lreturn_address(%rip), %rax
	sub (%rsp), %rax
	add %rdi, %rax
	ret
	.cfi_endproc

	.p2align 4
FUNCTION(loads_by_pc)
	addq $1, .Lcount(%rip)
	mov .Lcount(%rip), %rax
	ret
END(loads_by_pc)
	.data
.Lcount: .quad 0
	.text

	.p2align 4
FUNCTION(begins_with_pad)
	endbr64
	lea 1(%rdi,%rdi), %rax
	ret
END(begins_with_pad)

// One byte, with a function on each side. No jump fits.
	.p2align 4
FUNCTION(comes_before)
	lea 9(%rdi), %rax
	inc %rax
	ret
END(comes_before)
FUNCTION(only_returns)
	ret
END(only_returns)
FUNCTION(comes_after)
	lea 11(%rdi), %rax
	inc %rax
	ret
END(comes_after)

// At byte 64 it has n in the red zone, the flags, and registers of each kind. It returns 0 only if
// they all are as they were.
	.p2align 4
FUNCTION(has_live_state)
	.irp register, rax, rcx, rdx, rsi, r8, r9, r10, r11
	mov %rdi, %\register
	.endr
	mov %rdi, -8(%rsp)
	mov %rdi, -128(%rsp)
	movq %rdi, %xmm15
	fildq -8(%rsp)
	cmp $1, %dil
	.org has_live_state + 64, 0x90
	mov -8(%rsp), %rax
	pushf
	cmp $1, %dil
	pushf
	sub %rdi, %rax
	mov -112(%rsp), %rdi
	.irp register, rcx, rdx, rsi, r8, r9, r10, r11
	xor %rdi, %\register
	or %\register, %rax
	.endr
	pop %rcx
	pop %rdx
	xor %rcx, %rdx
	or %rdx, %rax
	movq %xmm15, %rcx
	xor %rdi, %rcx
	or %rcx, %rax
	fistpq -8(%rsp)
	xor -8(%rsp), %rdi
	or %rdi, %rax
	ret
END(has_live_state)

// It loads in its first instruction, and in its second.
	.p2align 4
FUNCTION(loads_first)
	mov (%rdi), %eax
	add $1, %eax
	add $1, %eax
	ret
END(loads_first)
	.p2align 4
FUNCTION(loads_second)
	PUSH(%rbx)
	mov (%rdi), %eax
	add $1, %eax
	add $1, %eax
	POP(%rbx)
	ret
END(loads_second)

// Most of its time is spent within five bytes of its entry and of its exit.
	.p2align 4
FUNCTION(dawdles)
	PUSH(%rbx)
	pause
	pause
	lea 1(%rdi), %rax
	POP(%rbx)
	pause
	ret
END(dawdles)

	.section .note.GNU-stack, "", @progbits
