/*
 * What happens at the entry of a traced function: a call begins, and goes into the table.
 *
 * If the table already has a call at this frame address, there are three explanations:
 *
 *  - That call was unwound, and its frame is being used again. It is reported now.
 *  - That call has come here by a tail call. It continues, and the new one takes the next level.
 *  - That call has jumped back to its own entry, as a loop. No call begins.
 */
#ifndef PMUD_BPF_CALLS_ENTRY_H
#define PMUD_BPF_CALLS_ENTRY_H

#include "bpf/calls/levels.h"
#include "bpf/calls/markers.h"
#include "bpf/calls/report.h"

/* An entry's probe may sit a few instructions into the function, where the stack has grown. */
static __always_inline __u64 frame_at_entry(const struct thread *thread,
					    const struct pmud_site *site)
{
	return thread->registers[PMUD_REG_SP] + site->stack_growth;
}

/* Whether the call that already has this key is still in progress. */
static __noinline bool is_still_in_progress(struct thread *thread, const struct pmud_site *site,
					    const struct pmud_call_state *call)
{
	__u64 return_address;

	if (call->end_reason)
		return false;
	/* Markers nest. */
	if (site->marker_pair)
		return true;
	return_address = read_return_address(thread, frame_at_entry(thread, site));
	/* Under a uretprobe no jump is seen, but a new call would have replaced the trampoline. */
	if (!call->return_address)
		return is_trampoline(return_address);
	if (pmud_frame_is_gone(call, return_address))
		return false;
	/* A new call from the same caller would look alike, so only a jump to here counts. */
	return call->jump_target == thread->registers[PMUD_REG_PC] - site->moved_by ||
	       call->jump_target == PMUD_ANY_DESTINATION || call->jump_target == PMUD_OWN_ENTRY;
}

#define NO_NEW_CALL (-1)

/*
 * Decides what becomes of the calls that already have this entry's key, and sets thread->new_level.
 * Returns NO_NEW_CALL, or how many levels are to be ended before the new call begins.
 */
static __noinline int make_room(struct thread *thread, const struct pmud_site *site,
				struct pmud_call *first_call)
{
	struct pmud_call_state *first = &first_call->state;
	bool is_loop = first->jump_target == PMUD_OWN_ENTRY;
	__u16 next_level;

	if (!is_still_in_progress(thread, site, first)) {
		set_unseen_ending(thread, pmud_unseen_end(first));
		thread->call_key.level = first->levels - 1;
		return first->levels;
	}
	first->jump_target = 0;
	if (is_loop)
		return NO_NEW_CALL;
	/* The jump has led to a traced function, so its return will be seen. */
	if (first->jumped)
		first->jumped = PMUD_JUMPED_TO_FOLLOWED;
	if (first->levels == MAX_LEVELS)
		drop_innermost_level(thread, first_call);
	if (!site->marker_pair)
		note_tail_caller(thread, first_call, frame_at_entry(thread, site));

	/* The next level is free, unless its call was just dropped. That one is ended like this. */
	next_level = first->levels;
	thread->call_key.level = next_level;
	thread->new_level = next_level;
	set_unseen_ending(thread, site->marker_pair ? PMUD_ENDED_PENDING : PMUD_ENDED_TAIL_CALL);
	return 1;
}

/* Applies the filter and the throttle. `m` is NULL if the session has no filter and no captures. */
static __noinline bool entry_is_wanted(struct thread *thread, const struct pmud_site *site,
				       struct machine *m, __u32 probe)
{
	struct pmud_hit_counts *counts;

	if (m) {
		__builtin_memcpy(m->registers, thread->registers, PMUD_REGISTERS * sizeof(__u64));
		if (!passes_filter(m, thread, &site->program))
			return false;
	}
	if (!has_throttle() || passes_throttle(probe))
		return true;
	counts = hit_counts_of(probe);
	if (counts) {
		atomic_add(counts->hits, 1);
		atomic_add(counts->skipped, 1);
	}
	return false;
}

/* A stack cannot be left to a uretprobe or an end marker, where it is no longer the entry's. */
static __always_inline bool takes_stack_at_entry(const struct pmud_site *site)
{
	if (!config.max_stack)
		return false;
	return !config.takes_stacks_late || site->has_uretprobe || site->marker_pair;
}

/* A serial makes the call visible to the daemon, so all else must be written before it. */
static __always_inline void publish_call(struct pmud_call_state *call, __u64 serial)
{
	compiler_barrier();
	if (HAS_WEAK_ORDER)
		store_after_all_else(call->serial, serial);
	else
		call->serial = serial;
}

/* Fills in the state of a new call, and starts its clock. */
static __always_inline void start_call(struct thread *thread, const struct pmud_site *site,
				       struct pmud_call *call, __u64 serial)
{
	struct pmud_call_state *own = &call->state;

	call->hit.type = PMUD_RECORD_CALL;
	own->return_address = 0;
	if (!site->has_uretprobe && !site->marker_pair)
		own->return_address = read_return_address(thread, frame_at_entry(thread, site));
	own->probe_cost_at_entry = thread->probe_cost;
	own->exit_ns = 0;
	own->end_reason = 0;
	own->jumped = PMUD_JUMPED_NOWHERE;
	/* A function that runs on into the next one gets there without a jump that we could see. */
	own->jump_target = site->falls_through * PMUD_ANY_DESTINATION;
	own->levels = 1;
	own->unpaired_begins = 0;
	own->tail_caller = thread->jumps.tail_caller;
	/* Under a uretprobe its jumps are not probed, so it may make a tail call at any time. */
	if (site->has_uretprobe) {
		thread->jumps.tail_caller.frame = frame_at_entry(thread, site);
		thread->jumps.tail_caller.probe_plus_one = call->hit.probe + 1;
	}
	if (thread->call_key.level)
		count_new_level(thread);
	thread->open_calls++;
	if (config.explains_calls)
		watch_new_call();

	/* The counters and the clock come last, so that the call includes little of our work. */
	if (config.counter_count)
		read_totals(&own->reading);
	call->hit.time_ns = bpf_ktime_get_ns();
	publish_call(own, serial);
}

/*
 * Begins a call at the thread's key, unless it is filtered out, skipped or lost. Returns whether it
 * did. `call` is the table's unused entry for that key, or NULL if there is none yet.
 */
static __noinline bool begin_call(struct thread *thread, const struct pmud_site *site, __u32 probe,
				  struct pmud_call *call)
{
	struct machine *m = NULL;
	__u64 serial;

	if (read_once(state.armed) != PMUD_ARMED)
		return false;
	if (config.has_under && !thread->under.is_inside)
		return false;
	if (config.has_programs) {
		m = own_storage(&machines);
		if (!m) {
			count_lost_hit(probe);
			return false;
		}
	}
	if (m || has_throttle()) {
		if (!entry_is_wanted(thread, site, m, probe))
			return false;
	}
	if (site->has_uretprobe && !can_add_uretprobe()) {
		atomic_add(state.calls_too_deep, 1);
		count_lost_hit(probe);
		return false;
	}
	if (!call)
		call = add_call(&thread->call_key);
	if (!call) {
		atomic_add(state.calls_without_room, 1);
		count_lost_hit(probe);
		return false;
	}

	call->hit.probe = probe;
	if (m) {
		take_values(m, thread, &site->program);
		save_values(m, values_of(&call->hit));
		call->state.held_value_chunks = m->held_value_chunks;
	}
	describe_hit(&call->hit, thread, thread->registers[PMUD_REG_PC]);
	if (takes_stack_at_entry(site)) {
		name_stack(thread, call->hit.pc, thread->registers[PMUD_REG_SP]);
		call->hit.stack_hash = thread->word;
	}
	/* The chunks of a call's values carry the same serial as the call. */
	serial = m ? m->chunk.serial : next_serial(thread);
	start_call(thread, site, call, serial);
	return true;
}

/* Whether a call that is not in the table has looped back to here. See note_untracked_loop. */
static __always_inline bool is_untracked_loop(const struct thread *thread,
					      const struct pmud_site *site)
{
	return !site->marker_pair && thread->jumps.looping_frame == frame_at_entry(thread, site);
}

/* A new frame at or above the tail caller's cannot be inside that call, so that call is over. */
static __always_inline void forget_unwound_tail_caller(struct thread *thread,
						       const struct pmud_site *site)
{
	bool has_own_frame = !site->marker_pair && thread->call_key.level == 0;

	if (has_own_frame && frame_at_entry(thread, site) >= thread->jumps.tail_caller.frame)
		thread->jumps.tail_caller.probe_plus_one = 0;
}

static __always_inline void handle_entry(struct frame_calls *calls, const struct pmud_site *site,
					 __u32 probe)
{
	struct thread *thread = calls->thread;
	struct pmud_call *call;
	bool has_begun;

	if (is_untracked_loop(thread, site)) {
		thread->jumps.looping_frame = 0;
		return;
	}
	set_call_key(thread, site, frame_at_entry(thread, site));
	call = find_call(&thread->call_key);
	calls->first = call;
	if (is_open(call)) {
		int levels_to_end;

		thread->new_level = 0;
		levels_to_end = make_room(thread, site, call);
		if (levels_to_end == NO_NEW_CALL)
			return;
		end_levels(calls, levels_to_end);
		thread->call_key.level = thread->new_level;
		call = find_call(&thread->call_key);
	}
	forget_unwound_tail_caller(thread, site);
	has_begun = begin_call(thread, site, probe, call);
	if (!has_begun && site->marker_pair)
		note_unpaired_begin(thread, site, probe);
}

#endif
