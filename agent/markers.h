/*
 * Times a pair of sites like a call, by the rules that bpf/calls/markers.h explains. The
 * calls of one pair in one thread are a chain in the table, with the innermost last.
 */
#ifndef PMUD_AGENT_MARKERS_H
#define PMUD_AGENT_MARKERS_H

#include "agent/call_start.h"

static inline __u64 frame_of_pair(const struct pmud_thread *thread, __u32 pair)
{
	return PMUD_MARKER_FRAME | (__u64)thread->number << 32 | (__u64)pair * sizeof(__u64);
}

/* Returns the call, whose entry stays valid until the next is added. */
static inline struct pmud_agent_call *end_innermost_pair(struct pmud_thread *thread,
							 struct pmud_agent_call *first,
							 const struct ending *ending)
{
	struct pmud_agent_call *call = pop_call(first);

	report_call(thread, call, call->start, ending);
	if (call == first)
		first->start = 0;
	return call;
}

static __attribute__((noinline)) void handle_begin_marker(struct pmud_thread *thread,
							  const struct pmud_hook *hook,
							  const struct saved_thread *saved)
{
	__u32 pair = probe_numbered(hook->probe)->marker_pair;
	struct pmud_agent_call *first = find_frame(frame_of_pair(thread, pair), ADD_IF_ABSENT);
	struct pmud_agent_call *call;

	/* The daemon has reported them, because the thread that had this number has exited. */
	if (first && !first->start)
		first->levels = 0;
	if (first && first->levels == PMUD_AGENT_MAX_LEVELS) {
		struct ending ending = {.how = PMUD_ENDED_PENDING, .tsc = read_tsc()};

		call = end_innermost_pair(thread, first, &ending);
		last_of_chain(first)->unpaired_begins += call->unpaired_begins + 1;
	}
	call = add_call(thread, first, hook, saved);
	if (call) {
		call->unpaired_begins = 0;
		start_call(thread, call, hook, saved);
	} else if (first && first->levels) {
		last_of_chain(first)->unpaired_begins++;
	}
}

/* The hook of an end marker has the number of its pair in place of a probe. */
static __attribute__((noinline)) void handle_end_marker(struct pmud_thread *thread,
							const struct pmud_hook *hook,
							const struct saved_thread *saved)
{
	struct ending ending = prepare_ending(thread, PMUD_ENDED_RETURN, hook, saved);
	struct pmud_agent_call *first =
		find_frame(frame_of_pair(thread, hook->probe), FAIL_IF_ABSENT);

	if (!first || !first->start || !first->levels)
		return;
	if (last_of_chain(first)->unpaired_begins) {
		last_of_chain(first)->unpaired_begins--;
		return;
	}
	stop_clock(thread, &ending);
	end_innermost_pair(thread, first, &ending);
}

#endif
