/*
 * Finds the return addresses that uretprobes have hidden.
 *
 * A uretprobe, ours or anyone's, replaces a return address by the address of a trampoline, where a
 * stack walk would end. The kernel keeps the real addresses in a list of "return instances" for
 * each thread, with the innermost call first.
 */
#ifndef PMUD_BPF_STACKS_URETPROBES_H
#define PMUD_BPF_STACKS_URETPROBES_H

#include "bpf/session.h"

/* The kernel ignores a thread's uretprobes that are nested deeper than this. */
#define MAX_URETPROBES 64

static __always_inline struct return_instance *first_return_instance(void)
{
	/* The pointers are read as plain numbers, or the verifier would not let them be stored. */
	struct task_struct *task = (void *)bpf_get_current_task();

	return BPF_CORE_READ(task, utask, return_instances);
}

/* Returns 0 if the process has no trampoline yet. */
static __always_inline __u64 trampoline_address(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct xol_area *area = kernel_subfield(task, mm, uprobes_state.xol_area);

	/* On arm64, a load through NULL is a real page fault, and would count as the thread's. */
	return area ? kernel_field(area, vaddr) : 0;
}

static __always_inline bool is_trampoline(__u64 address)
{
	return address == trampoline_address();
}

static __always_inline bool can_add_uretprobe(void)
{
	return kernel_subfield(bpf_get_current_task_btf(), utask, depth) < MAX_URETPROBES;
}

/*
 * Whether a trampoline that is stored at `stack_address` may stand for this instance.
 *
 * On x86-64 the return address is exactly at the entry's stack pointer. With a link register, the
 * function saves it anywhere below that, so the first instance that says yes is the right one.
 */
static __always_inline bool may_belong_to(struct return_instance *instance, __u64 stack_address)
{
	__u64 below_entry = BPF_CORE_READ(instance, stack) - stack_address;

	if (PMUD_HAS_LINK)
		return below_entry > 0 && below_entry <= PMUD_MAX_COPY_BYTES;
	return below_entry == 0;
}

struct instance_search {
	struct return_instance *instance;
	__u64 stack_address;
};

static long search_next_instance(__u64 index, struct instance_search *search)
{
	struct return_instance *instance = search->instance;

	if (!instance || may_belong_to(instance, search->stack_address))
		return LOOP_STOP;
	search->instance = BPF_CORE_READ(instance, next);
	return LOOP_CONTINUE;
}

/* Sets *result to the return address that was at `stack_address`, if the kernel knows it. */
static __always_inline void find_real_return_address(__u64 *result, __u64 stack_address)
{
	struct instance_search search = {first_return_instance(), stack_address};
	struct return_instance *found;

	bpf_loop(MAX_URETPROBES, search_next_instance, &search, 0);
	found = search.instance;
	if (found)
		*result = BPF_CORE_READ(found, orig_ret_vaddr);
}

/* If the link register holds the trampoline, the real address is the innermost uretprobe's. */
static __always_inline void restore_link_register(__u64 *registers)
{
	if (!PMUD_HAS_LINK || !registers[PMUD_REG_LINK])
		return;
	if (is_trampoline(without_signature(registers[PMUD_REG_LINK]))) {
		struct return_instance *instance = first_return_instance();

		registers[PMUD_REG_LINK] = BPF_CORE_READ(instance, orig_ret_vaddr);
	}
}

#endif
