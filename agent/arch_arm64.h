/* The arm64 form of arch.h. Include that, not this. arch_x86.h explains the common names. */
#ifndef PMUD_AGENT_ARCH_ARM64_H
#define PMUD_AGENT_ARCH_ARM64_H

#include <stdbool.h>

#include "abi/agent.h"
#include "abi/arch.h"

static inline const struct pmud_agent *agent(void)
{
	const struct pmud_agent *address;

	__asm__("adr %0, pmud_entry" : "=r"(address));
	return address;
}

/* entry_arm64.S lays this out. */
struct saved_thread {
	__u64 registers[PMUD_REG_SP];
	const struct pmud_hook *hook;
	__u64 pushed_by_stub[2];
};

static inline const struct pmud_hook *hook_of(const struct saved_thread *saved)
{
	return saved->hook;
}

static inline __u64 sp_at_hook(const struct saved_thread *saved)
{
	return (__u64)(saved + 1);
}

/* It may have a signature. `hint 7` strips that, as in pmud_address_mask. */
static inline __u64 return_address_at_hook(const struct saved_thread *saved)
{
	register __u64 link __asm__("x30") = saved->registers[PMUD_REG_LINK];

	__asm__("hint 7" : "+r"(link));
	return link;
}

static inline __u64 register_value(const struct pmud_hook *hook, const struct saved_thread *saved,
				   __u8 number)
{
	if (number == PMUD_REG_SP)
		return sp_at_hook(saved);
	if (number == PMUD_REG_PC)
		return hook->pc;
	return number < PMUD_REG_SP ? saved->registers[number] : 0;
}

#define READ_VECTOR(n)                                                                             \
	case n:                                                                                    \
		__asm__ volatile("str q" #n ", %0" : "=Q"(halves));                                \
		break
#define READ_VECTORS(a, b, c, d)                                                                   \
	READ_VECTOR(a);                                                                            \
	READ_VECTOR(b);                                                                            \
	READ_VECTOR(c);                                                                            \
	READ_VECTOR(d)

static inline __u64 vector_register_value(__u32 number, bool wants_high_half)
{
	__u64 halves[2] = {0, 0};

	switch (number) {
		READ_VECTORS(0, 1, 2, 3);
		READ_VECTORS(4, 5, 6, 7);
		READ_VECTORS(8, 9, 10, 11);
		READ_VECTORS(12, 13, 14, 15);
		READ_VECTORS(16, 17, 18, 19);
		READ_VECTORS(20, 21, 22, 23);
		READ_VECTORS(24, 25, 26, 27);
		READ_VECTORS(28, 29, 30, 31);
	}
	return halves[wants_high_half];
}

/* From the lowest bit, `flags` has overflow, carry, zero and negative. */
static inline bool jump_is_taken(const struct pmud_hook *hook, const struct saved_thread *saved,
				 __u32 flags)
{
	bool has_tested_bits = register_value(hook, saved, hook->tested) & hook->tested_bits;

	return hook->taken_when >> (flags | has_tested_bits << 4) & 1;
}

static inline const volatile struct pmud_thread_numbers *thread_numbers(void)
{
	return &((const struct pmud_control *)(agent() + 1))->thread_numbers;
}

/* Returns the number in the entry at that step of the search. It is no number if the key is
 * another. */
static inline __u64 number_at_step(__u64 key, __u32 step)
{
	return thread_numbers()->entries[pmud_place_of_key(key, step)] ^ key;
}

static inline bool is_number(__u64 number)
{
	return number - 1 < (1 << PMUD_NUMBER_BITS) - 1;
}

/*
 * A call's counts include this, and have its usual cost taken off. So it takes as many instructions
 * for an only thread as for one that is found at the first step.
 */
static inline __u64 own_thread_number(void)
{
	__u64 only_number = __atomic_load_n(&thread_numbers()->only_number, __ATOMIC_ACQUIRE);
	__u64 number;
	__u64 key;

	__asm__ volatile("mrs %0, tpidr_el0" : "=r"(key));
	key = pmud_thread_key(key);
	number = number_at_step(key, 0);
	__asm__("cmp %1, #0; csel %0, %1, %0, ne" : "+r"(number) : "r"(only_number) : "cc");
	for (__u32 step = 1; !is_number(number); step++) {
		if (step == PMUD_NUMBER_SEARCH_STEPS)
			return 0;
		number = number_at_step(key, step);
	}
	return number;
}

/*
 * Returns the word at `address`, or `otherwise` if it cannot be read. The daemon sees the fault
 * before the program does, knows this instruction by its unusual form, and skips it.
 */
static inline __u64 guarded_load(__u64 address, __u64 otherwise)
{
	__asm__ volatile("ldtr %0, [%1]" : "+r"(otherwise) : "r"(address));
	return otherwise;
}

static inline __u64 own_thread_pointer(void)
{
	__u64 pointer;

	__asm__ volatile("mrs %0, tpidr_el0" : "=r"(pointer));
	return pointer;
}

/* The generic timer stands in for the TSC. Without the barrier it might be read much too early. */
static inline __u64 read_tsc(void)
{
	__u64 ticks;

	__asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
	return ticks;
}

static inline __u64 read_tsc_in_order(void)
{
	return read_tsc();
}

/* No instruction tells it. Where the kernel does not keep it up to date, it is negative. */
static inline __u16 read_cpu(void)
{
	__u64 address = thread_numbers()->cpu_addresses[own_thread_number() % PMUD_NUMBER_PLACES];
	__s32 cpu = address ? *(const volatile __s32 *)address : -1;

	return cpu < 0 ? PMUD_UNKNOWN_CPU : cpu;
}

static inline void pause_while_spinning(void)
{
	__asm__ volatile("yield");
}

#endif
