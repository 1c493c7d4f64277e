/*
 * Reports the entry of a function at once, in a trace that otherwise has whole calls.
 * bpf/calls/entry_report.h says why.
 */
#ifndef PMUD_AGENT_ENTRIES_H
#define PMUD_AGENT_ENTRIES_H

#include "agent/hits.h"

static __attribute__((noinline)) void report_entry(struct pmud_thread *thread,
						   const struct pmud_hook *hook,
						   const struct saved_thread *saved)
{
	struct workspace *work = workspace_of(thread);
	struct pmud_agent_details *details = &work->details;
	struct pmud_agent_call_end *end;
	struct pmud_agent_hit *record;

	begin_reading(&work->memory, sp_at_hook(saved));
	if (!is_armed() || !passes_filter(thread, hook, saved) || is_skipped(thread, hook->probe))
		return;
	take_details(thread, hook, details);
	details->tail_caller_plus_one = 0;
	record = begin_hit_record(thread, hook->probe);
	if (!record)
		return;
	record->header.ended = PMUD_ENDED_PENDING;
	/* The argument may come from another thread, whose record must have the earlier time. */
	record->start = read_tsc_in_order();
	record->pc = hook->pc;
	record->tid = thread->tid;
	record->cpu = read_cpu();
	end = (struct pmud_agent_call_end *)(record + 1);
	*end = (struct pmud_agent_call_end){.end = record->start};
	copy_words(end + 1, details, settings()->details_bytes);
	commit_record(thread, settings()->hit_bytes);
}

/* Reports the entry if its probe asks for that. Returns whether a call is to begin there. */
static inline bool passes_entry_report(struct pmud_thread *thread, const struct pmud_hook *hook,
				       const struct saved_thread *saved)
{
	__u8 samples;

	if (!settings()->reports_entries)
		return true;
	samples = probe_numbered(hook->probe)->program.samples;
	if (samples != PMUD_SAMPLES_OF_CALLS)
		report_entry(thread, hook, saved);
	return samples != PMUD_SAMPLES_OF_ENTRIES;
}

#endif
