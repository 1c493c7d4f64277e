/*
 * What happens at an exit: a `ret`, a jump that may leave the function, a uretprobe or an end
 * marker. It looks up the calls that have this frame address, and ends those that end here.
 */
#ifndef PMUD_BPF_CALLS_EXIT_H
#define PMUD_BPF_CALLS_EXIT_H

#include "bpf/calls/levels.h"
#include "bpf/calls/markers.h"
#include "bpf/calls/report.h"
#include "bpf/calls/tail_calls.h"

/* Whether the exit is a return or a jump, and not a uretprobe or an end marker. */
static __always_inline bool is_instruction_exit(const struct pmud_site *site)
{
	return site->exit < PMUD_EXIT_URETPROBE;
}

/*
 * An unwound call stays in the table for a while, and another function may meanwhile reach an exit
 * with the same frame address. That exit must not be taken for the call's return.
 */
static __always_inline bool exit_belongs_to(struct thread *thread, const struct pmud_site *site,
					    const struct pmud_call_state *call)
{
	__u64 return_address;

	/* Only a call that waits for a uretprobe or an end marker has no return address. */
	if (!call->return_address)
		return !is_instruction_exit(site);
	if (!is_instruction_exit(site))
		return false;
	/* The exit is in a function that the call could have reached only by a tail call. */
	if (!call->jumped && site->is_only_followed)
		return false;
	return_address = read_return_address(thread, thread->registers[PMUD_REG_SP]);
	return !pmud_frame_is_gone(call, return_address);
}

/* Whether the call is on its way to another function, and has not just jumped within its own. */
static __always_inline bool has_left_function(const struct pmud_call_state *first)
{
	return first->jumped && first->jump_target && first->jump_target != PMUD_OWN_ENTRY;
}

/* At a return, `base` is the register that has the result. That is nearly always the usual one. */
static __always_inline void take_result_from(struct thread *thread, __u64 base)
{
	if (base < PMUD_REGISTERS)
		thread->registers[PMUD_REG_RESULT] = thread->registers[base];
}

/*
 * Returns how many of the frame's calls end at this exit. If any do, it has noted in the thread how
 * and when they ended, and has set the key to the innermost of them.
 */
static __always_inline int prepare_ending(struct thread *thread, const struct pmud_site *site,
					  struct pmud_call *first_call)
{
	struct pmud_call_state *first = &first_call->state;

	thread->end_ns = bpf_ktime_get_ns();
	thread->is_at_exit = true;
	thread->ending.ended = PMUD_ENDED_RETURN;
	if (site->exit == PMUD_EXIT_JUMP || site->exit == PMUD_EXIT_LOOP) {
		if (!exit_belongs_to(thread, site, first))
			return 0;
		if (follow_jump(thread, site, first) != CALL_ENDS) {
			if (has_left_function(first))
				note_tail_caller(thread, first_call,
						 thread->registers[PMUD_REG_SP]);
			return 0;
		}
		thread->ending.ended = PMUD_ENDED_TAIL_CALL;
	} else {
		/* The counters are read first, so that the call includes little of our work. */
		if (config.counter_count)
			read_totals(&thread->end_reading);
		if (!exit_belongs_to(thread, site, first))
			return 0;
		if (config.reports_entries && site->exit == PMUD_EXIT_RETURN)
			take_result_from(thread, site->base);
	}
	if (site->exit == PMUD_EXIT_MARKER)
		return prepare_marker_ending(thread, site, first_call);

	/* One return ends a whole chain of tail calls. */
	thread->jumps.tail_caller = first->tail_caller;
	thread->call_key.level = first->levels - 1;
	return first->levels;
}

/*
 * A call that was filtered out or skipped is not in the table. It may loop back to its entry too,
 * and that must not count as a new call either.
 */
static __noinline void note_untracked_loop(struct thread *thread, const struct pmud_site *site)
{
	/* No call is being ended, so that copy can stand in for the missing one. */
	struct pmud_call_state *stand_in = &thread->ended_call;

	stand_in->jump_target = 0;
	follow_jump(thread, site, stand_in);
	if (stand_in->jump_target == PMUD_OWN_ENTRY)
		thread->jumps.looping_frame = thread->registers[PMUD_REG_SP];
}

static __always_inline void handle_exit(struct frame_calls *calls, const struct pmud_site *site)
{
	struct pmud_call *first = find_call_at_exit(calls->thread, site);

	calls->first = first;
	if (first) {
		int levels_to_end = prepare_ending(calls->thread, site, first);

		end_levels(calls, levels_to_end);
	} else if (site->exit == PMUD_EXIT_LOOP) {
		note_untracked_loop(calls->thread, site);
	}
}

#endif
