/*
 * A uretprobe, ours or anyone's, replaces a return address on the stack by that of a trampoline.
 * The kernel keeps the real ones in a list, innermost first.
 */
#ifndef PMUD_BPF_TRAMPOLINES_H
#define PMUD_BPF_TRAMPOLINES_H

#include "bpf/session.h"

/* The kernel ignores a thread's further ones. */
#define MAX_URETPROBES 64

static __always_inline struct return_instance *first_return_instance(void)
{
	/* As a number, or the verifier would not let it be kept. */
	struct task_struct *task = (void *)bpf_get_current_task();

	return BPF_CORE_READ(task, utask, return_instances);
}

static __always_inline __u64 trampoline_address(void)
{
	const struct xol_area *area = bpf_get_current_task_btf()->mm->uprobes_state.xol_area;

	/* On arm64, a load through NULL is a real page fault, and would count as the thread's. */
	return area ? area->vaddr : 0;
}

static __always_inline bool is_trampoline(__u64 address)
{
	return address == trampoline_address();
}

static __always_inline bool can_add_uretprobe(void)
{
	return bpf_get_current_task_btf()->utask->depth < MAX_URETPROBES;
}

/*
 * Whether a return address at `slot` of the stack may be this instance's. A function saves its link
 * register anywhere in its frame, so there the innermost instance that says yes is the one.
 */
static __always_inline bool may_own_slot(struct return_instance *instance, __u64 slot)
{
	__u64 above = BPF_CORE_READ(instance, stack) - slot;

	return PMUD_HAS_LINK ? above - 1 < PMUD_MAX_COPY_BYTES : !above;
}

struct instance_search {
	struct return_instance *instance;
	__u64 slot;
};

static long pass_instance(__u64 index, struct instance_search *search)
{
	struct return_instance *instance = search->instance;

	if (!instance || may_own_slot(instance, search->slot))
		return 1;
	search->instance = BPF_CORE_READ(instance, next);
	return 0;
}

/* Sets *address to what was at `slot` of the stack, if the kernel knows. */
static __always_inline void replaced_return_address(__u64 *address, __u64 slot)
{
	struct instance_search search = {first_return_instance(), slot};
	struct return_instance *found;

	bpf_loop(MAX_URETPROBES, pass_instance, &search, 0);
	found = search.instance;
	if (found)
		*address = BPF_CORE_READ(found, orig_ret_vaddr);
}

#endif
