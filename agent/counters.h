/*
 * Reads the thread's counters, which the kernel's side of the session keeps as it does for uprobes.
 *
 * A reading costs a trap at the gate. CPU time and context switches need none, unless the thread
 * has left its CPU since the last one: until then the first follows the clock, and the second
 * stands still.
 */
#ifndef PMUD_AGENT_COUNTERS_H
#define PMUD_AGENT_COUNTERS_H

#include "agent/gate.h"
#include "agent/workspace.h"

/* The clock's rate is not known exactly, so a reading is not carried forward for longer than this.
 */
#define MAX_READING_AGE_NS 100000000

static inline void copy_counts(__u64 *counts, const struct pmud_gate_answer *answer)
{
	for (__u32 i = 0; i < settings()->counter_count; i++)
		counts[i] = answer ? answer->reading.totals[i] : PMUD_UNKNOWN_COUNT;
}

/* Gives what the thread has counted since its previous hit. */
static inline void take_counts(const struct pmud_thread *thread, __u64 *counts)
{
	copy_counts(counts, ask_gate(thread, PMUD_ASK_FOR_COUNTS, 0, 0));
}

/* Returns false if the thread has left its CPU since the last reading. */
static inline bool carry_reading_forward(const struct pmud_thread *thread,
					 const struct last_reading *last, __u64 *totals)
{
	__u64 now = read_tsc();
	__u64 age_ns = ticks_to_ns(now - last->tsc);

	if (!last->tsc || age_ns > MAX_READING_AGE_NS ||
	    read_shared(answer_of(thread)->switches) != last->switches)
		return false;
	for (__u32 i = 0; i < settings()->counter_count; i++) {
		bool is_clock = settings()->counter_sources[i] == PMUD_COUNTER_CLOCK;

		totals[i] = last->reading.totals[i] + (is_clock ? age_ns : 0);
	}
	return true;
}

static inline void renew_reading(const struct pmud_thread *thread, struct last_reading *last)
{
	const struct pmud_gate_answer *answer;

	last->tsc = 0;
	last->switches = read_shared(answer_of(thread)->switches);
	answer = ask_gate(thread, PMUD_ASK_FOR_READING, 0, 0);
	copy_counts(last->reading.totals, answer);
	if (!answer)
		return;
	copy_words(last->reading.failures, answer->reading.failures, PMUD_MAX_COUNTERS);
	if (settings()->counts_only_time && last->reading.totals[0] != PMUD_UNKNOWN_COUNT)
		last->tsc = read_tsc();
}

/* The two arrays are those of a struct pmud_reading. */
static __attribute__((noinline)) void read_totals(struct pmud_thread *thread, __u64 *totals,
						  __u8 *failures)
{
	struct last_reading *last = &workspace_of(thread)->last_reading;

	if (!settings()->counts_only_time || !carry_reading_forward(thread, last, totals)) {
		renew_reading(thread, last);
		copy_words(totals, last->reading.totals, settings()->counter_count * sizeof(__u64));
	}
	copy_words(failures, last->reading.failures, PMUD_MAX_COUNTERS);
}

/* Turns the totals of a call's entry into its counts. `at_exit` is NULL if there are none. */
static inline void finish_counts(struct pmud_agent_call_details *call,
				 const struct pmud_reading *at_exit, __u64 duration_ns)
{
	for (__u32 i = 0; i < settings()->counter_count; i++) {
		__u64 *count = &call->details.words[i];

		if (!at_exit || *count == PMUD_UNKNOWN_COUNT ||
		    at_exit->totals[i] == PMUD_UNKNOWN_COUNT ||
		    at_exit->failures[i] != call->failures[i]) {
			*count = PMUD_UNKNOWN_COUNT;
			continue;
		}
		*count = at_exit->totals[i] > *count ? at_exit->totals[i] - *count : 0;
		/* The counters are read just outside the two times, but CPU time must fit in those.
		 */
		if (settings()->counter_sources[i] == PMUD_COUNTER_CLOCK && *count > duration_ns)
			*count = duration_ns;
	}
}

#endif
