/*
 * Handles a hit in a trace that has no returns. The stages are those of bpf/hits.h.
 */
#ifndef PMUD_AGENT_HITS_H
#define PMUD_AGENT_HITS_H

#include "agent/counters.h"
#include "agent/groups.h"
#include "agent/stacks.h"
#include "agent/under.h"
#include "agent/values.h"

/* Applies --sample. */
static inline bool is_skipped(struct pmud_thread *thread, __u32 probe)
{
	__u64 *hits_by_probe = (__u64 *)(control() + 1);
	__u32 every = settings()->sample_every;

	if (every <= 1 || pmud_is_sampled(add_shared(hits_by_probe[probe], 1), every))
		return false;
	thread->left_out.skipped++;
	return true;
}

/* Returns NULL, and counts the loss, if there is no room. */
static inline struct pmud_agent_hit *begin_hit_record(struct pmud_thread *thread, __u32 probe)
{
	struct pmud_agent_hit *record = begin_record(thread, PMUD_AGENT_HIT, settings()->hit_bytes);

	if (record)
		record->header.probe = probe;
	else
		thread->left_out.ring_was_full++;
	return record;
}

/* `details` is NULL if hits have none. */
static inline void send_hit(struct pmud_thread *thread, const struct pmud_hook *hook,
			    const struct pmud_agent_details *details)
{
	struct pmud_agent_hit *record = begin_hit_record(thread, hook->probe);

	if (!record)
		return;
	record->start = read_tsc();
	record->pc = hook->pc;
	record->tid = thread->tid;
	record->cpu = read_cpu();
	if (details)
		copy_words(record + 1, details, settings()->details_bytes);
	commit_record(thread, settings()->hit_bytes);
}

/* Returns false unless the session wants no more than a count for each probe. */
static inline bool count_hit(struct pmud_thread *thread, __u32 probe)
{
	__u64 *counts = at_offset(thread, settings()->counts_offset);

	if (settings()->counts_offset)
		counts[probe]++;
	return settings()->counts_offset;
}

static inline void report_plain_hit(struct pmud_thread *thread, const struct pmud_hook *hook)
{
	if (!is_skipped(thread, hook->probe) && !count_hit(thread, hook->probe))
		send_hit(thread, hook, NULL);
}

/* Takes all but the counters and the stack. The hit must have passed its filter. */
static inline void take_details(struct pmud_thread *thread, const struct pmud_hook *hook,
				struct pmud_agent_details *details)
{
	details->stack_id = 0;
	details->has_value_chunks = false;
	take_values(thread, hook, details);
	if (settings()->by_comm) {
		ask_gate(thread, PMUD_ASK_FOR_COMM, 0, 0);
		copy_words(pmud_agent_comm(settings(), details), answer_of(thread)->comm,
			   PMUD_COMM_BYTES);
	}
}

static __attribute__((noinline)) void report_hit_with_details(struct pmud_thread *thread,
							      const struct pmud_hook *hook,
							      const struct saved_thread *saved)
{
	struct workspace *work = workspace_of(thread);
	struct pmud_agent_details *details = &work->details;

	if (!passes_under(thread, saved))
		return;
	begin_reading(&work->memory, sp_at_hook(saved));
	if (!passes_filter(thread, hook, saved))
		return;
	/* A skipped hit takes its counts too, so that counts always run from the last hit. */
	if (settings()->counter_count)
		take_counts(thread, details->words);
	if (is_skipped(thread, hook->probe) || count_hit(thread, hook->probe))
		return;
	take_details(thread, hook, details);
	if (settings()->max_stack)
		details->stack_id = name_stack(thread, hook, saved, hook->pc);
	if (settings()->output == PMUD_OUTPUT_GROUPS &&
	    add_details_to_group(thread, hook->probe, details, 0, 0))
		drop_values(thread, details);
	else
		send_hit(thread, hook, details);
}

#endif
