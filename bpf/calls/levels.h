/*
 * Several calls may share one key: a chain of tail calls has one frame, and nested markers have one
 * thread. Each has a level, and the call at level 0 knows how many there are.
 *
 * The ends of nested markers all look alike, so they pair with the begins only by their order. A
 * begin that gets no call must therefore still be counted, or its end would close the call around
 * it.
 */
#ifndef PMUD_BPF_CALL_LEVELS_H
#define PMUD_BPF_CALL_LEVELS_H

#include "bpf/calls/missed_hits.h"
#include "bpf/calls/table.h"

/* Of the calls that share the frame of the thread's key. `first` is the one at level 0. */
static __noinline struct pmud_call *innermost_call(struct thread *thread, struct pmud_call *first)
{
	__u16 level = thread->call_key.level;
	struct pmud_call *call;

	if (first->state.levels <= 1)
		return first;
	thread->call_key.level = first->state.levels - 1;
	call = find_call(&thread->call_key);
	thread->call_key.level = level;
	return call;
}

/* The frame's innermost call goes on in another function. */
static __noinline void note_tail_caller(struct thread *thread, struct pmud_call *first, __u64 frame)
{
	const struct pmud_call *call = innermost_call(thread, first);

	thread->jumps.tail_caller.frame = frame;
	thread->jumps.tail_caller.probe_plus_one = call ? call->hit.probe + 1 : 0;
}

/* So many further ends of the pair belong to begins that have no call, and must close none. */
static __noinline void expect_ends(struct thread *thread, struct pmud_call *first, __u32 count)
{
	struct pmud_call *call = innermost_call(thread, first);

	if (call)
		call->state.unpaired_begins += count;
}

/* Gives up the innermost call of a frame that is full. A marker's end is still to come. */
static __noinline void drop_level(struct thread *thread, struct pmud_call *first)
{
	const struct pmud_call *dropped = innermost_call(thread, first);

	first->state.levels--;
	if (dropped)
		expect_ends(thread, first, dropped->state.unpaired_begins + 1);
}

/* After a marker's begin that was rejected, skipped or lost. */
static __noinline void skip_begin(struct thread *thread, const struct pmud_site *site, __u32 probe)
{
	struct pmud_call *first;

	if (is_over_rate(probe))
		note_broken_pair(site);
	thread->call_key.level = 0;
	first = find_call(&thread->call_key);
	if (first && first->state.serial)
		expect_ends(thread, first, 1);
}

/* Returns how many calls end at a marker's end: the innermost, unless the end is not its own. */
static __noinline int leave_marker(struct thread *thread, const struct pmud_site *site,
				   struct pmud_call *first)
{
	struct pmud_call *call = innermost_call(thread, first);

	if (call && call->state.unpaired_begins) {
		call->state.unpaired_begins--;
		return 0;
	}
	if (is_broken_pair(site))
		thread->ending.ended = PMUD_ENDED_PENDING;
	thread->call_key.level = --first->state.levels;
	return 1;
}

#endif
