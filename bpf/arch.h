/*
 * Registers and signal frames: all that the programs and the daemon's unwinder know of the
 * processor. What the symbolizer knows of its instructions is in daemon/symbolizer/instruction.h.
 */
#ifndef PMUD_BPF_ARCH_H
#define PMUD_BPF_ARCH_H

#if !defined(__x86_64__) && !defined(__TARGET_ARCH_x86)
#error "pmud runs on x86-64 only"
#endif

/* Registers are numbered as in DWARF. */
#define PMUD_REGISTERS 17
#define PMUD_REG_FP 6
#define PMUD_REG_SP 7
#define PMUD_REG_PC 16
#define PMUD_REG_RESULT 0
#define PMUD_REG_GOROUTINE 14

/* A return has taken this much off the stack when a uretprobe sees it. */
#define PMUD_RETURN_ADDRESS_BYTES 8

#define PMUD_PAGE_SHIFT 12
#define PMUD_PAGE_BYTES (1ULL << PMUD_PAGE_SHIFT)

#ifdef __bpf__
#include <asm/ptrace.h>

/* In a signal frame, the bytes from uc_stack.ss_sp to the interrupted stack pointer. */
#define UC_STACK_TO_SP 144

struct thread_struct {
	unsigned long fsbase;
} __attribute__((preserve_access_index));

#define thread_pointer(task) ((task)->thread.fsbase)
#define regs_pc(regs) ((regs)->rip)
#define regs_sp(regs) ((regs)->rsp)
#define regs_fp(regs) ((regs)->rbp)
#define regs_result(regs) ((regs)->rax)

/* Carry, parity, zero, sign and overflow, as the five bits that a jump's condition looks at. */
static inline __u32 packed_flags(const struct pt_regs *regs)
{
	__u64 flags = regs->eflags;

	return (flags & 1) | (flags >> 1 & 2) | (flags >> 4 & 12) | (flags >> 7 & 16);
}

static inline void save_registers(const struct pt_regs *regs, __u64 *out)
{
	out[0] = regs->rax;
	out[1] = regs->rdx;
	out[2] = regs->rcx;
	out[3] = regs->rbx;
	out[4] = regs->rsi;
	out[5] = regs->rdi;
	out[6] = regs->rbp;
	out[7] = regs->rsp;
	out[8] = regs->r8;
	out[9] = regs->r9;
	out[10] = regs->r10;
	out[11] = regs->r11;
	out[12] = regs->r12;
	out[13] = regs->r13;
	out[14] = regs->r14;
	out[15] = regs->r15;
	out[16] = regs->rip;
}
#endif

#endif
