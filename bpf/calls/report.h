/*
 * Reports a call that has ended.
 *
 * The caller first says how it ended, in thread->ending.ended, and when, in thread->end_ns and
 * thread->end_reading. Then come two stages, with a chance to take the stack between them:
 *
 *	if (close_call(thread, call, serial))	take it from the table, measure it and filter it
 *		deliver_call(thread);		add it to a group, or send a record
 *
 * The first stage copies the call into the thread's storage, and all else works on that copy.
 * end_levels does both stages for the calls that share a frame.
 */
#ifndef PMUD_BPF_CALLS_REPORT_H
#define PMUD_BPF_CALLS_REPORT_H

#include "bpf/calls/missed_hits.h"
#include "bpf/calls/named_stacks.h"
#include "bpf/calls/table.h"
#include "bpf/groups.h"
#include "bpf/record.h"
#include "bpf/throttle.h"
#include "bpf/values/values.h"
#include "bpf/why/watched_threads.h"

/* Prepares to report a call that is known to be over, though none of its exits was hit. */
static __always_inline void set_unseen_ending(struct thread *thread, __u8 ended)
{
	thread->is_at_exit = false;
	thread->ending.ended = ended;
	thread->end_ns = bpf_ktime_get_ns();
}

/*
 * Copies the call into the thread's storage, and marks it as ended in the table. Returns false if
 * it no longer has this serial. The daemon may be ending the same call, and only one side wins.
 */
static __always_inline bool claim_call(struct thread *thread, struct pmud_call *call, __u64 serial)
{
	__u64 found_serial;

	__builtin_memcpy(&thread->ended_call, &call->state,
			 __builtin_offsetof(struct pmud_call_state, reading));
	if (config.counter_count)
		thread->ended_call.reading = call->state.reading;
	thread->hit = call->hit;
	/* The details begin with the counts, which are filled in later. */
	for (__u64 i = config.counter_count; i < MAX_DETAIL_WORDS && i < detail_words(); i++)
		thread->after_hit[i] = call->details[i];
	if (!serial)
		return false;
	found_serial = compare_and_swap(call->state.serial, serial, 0);
	return found_serial == serial;
}

/* Counts belong to a thread, so a call that ends on another thread than it began on has none. */
static __always_inline __u64 count_of_call(const struct thread *thread, __u32 i)
{
	__u64 count;

	if (thread->ending.ended != PMUD_ENDED_RETURN || thread->hit.tid != thread->tid)
		return PMUD_UNKNOWN_COUNT;
	count = count_between(&thread->ended_call.reading, &thread->end_reading, i);
	/* The counters are read just outside the two times, but CPU time must fit in those. */
	if (config.counter_sources[i] == PMUD_COUNTER_CLOCK && count != PMUD_UNKNOWN_COUNT &&
	    count > thread->ending.duration_ns)
		return thread->ending.duration_ns;
	return count;
}

/* It is global, or the verifier would try each combination of known and unknown counts. */
__noinline int set_count(struct thread *thread, __u32 i)
{
	FIND_AGAIN(thread);

	if (thread && i < PMUD_MAX_COUNTERS)
		thread->after_hit[i] = count_of_call(thread, i);
	return 0;
}

static __always_inline __u64 goroutine_of(const struct pmud_call_key *key)
{
	if (!config.has_goroutines)
		return 0;
	return key->kind == PMUD_FRAME_GO || key->kind == PMUD_FRAME_GO_PAIR ? key->owner : 0;
}

/* Computes the call's duration, its counts, and the cost of the probes that were hit during it. */
static __always_inline void measure_call(struct thread *thread)
{
	const struct pmud_call_state *call = &thread->ended_call;
	struct pmud_ending *ending = &thread->ending;
	__u64 end_ns = call->exit_ns ? call->exit_ns : thread->end_ns;
	__u32 i;

	ending->duration_ns = end_ns - thread->hit.time_ns;
	ending->tail_caller_plus_one = call->tail_caller.probe_plus_one;
	ending->goroutine = goroutine_of(&thread->call_key);
	/* Every call includes at least one trap. */
	ending->probe_cost = PMUD_TRAP;
	if (thread->hit.tid == thread->tid) {
		__u64 cost = thread->probe_cost - call->probe_cost_at_entry;

		ending->probe_cost = cost ? cost : PMUD_TRAP;
		thread->open_calls--;
	}
	if (config.explains_calls)
		unwatch_ended_call(thread);
	for_each_counter(i)
		set_count(thread, i);
}

/* Once --max-rate has removed a probe, its calls may have returned unseen. */
static __always_inline bool lost_its_probes(const struct thread *thread)
{
	return thread->ending.ended != PMUD_ENDED_RETURN && is_over_rate_limit(thread->hit.probe);
}

/*
 * Whether the call really lasted for all of its duration_ns. An unwound call, for one, ended at
 * some unknown time before it was noticed.
 */
static __noinline bool duration_is_known(const struct thread *thread)
{
	__u32 ended = thread->ending.ended;

	if (lost_its_probes(thread))
		return false;
	return ended == PMUD_ENDED_RETURN || ended == PMUD_ENDED_PENDING ||
	       (ended == PMUD_ENDED_EXIT && thread->ended_call.exit_ns);
}

/* Applies --slower-than, and counts the calls for which it cannot tell. */
static __always_inline bool passes_slower_than(const struct thread *thread)
{
	if (!config.slower_than_ns)
		return true;
	if (thread->ending.duration_ns <= config.slower_than_ns)
		return false;
	if (duration_is_known(thread))
		return true;
	atomic_add(state.calls_not_timed, 1);
	return false;
}

/* Most traces want only the return value at a call's end, and that needs no interpreter. */
static __always_inline void keep_retval(struct thread *thread, const struct pmud_program *program)
{
	struct pmud_values *values = values_of(&thread->hit);
	__u64 index = (program->retval_register_plus_one - 1ULL) % PMUD_MAX_KEPT_REGISTERS;

	if (thread->ending.ended == PMUD_ENDED_RETURN) {
		values->slots[index] =
			pmud_cut_to_width(thread->registers[PMUD_REG_RESULT],
					  program->retval_spare_bits, program->retval_is_signed);
		values->unknown &= ~(1ULL << index);
	} else {
		values->slots[index] = PMUD_VALUE_NO_RETURN;
		values->unknown |= 1ULL << index;
	}
}

/* Captures the values of the call's end, and returns whether it passes the filter on them. */
static __always_inline bool capture_and_filter_at_end(struct thread *thread)
{
	const struct pmud_site *site = site_at(thread->hit.probe);
	struct machine *m;
	bool passes;

	if (site && site->program.retval_register_plus_one)
		keep_retval(thread, &site->program);
	if (!site || !config.has_programs || !site->program.at_end.count)
		return true;
	m = own_storage(&machines);
	if (!m) {
		count_lost_hit(thread->hit.probe);
		return false;
	}
	load_values(m, values_of(&thread->hit));
	m->chunk.serial = thread->ended_call.serial;
	m->held_value_chunks = thread->ended_call.held_value_chunks;
	passes = run_at_end(m, thread, &site->program);
	thread->ended_call.held_value_chunks = m->held_value_chunks;
	save_values(m, values_of(&thread->hit));
	return passes;
}

static __always_inline bool ended_call_is_wanted(struct thread *thread)
{
	if (may_have_missed_exit(thread)) {
		count_lost_hit(thread->hit.probe);
		return false;
	}
	if (!passes_slower_than(thread))
		return false;
	if (!config.has_programs && !config.kept_registers)
		return true;
	return capture_and_filter_at_end(thread);
}

/* Frees the strings and buffers that have waited for the call's end, and sends them if `send`. */
static __always_inline void release_held_values(const struct thread *thread, bool send)
{
	if (config.holds_value_chunks)
		release_value_chunks(thread->ended_call.serial,
				     thread->ended_call.held_value_chunks, send);
}

/* Returns whether the call is wanted. It is global so that the verifier checks it only once. */
__noinline int measure_and_filter(struct thread *thread)
{
	FIND_AGAIN(thread);

	if (!thread)
		return false;
	measure_call(thread);
	if (ended_call_is_wanted(thread))
		return true;
	release_held_values(thread, /* send= */ false);
	return false;
}

/* Ends the call if it still has this serial. Returns whether it is to be delivered. */
static __always_inline bool close_call(struct thread *thread, struct pmud_call *call, __u64 serial)
{
	if (!claim_call(thread, call, serial))
		return false;
	return measure_and_filter(thread);
}

/* Whether it may be one of the calls that --slowest lists. Those are sent whole. */
static __always_inline bool is_among_slowest(const struct thread *thread)
{
	return config.has_slowest && thread->ending.duration_ns > read_once(state.slowest_floor_ns);
}

static __always_inline bool may_join_group(const struct thread *thread)
{
	if (config.output != PMUD_OUTPUT_GROUPS || thread->ending.ended != PMUD_ENDED_RETURN)
		return false;
	if (is_among_slowest(thread) || (config.explains_calls && thread->call_had_events))
		return false;
	return !config.by_stack || is_lasting_name(thread->hit.stack_hash);
}

/* Returns false if the ring has no room. */
static __always_inline bool send_call(struct thread *thread)
{
	struct pmud_ending *ending = after_details(&thread->hit);
	bool needs_floor;

	*ending = thread->ending;
	if (!duration_is_known(thread))
		ending->duration_ns = 0;
	if (lost_its_probes(thread))
		ending->ended = PMUD_ENDED_PENDING;
	/* With --slowest, every call is sent until the daemon has seen enough to set a floor. */
	needs_floor = config.has_slowest && !read_once(state.slowest_floor_ns);
	return send_record(thread, &thread->hit, sizeof(*ending),
			   needs_floor ? WAKE_READER : CAN_WAIT);
}

static __always_inline void deliver_call(struct thread *thread)
{
	struct pmud_hit_counts *counts = hit_counts_of(thread->hit.probe);
	enum counting counting = NEEDS_RECORD;
	bool is_sent;

	if (!counts)
		return;
	atomic_add(counts->hits, 1);
	if (may_join_group(thread))
		counting = count_in_group(thread, &thread->hit);
	release_held_values(thread, /* send= */ counting != COUNTED);
	if (counting == COUNTED)
		return;
	is_sent = send_call(thread);
	if (!is_sent)
		atomic_add(counts->lost, 1);
	else if (counting == NEEDS_GROUP)
		create_group(&thread->group_key);
}

/* When most calls are rejected at their end, only those that pass get a stack, at their exit. */
static __always_inline void take_late_stack(struct thread *thread)
{
	const struct pmud_site *entry;

	if (!config.takes_stacks_late || !thread->is_at_exit || thread->hit.stack_hash)
		return;
	/* Its group would have no use for a stack. */
	if (!config.by_stack && may_join_group(thread))
		return;
	entry = site_at(thread->hit.probe);
	if (!entry)
		return;
	name_stack(thread, thread->hit.pc, thread->registers[PMUD_REG_SP] - entry->stack_growth);
	thread->hit.stack_hash = thread->word;
}

/* The calls that have the thread's key. This is the context of the loop in end_levels. */
struct frame_calls {
	struct thread *thread;
	struct pmud_call *first; /* the one at level 0, to save looking it up again */
};

static long end_level(__u64 index, struct frame_calls *calls)
{
	struct thread *thread = calls->thread;
	struct pmud_call *call =
		thread->call_key.level ? find_call(&thread->call_key) : calls->first;

	if (call) {
		bool is_wanted = close_call(thread, call, call->state.serial);

		if (is_wanted) {
			take_late_stack(thread);
			deliver_call(thread);
		}
	}
	free_call(&thread->call_key);
	thread->call_key.level--;
	return LOOP_CONTINUE;
}

/*
 * Ends and reports `count` calls, from the level of the thread's key downwards. It must be inlined
 * into the program's main function, or functions would nest deeper than the 8 that BPF allows.
 */
static __always_inline void end_levels(struct frame_calls *calls, __u32 count)
{
	bpf_loop(count, end_level, calls, 0);
}

#endif
