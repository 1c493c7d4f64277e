/*
 * Sends the stack of a call.
 *
 * The stack is mostly taken at the entry, but the call is reported at its end, and the table has no
 * room to keep frames in between. So the stack goes to the daemon at once, in a record of its own
 * and under a 64-bit name. The call keeps only the name, in its stack_hash.
 *
 * An odd name is a hash of the frames. The daemon remembers it for the whole session, so that stack
 * is never sent again. An even name serves a single call.
 */
#ifndef PMUD_BPF_CALLS_NAMED_STACKS_H
#define PMUD_BPF_CALLS_NAMED_STACKS_H

#include "bpf/record.h"
#include "bpf/stacks/python.h"
#include "bpf/stacks/stack_copy.h"

/* The set of the lasting names that the daemon knows. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PMUD_MAX_NAMED_STACKS);
	__type(key, __u64);
	__type(value, __u8); /* unused */
} named_stacks SEC(".maps");

static __always_inline bool is_lasting_name(__u64 stack_hash)
{
	return stack_hash % 2;
}

static __always_inline __u64 new_single_use_name(struct thread *thread)
{
	return next_serial(thread) << 1;
}

static __noinline void send_walked_stack(struct thread *thread, struct pmud_hit *hit)
{
	__u64 frames = hit->frame_count;
	bool is_sent;

	/* This never happens, but the verifier needs a bound. */
	if (frames > PMUD_KERNEL_FRAMES)
		return;
	if (bpf_map_lookup_elem(&named_stacks, &hit->stack_hash))
		return;
	hit->type = PMUD_RECORD_STACK;
	is_sent = send_record(thread, hit, frames * sizeof(__u32), CAN_WAIT);
	if (is_sent) {
		long error =
			bpf_map_update_elem(&named_stacks, &hit->stack_hash, &hit->type, BPF_ANY);

		if (!error)
			return;
	}
	/* The ring or the set is full. The daemon keeps no more lasting names than the set does. */
	hit->stack_hash = new_single_use_name(thread);
	send_record(thread, hit, frames * sizeof(__u32), CAN_WAIT);
}

static __noinline void send_copied_stack(struct thread *thread, struct scratch *scratch, __u64 sp)
{
	struct pmud_hit *hit = &scratch->hit;
	__u64 *registers = after_details(hit);

	__builtin_memcpy(registers, thread->registers, PMUD_REGISTERS * sizeof(__u64));
	registers[PMUD_REG_PC] = hit->pc;
	registers[PMUD_REG_SP] = sp;
	restore_link_register(registers);
	hit->type = PMUD_RECORD_COPIED_STACK;
	hit->stack_hash = new_single_use_name(thread);
	hit->time_ns = bpf_ktime_get_ns();
	copy_stack(hit->tid, hit->time_ns, sp);
	send_record(thread, hit, (PMUD_REGISTERS + 1) * sizeof(__u64), WAKE_READER);
}

/*
 * Sends the stack that the entry at `pc` and `sp` had, and leaves its name in thread->word. This
 * works at the call's exit too, where the callers' frames and registers are as they were.
 */
__noinline int name_stack(struct thread *thread, __u64 pc, __u64 sp)
{
	FIND_AGAIN(thread);
	struct scratch *scratch;
	bool is_walked;

	if (!thread || !config.max_stack)
		return 0;
	/* If there is no storage, the call gets a name for which no stack was sent. */
	thread->word = new_single_use_name(thread);
	scratch = own_storage(&scratches);
	if (!scratch)
		return 0;
	describe_hit(&scratch->hit, thread, pc);
	is_walked = take_whole_stack(scratch, sp, thread->registers[PMUD_REG_FP],
				     thread->registers[PMUD_REG_LINK]);
	if (is_walked) {
		send_walked_stack(thread, &scratch->hit);
	} else {
		add_python_to_copied_stack(scratch, sp);
		send_copied_stack(thread, scratch, sp);
	}
	thread->word = scratch->hit.stack_hash;
	return 0;
}

#endif
