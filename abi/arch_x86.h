/* The x86-64 form of arch.h. Include that, not this. */
#ifndef PMUD_ABI_ARCH_X86_H
#define PMUD_ABI_ARCH_X86_H

#define PMUD_REGISTERS 17
#define PMUD_REG_FP 6
#define PMUD_REG_SP 7
#define PMUD_REG_PC 16
#define PMUD_REG_RESULT 0
#define PMUD_REG_FIRST_ARGUMENT 5
#define PMUD_REG_GOROUTINE 14
#define PMUD_HAS_LINK 0
#define PMUD_REG_LINK PMUD_REGISTERS /* none */

/* By the time that a uretprobe fires, the `ret` has popped this many bytes. */
#define PMUD_RETURN_ADDRESS_BYTES 8

#ifdef __bpf__
#include <asm/ptrace.h>

/* Whether one CPU may see another's loads and stores out of order. */
#define HAS_WEAK_ORDER 0
/* In a signal frame, the bytes from uc_stack.ss_sp to the interrupted stack pointer. */
#define UC_STACK_TO_SP 144

struct thread_struct {
	unsigned long fsbase;
} __attribute__((preserve_access_index));

#define thread_pointer(task) kernel_field(task, thread.fsbase)
#define regs_pc(regs) ((regs)->rip)
#define regs_sp(regs) ((regs)->rsp)
#define regs_fp(regs) ((regs)->rbp)
#define regs_link(regs) 0
#define regs_result(regs) ((regs)->rax)
#define regs_argument_0(regs) ((regs)->rdi)
#define regs_argument_1(regs) ((regs)->rsi)
#define regs_argument_2(regs) ((regs)->rdx)
#define regs_argument_3(regs) ((regs)->rcx)
#define regs_argument_4(regs) ((regs)->r8)

/* What the kernel has saved of a thread's user state. */
struct saved_registers {
	struct pt_regs regs;
};

#define user_registers_of(saved) (&(saved)->regs)
/* It is -1 if an interrupt or a fault has brought the thread into the kernel. */
#define syscall_of(saved) ((__s32)(saved)->regs.orig_rax)

/*
 * Packs the flags that a conditional jump can test into five bits. From the lowest, they are carry,
 * parity, zero, sign and overflow.
 */
static inline __u32 packed_flags(const struct pt_regs *regs)
{
	__u64 flags = regs->eflags;

	return (flags & 1) | (flags >> 1 & 2) | (flags >> 4 & 12) | (flags >> 7 & 16);
}

/* Stores the registers in the order of their DWARF numbers. */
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

#else

/* Return addresses have no signature here, so all of their bits count. */
static inline __u64 pmud_address_mask(void)
{
	return ~0ULL;
}
#endif

#endif
