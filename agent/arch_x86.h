/* The x86-64 form of arch.h. Include that, not this. */
#ifndef PMUD_AGENT_ARCH_X86_H
#define PMUD_AGENT_ARCH_X86_H

#include <stdbool.h>

#include "abi/agent.h"
#include "abi/arch.h"

static inline const struct pmud_agent *agent(void)
{
	const struct pmud_agent *address;

	__asm__("lea pmud_entry(%%rip), %0" : "=r"(address));
	return address;
}

/* The thread as it was at the hook. entry_x86.S lays this out. */
struct saved_thread {
	__u64 registers[PMUD_REG_PC]; /* by their DWARF numbers */
	const char *return_address;
	__s64 distance_to_hook;
	char red_zone[128];
};

static inline const struct pmud_hook *hook_of(const struct saved_thread *saved)
{
	return (const void *)(saved->return_address + saved->distance_to_hook);
}

static inline __u64 sp_at_hook(const struct saved_thread *saved)
{
	return (__u64)(saved + 1);
}

/* The hook must be at a function's entry or at one of its exits. */
static inline __u64 return_address_at_hook(const struct saved_thread *saved)
{
	return *(const __u64 *)sp_at_hook(saved);
}

/* `number` is DWARF's. The result is 0 if there is no such register. */
static inline __u64 register_value(const struct pmud_hook *hook, const struct saved_thread *saved,
				   __u8 number)
{
	if (number == PMUD_REG_SP)
		return sp_at_hook(saved);
	if (number == PMUD_REG_PC)
		return hook->pc;
	return number < PMUD_REG_PC ? saved->registers[number] : 0;
}

#define READ_XMM(n)                                                                                \
	case n:                                                                                    \
		__asm__ volatile("movups %%xmm" #n ", %0" : "=m"(halves));                         \
		break

/* The agent never changes a vector register, so they are all still as they were at the hook. */
static inline __u64 vector_register_value(__u32 number, bool wants_high_half)
{
	__u64 halves[2] = {0, 0};

	switch (number) {
		READ_XMM(0);
		READ_XMM(1);
		READ_XMM(2);
		READ_XMM(3);
		READ_XMM(4);
		READ_XMM(5);
		READ_XMM(6);
		READ_XMM(7);
		READ_XMM(8);
		READ_XMM(9);
		READ_XMM(10);
		READ_XMM(11);
		READ_XMM(12);
		READ_XMM(13);
		READ_XMM(14);
		READ_XMM(15);
	}
	return halves[wants_high_half];
}

/* `flags` has the overflow flag in its low byte, and above that what lahf gives. */
static inline bool jump_is_taken(const struct pmud_hook *hook, const struct saved_thread *saved,
				 __u32 flags)
{
	__u32 carry = flags >> 8 & 1;
	__u32 parity = flags >> 10 & 1;
	__u32 zero_and_sign = flags >> 14 & 3;
	__u32 overflow = flags & 1;
	__u32 packed = carry | parity << 1 | zero_and_sign << 2 | overflow << 4;

	(void)saved;
	return hook->taken_when >> packed & 1;
}

/* Returns the thread's index plus 1, PMUD_AGENT_UNTRACED, or anything else if it is unknown. */
static inline __u64 own_thread_number(void)
{
	__u64 base;

	__asm__ volatile("rdgsbase %0" : "=r"(base));
	return base;
}

/*
 * Returns the word at `address`, or `otherwise` if it cannot be read. The daemon sees the fault
 * before the program does, knows this instruction by its needless prefix, and skips it.
 */
static inline __u64 guarded_load(__u64 address, __u64 otherwise)
{
	__asm__ volatile(".byte 0x3e; mov (%1), %0" : "+a"(otherwise) : "D"(address));
	return otherwise;
}

static inline __u64 own_thread_pointer(void)
{
	__u64 pointer;

	__asm__ volatile("rdfsbase %0" : "=r"(pointer));
	return pointer;
}

static inline __u64 read_tsc(void)
{
	return __builtin_ia32_rdtsc();
}

/* The processor may read the TSC before the loads that come earlier are done. This waits for them.
 */
static inline __u64 read_tsc_in_order(void)
{
	__asm__ volatile("lfence" ::: "memory");
	return read_tsc();
}

/* Linux keeps the CPU's number in the low 12 bits of a register that both instructions read. */
static inline __u16 read_cpu(void)
{
	__u64 number;

	if (agent()->settings.has_rdpid)
		__asm__ volatile("rdpid %0" : "=r"(number));
	else
		__asm__ volatile("rdtscp" : "=c"(number) : : "rax", "rdx");
	return number % 4096;
}

static inline void pause_while_spinning(void)
{
	__builtin_ia32_pause();
}

#endif
