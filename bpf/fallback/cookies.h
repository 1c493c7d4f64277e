/*
 * Gives a program its link's cookie, and a thread's saved registers. Both came with Linux 5.15.
 *
 * The daemon attaches a program of a few instructions to each probe, with the cookie as a constant.
 * That leaves the cookie in passed_cookies, and goes on to the real program with a tail call. See
 * daemon/engine/uprobe/kernel/cookie_programs.h.
 */
#ifndef PMUD_BPF_FALLBACK_COOKIES_H
#define PMUD_BPF_FALLBACK_COOKIES_H

#include "bpf/session.h"

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct pmud_passed_cookie);
} passed_cookies SEC(".maps");

WORKING_STORAGE(register_copies, struct saved_registers);

/* The verifier allows no arithmetic on some pointers, until they have been through memory. */
static __always_inline __u64 as_number(const void *pointer, volatile __u64 *word_in_map)
{
	*word_in_map = (__u64)pointer;
	return *word_in_map;
}

static __always_inline __u64 start_of_kernel_stack(void)
{
	return (__u64)kernel_field(rest_of_current_task(), stack);
}

/* A uprobe's context is the thread's saved registers, which have one place in all kernel stacks. */
static __noinline void locate_saved_registers(const struct pt_regs *regs)
{
	__u64 *word = own_storage(&register_copies);

	if (word)
		state.saved_registers_offset = as_number(regs, word) - start_of_kernel_stack();
}

static __always_inline __u64 cookie_of_hit(struct pt_regs *regs)
{
	const struct pmud_passed_cookie *passed;
	__u32 zero = 0;

	if (config.returns && !state.saved_registers_offset)
		locate_saved_registers(regs);
	if (!config.works_per_cpu)
		return bpf_get_attach_cookie(regs);
	passed = bpf_map_lookup_elem(&passed_cookies, &zero);
	return passed ? passed->cookie : 0;
}

static const struct saved_registers no_registers;

/* Returns a copy. It serves only for threads with calls, so a hit has located the registers. */
static __always_inline const void *saved_registers_of_current_thread(void)
{
	struct saved_registers *copy = own_storage(&register_copies);

	if (!copy)
		return &no_registers;
	bpf_probe_read_kernel(copy, sizeof(*copy),
			      (void *)start_of_kernel_stack() + state.saved_registers_offset);
	return copy;
}

#define bpf_get_attach_cookie(regs) cookie_of_hit(regs)
#define bpf_task_pt_regs(task) saved_registers_of_current_thread()

#endif
