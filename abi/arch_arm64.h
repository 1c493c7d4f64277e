/* The arm64 form of arch.h. Include that, not this. arch_x86.h explains the common names. */
#ifndef PMUD_ABI_ARCH_ARM64_H
#define PMUD_ABI_ARCH_ARM64_H

#define PMUD_REGISTERS 33
#define PMUD_REG_FP 29
#define PMUD_REG_LINK 30
#define PMUD_REG_SP 31
#define PMUD_REG_PC 32
#define PMUD_REG_RESULT 0
#define PMUD_REG_FIRST_ARGUMENT 0
#define PMUD_REG_GOROUTINE 28
#define PMUD_HAS_LINK 1
#define PMUD_RETURN_ADDRESS_BYTES 0

#ifdef __bpf__

#define HAS_WEAK_ORDER 1
#define UC_STACK_TO_SP 416

/* The first fields of the kernel's struct, which are in the order of their DWARF numbers. */
struct pt_regs {
	__u64 regs[31];
	__u64 sp;
	__u64 pc;
	__u64 pstate;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct thread_struct {
	struct {
		unsigned long tp_value;
	} uw;
};
#pragma clang attribute pop

#define thread_pointer(task) kernel_field(task, thread.uw.tp_value)
#define regs_pc(r) ((r)->pc)
#define regs_sp(r) ((r)->sp)
#define regs_fp(r) ((r)->regs[PMUD_REG_FP])
#define regs_link(r) ((r)->regs[PMUD_REG_LINK])
#define regs_result(r) ((r)->regs[PMUD_REG_RESULT])
#define regs_argument_0(r) ((r)->regs[0])
#define regs_argument_1(r) ((r)->regs[1])
#define regs_argument_2(r) ((r)->regs[2])
#define regs_argument_3(r) ((r)->regs[3])
#define regs_argument_4(r) ((r)->regs[4])

/* What the kernel has saved of a thread's user state. */
struct saved_registers {
	struct pt_regs regs;
	__u64 orig_x0;
	__s32 syscall;
};

#define user_registers_of(saved) (&(saved)->regs)
/* It is -1 if an interrupt or a fault has brought the thread into the kernel. */
#define syscall_of(saved) ((saved)->syscall)

/* From the lowest bit, the flags are overflow, carry, zero and negative. */
static inline __u32 packed_flags(const struct pt_regs *regs)
{
	return regs->pstate >> 28 & 15;
}

static inline void save_registers(const struct pt_regs *regs, __u64 *out)
{
	__builtin_memcpy(out, __builtin_assume_aligned(regs, 8), PMUD_REGISTERS * sizeof(__u64));
}

#else

/*
 * Returns the bits of a return address that are not its pointer authentication signature. `hint 7`
 * is xpaclri, which strips a signature from x30. On a processor without that feature it is a nop.
 */
static inline __u64 pmud_address_mask(void)
{
	__u64 mask = ~0ULL >> 9;

	__asm__("mov x30, %0; hint 7; mov %0, x30" : "+r"(mask) : : "x30");
	return mask;
}

#endif

#endif
