/*
 * Reports a call that has ended, in two halves: settle_call says whether it is wanted, and
 * deliver_call counts or sends it. Between them there is a chance to take its stack.
 *
 * Beforehand, thread->ending says how it ended, and thread->end_ns and thread->reading say when.
 */
#ifndef PMUD_BPF_CALL_ENDINGS_H
#define PMUD_BPF_CALL_ENDINGS_H

#include "bpf/calls/missed_hits.h"
#include "bpf/calls/named_stacks.h"
#include "bpf/calls/table.h"
#include "bpf/groups.h"
#include "bpf/throttle.h"
#include "bpf/values/values.h"

/* Copies the call, and takes it if it is still `serial`. The daemon may be trying the same. */
static __always_inline bool claim_call(struct thread *thread, struct pmud_call *call, __u64 serial)
{
	__builtin_memcpy(&thread->call, &call->state,
			 __builtin_offsetof(struct pmud_call_state, reading));
	if (config.counter_count)
		thread->call.reading = call->state.reading;
	thread->hit = call->hit;
	for (__u64 i = config.counter_count; i < MAX_DETAIL_WORDS && i < detail_words(); i++)
		thread->tail[i] = call->details[i];
	return serial && __sync_val_compare_and_swap(&call->state.serial, serial, 0) == serial;
}

/* Counts are the calling thread's, so a call that ends on another has none. */
static __always_inline __u64 count_of_call(const struct thread *thread, __u32 i)
{
	__u64 count;

	if (thread->ending.ended != PMUD_ENDED_RETURN || thread->hit.tid != thread->tid)
		return PMUD_UNKNOWN_COUNT;
	count = count_between(&thread->call.reading, &thread->reading, i);
	/* The counters are read just outside the two times. */
	if (config.counter_sources[i] == PMUD_COUNTER_CLOCK && count != PMUD_UNKNOWN_COUNT &&
	    count > thread->ending.duration_ns)
		return thread->ending.duration_ns;
	return count;
}

/* Global, or the verifier tries each set of unknown counts. */
__noinline int set_count(struct thread *thread, __u32 i)
{
	if (thread && i < PMUD_MAX_COUNTERS)
		thread->tail[i] = count_of_call(thread, i);
	return 0;
}

static __always_inline void measure_call(struct thread *thread)
{
	struct pmud_ending *ending = &thread->ending;
	__u32 i;

	ending->duration_ns = (thread->call.exit_ns ?: thread->end_ns) - thread->hit.time_ns;
	ending->tail_caller_plus_one = thread->call.tail_caller.probe_plus_one;
	ending->weights = PMUD_TRAP;
	if (thread->hit.tid == thread->tid) {
		ending->weights = thread->traps - thread->call.weights_before ?: PMUD_TRAP;
		thread->open_calls--;
	}
	for_each_counter(i)
		set_count(thread, i);
}

/* A probe that was removed for its rate saw no more exits. */
static __always_inline bool was_cut_off(const struct thread *thread)
{
	return thread->ending.ended != PMUD_ENDED_RETURN && is_over_rate(thread->hit.probe);
}

/* Whether the call is known to have lasted for all of its duration_ns, and not for at most that. */
static __noinline bool is_timed(const struct thread *thread)
{
	__u32 ended = thread->ending.ended;

	if (was_cut_off(thread))
		return false;
	return ended == PMUD_ENDED_RETURN || ended == PMUD_ENDED_PENDING ||
	       (ended == PMUD_ENDED_EXIT && thread->call.exit_ns);
}

static __always_inline bool is_slow_enough(const struct thread *thread)
{
	if (!config.slower_than_ns)
		return true;
	if (thread->ending.duration_ns <= config.slower_than_ns)
		return false;
	if (is_timed(thread))
		return true;
	atomic_add(state.calls_not_timed, 1);
	return false;
}

/* Most traces of calls want nothing else at the end, and are spared the machine. */
static __always_inline void keep_retval(struct thread *thread, const struct pmud_program *program)
{
	struct pmud_values *values = values_of(&thread->hit);
	__u64 slot = (program->retval_place - 1ULL) % PMUD_MAX_KEPT_REGISTERS;

	if (thread->ending.ended == PMUD_ENDED_RETURN) {
		values->slots[slot] =
			cut_to_width(thread->registers[PMUD_REG_RESULT], program->retval_spare_bits,
				     program->retval_is_signed);
		values->unknown &= ~(1ULL << slot);
	} else {
		values->slots[slot] = PMUD_VALUE_NO_RETURN;
		values->unknown |= 1ULL << slot;
	}
}

static __always_inline bool passes_at_end(struct thread *thread)
{
	const struct pmud_site *site = site_at(thread->hit.probe);
	struct machine *m;
	bool passes;

	if (site && site->program.retval_place)
		keep_retval(thread, &site->program);
	if (!site || !config.has_programs || !site->program.at_end.count)
		return true;
	m = own_storage(&machines);
	if (!m) {
		tally_lost(tally_of(thread->hit.probe));
		return false;
	}
	load_values(m, values_of(&thread->hit));
	m->piece.serial = thread->call.serial;
	m->held_value_chunks = thread->call.held_value_chunks;
	passes = run_at_end(m, thread, &site->program);
	thread->call.held_value_chunks = m->held_value_chunks;
	save_values(m, values_of(&thread->hit));
	return passes;
}

__noinline int judge_call(struct thread *thread)
{
	if (!thread)
		return false;
	measure_call(thread);
	if (spans_a_gap(thread))
		tally_lost(tally_of(thread->hit.probe));
	else if (is_slow_enough(thread) &&
		 ((!config.has_programs && !config.kept_registers) || passes_at_end(thread)))
		return true;
	if (config.holds_value_chunks)
		release_pieces(thread->call.serial, thread->call.held_value_chunks, false);
	return false;
}

/* Ends the call if it is still `serial`. Returns whether it is to be delivered. */
static __always_inline bool settle_call(struct thread *thread, struct pmud_call *call, __u64 serial)
{
	return claim_call(thread, call, serial) && judge_call(thread);
}

static __always_inline bool is_among_slowest(const struct thread *thread)
{
	return config.has_slowest && thread->ending.duration_ns > read_once(state.slowest_floor_ns);
}

static __always_inline bool may_be_counted(const struct thread *thread)
{
	return config.output == PMUD_OUTPUT_GROUPS && thread->ending.ended == PMUD_ENDED_RETURN &&
	       !is_among_slowest(thread) && (!config.by_stack || thread->hit.stack_hash % 2);
}

static __always_inline int deliver_call(struct thread *thread)
{
	struct pmud_hit_counts *tally = tally_of(thread->hit.probe);
	enum counting counting = NEEDS_RECORD;
	struct pmud_ending *ending;

	if (!tally)
		return 0;
	atomic_add(tally->hits, 1);
	if (may_be_counted(thread))
		counting = count_in_group(thread, &thread->hit);
	if (config.holds_value_chunks)
		release_pieces(thread->call.serial, thread->call.held_value_chunks,
			       counting != COUNTED);
	if (counting == COUNTED)
		return 0;
	ending = after_details(&thread->hit);
	*ending = thread->ending;
	if (!is_timed(thread))
		ending->duration_ns = 0;
	if (was_cut_off(thread))
		ending->ended = PMUD_ENDED_PENDING;
	/* The sooner the daemon raises the floor, the fewer calls are sent. */
	if (!send_record(thread, &thread->hit, sizeof(*ending),
			 config.has_slowest && !read_once(state.slowest_floor_ns)))
		atomic_add(tally->lost, 1);
	else if (counting == NEEDS_GROUP)
		open_group(&thread->group_key);
	return 0;
}

static __always_inline void take_late_stack(struct thread *thread)
{
	const struct pmud_site *entry;

	if (!config.takes_stacks_late || !thread->is_at_exit || thread->hit.stack_hash ||
	    (!config.by_stack && may_be_counted(thread)))
		return;
	entry = site_at(thread->hit.probe);
	if (!entry)
		return;
	name_stack(thread, thread->hit.pc, thread->registers[PMUD_REG_SP] - entry->stack_growth);
	thread->hit.stack_hash = thread->word;
}

struct frame {
	struct thread *thread;
	struct pmud_call *first; /* level 0 */
};

static long end_level(__u64 index, struct frame *frame)
{
	struct thread *thread = frame->thread;
	struct pmud_call *call =
		thread->call_key.level ? find_call(&thread->call_key) : frame->first;

	if (call && settle_call(thread, call, call->state.serial)) {
		take_late_stack(thread);
		deliver_call(thread);
	}
	free_call(&thread->call_key);
	thread->call_key.level--;
	return 0;
}

/*
 * Ends so many calls, from the level of the thread's key downwards. Only the program itself may
 * call this, or its functions would nest deeper than the 8 that the kernel allows.
 */
static __always_inline void end_levels(struct frame *frame, __u32 count)
{
	bpf_loop(count, end_level, frame, 0);
}

#endif
