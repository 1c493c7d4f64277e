/*
 * A call's stack is taken at one time and wanted at another. So it goes to the daemon by itself,
 * under a name, and the call keeps only the name. A stack that has been sent is not sent again.
 */
#ifndef PMUD_BPF_CALL_STACKS_H
#define PMUD_BPF_CALL_STACKS_H

#include "bpf/stacks/stack_copy.h"
#include "bpf/stacks/unwind.h"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PMUD_MAX_NAMED_STACKS);
	__type(key, __u64);
	__type(value, __u8);
} named_stacks SEC(".maps");

static __noinline void send_walked_stack(struct thread *thread, struct pmud_hit *hit)
{
	__u64 frames = hit->frame_count;

	if (frames > PMUD_KERNEL_FRAMES || bpf_map_lookup_elem(&named_stacks, &hit->stack_hash))
		return;
	hit->type = PMUD_RECORD_STACK;
	if (send_record(thread, hit, frames * sizeof(__u32), false) &&
	    !bpf_map_update_elem(&named_stacks, &hit->stack_hash, &hit->type, BPF_ANY))
		return;
	/* The daemon keeps no more lasting names than the table does. */
	hit->stack_hash = next_serial(thread) << 1;
	send_record(thread, hit, frames * sizeof(__u32), false);
}

static __noinline void send_copied_stack(struct thread *thread, struct scratch *s, __u64 sp)
{
	struct pmud_hit *hit = &s->hit;
	__u64 *registers = after_details(hit);

	__builtin_memcpy(registers, thread->registers, PMUD_REGISTERS * sizeof(__u64));
	registers[PMUD_REG_PC] = hit->pc;
	registers[PMUD_REG_SP] = sp;
	mend_link(registers);
	hit->type = PMUD_RECORD_COPIED_STACK;
	hit->stack_hash = next_serial(thread) << 1;
	hit->time_ns = bpf_ktime_get_ns();
	copy_stack(hit->tid, hit->time_ns, sp);
	send_record(thread, hit, PMUD_REGISTERS * sizeof(__u64), true);
}

/*
 * Leaves in thread->word the name of the stack that the entry at `pc` and `sp` had. That works at
 * the call's exit too, where the callers' frames and registers are as they were.
 */
__noinline int name_stack(struct thread *thread, __u64 pc, __u64 sp)
{
	struct scratch *s;

	if (!thread || !config.max_stack)
		return 0;
	thread->word = next_serial(thread) << 1; /* which names nothing */
	s = own_storage(&scratches);
	if (!s)
		return 0;
	describe_hit(&s->hit, thread, pc);
	if (take_stack(s, sp, thread->registers[PMUD_REG_FP], thread->registers[PMUD_REG_LINK]))
		send_walked_stack(thread, &s->hit);
	else
		send_copied_stack(thread, s, sp);
	thread->word = s->hit.stack_hash;
	return 0;
}

#endif
