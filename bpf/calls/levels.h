/*
 * Several calls in progress can have the same key. When f makes a tail call to g and both are
 * traced, they share a frame address. Nested markers of one pair share a thread.
 *
 * A level in the key tells them apart. The outermost call has level 0, and is called `first` in
 * this folder. Its state says how many levels there are.
 */
#ifndef PMUD_BPF_CALLS_LEVELS_H
#define PMUD_BPF_CALLS_LEVELS_H

#include "bpf/calls/table.h"

#define MAX_LEVELS (IS_FALLBACK ? PMUD_FALLBACK_LEVELS : PMUD_MAX_LEVELS)

/* Returns the call with the highest level among those that have the thread's key. */
static __noinline struct pmud_call *innermost_call(struct thread *thread, struct pmud_call *first)
{
	__u16 saved_level = thread->call_key.level;
	struct pmud_call *call;

	if (first->state.levels <= 1)
		return first;
	thread->call_key.level = first->state.levels - 1;
	call = find_call(&thread->call_key);
	thread->call_key.level = saved_level;
	return call;
}

/* Tells the call at level 0 that a call has begun at the level of the thread's key. */
static __noinline void count_new_level(struct thread *thread)
{
	__u16 level = thread->call_key.level;
	struct pmud_call *first;

	thread->call_key.level = 0;
	first = find_call(&thread->call_key);
	if (first)
		first->state.levels = level + 1;
}

/* Notes that the frame's innermost call continues in another function. See pmud_tail_caller. */
static __noinline void note_tail_caller(struct thread *thread, struct pmud_call *first, __u64 frame)
{
	const struct pmud_call *call = innermost_call(thread, first);

	thread->jumps.tail_caller.frame = frame;
	thread->jumps.tail_caller.probe_plus_one = call ? call->hit.probe + 1 : 0;
}

/* Makes the innermost call let `count` more end markers pass before its own. See markers.h. */
static __noinline void add_unpaired_begins(struct thread *thread, struct pmud_call *first,
					   __u32 count)
{
	struct pmud_call *call = innermost_call(thread, first);

	if (call)
		call->state.unpaired_begins += count;
}

/*
 * Gives up the innermost call, when all levels are in use. If it is a marker's, its end marker is
 * still to come, and so are those that it was going to let pass.
 */
static __noinline void drop_innermost_level(struct thread *thread, struct pmud_call *first)
{
	const struct pmud_call *dropped = innermost_call(thread, first);

	first->state.levels--;
	if (dropped)
		add_unpaired_begins(thread, first, dropped->state.unpaired_begins + 1);
}

#endif
