/*
 * Reports a call that has ended: it measures and filters the call, and then adds it to a group or
 * sends a record. What finds no room is counted as lost.
 */
#ifndef PMUD_AGENT_REPORT_H
#define PMUD_AGENT_REPORT_H

#include "agent/call_table.h"
#include "agent/hits.h"
#include "agent/why.h"

struct ended_call {
	const struct pmud_agent_call *call;
	const struct ending *ending;
	__u64 start;
	__u64 ticks;
	__u64 ns;
	__u32 hooks;
	bool may_have_had_events;
};

static __always_inline struct ended_call measure_call(struct pmud_thread *thread,
						      const struct pmud_agent_call *call,
						      __u64 start, const struct ending *ending)
{
	/* Two readings close together may be out of order. */
	__u64 ticks = ending->tsc > start ? ending->tsc - start : 0;
	struct ended_call ended = {call, ending, start, ticks, ticks_to_ns(ticks), 1, false};

	ended.may_have_had_events = may_have_had_events(thread, call, start, start + ticks);
	/* A fiber may end its call on another thread. */
	if (call->tid == thread->tid) {
		__u32 quarters = thread->hook_quarters - call->hook_quarters_at_entry;

		thread->open_calls--;
		if (quarters > PMUD_QUARTERS_PER_HOOK)
			ended.hooks = quarters / PMUD_QUARTERS_PER_HOOK;
	}
	return ended;
}

/* Applies --slower-than, and counts the calls for which it cannot tell. */
static inline bool passes_slower_than(struct pmud_thread *thread, const struct ended_call *ended)
{
	if (!settings()->slower_than_ns)
		return true;
	if (ended->ns <= settings()->slower_than_ns)
		return false;
	if (ended->ending->how != PMUD_ENDED_RETURN)
		thread->left_out.calls_not_timed++;
	return ended->ending->how == PMUD_ENDED_RETURN;
}

/* Call this only once for a call, since it may take a place among the slowest. */
static __always_inline bool may_join_group(struct pmud_thread *thread,
					   const struct ended_call *ended, __u64 ns)
{
	return settings()->output == PMUD_OUTPUT_GROUPS && ns <= ~0U &&
	       !is_among_slowest(thread, ns) && !ended->may_have_had_events;
}

/* `details` is NULL if hits have none. */
static __always_inline void send_call(struct pmud_thread *thread, const struct ended_call *ended,
				      const struct pmud_agent_details *details)
{
	struct pmud_agent_hit *record = begin_hit_record(thread, ended->call->probe);
	struct pmud_agent_call_end *end;

	if (!record)
		return;
	record->header.ended = ended->ending->how;
	record->start = ended->start;
	record->pc = ended->call->pc;
	record->tid = ended->call->tid;
	record->cpu = ended->call->cpu;
	end = (struct pmud_agent_call_end *)(record + 1);
	end->end = ended->start + ended->ticks;
	end->result = ended->ending->result;
	end->hooks = ended->hooks;
	end->watched = how_watched(thread, ended->call, ended->start);
	if (details)
		copy_words(end + 1, details, settings()->details_bytes);
	commit_record(thread, settings()->hit_bytes);
}

static inline void report_plain_call(struct pmud_thread *thread, const struct pmud_agent_call *call,
				     __u64 start, const struct ending *ending)
{
	struct ended_call ended = measure_call(thread, call, start, ending);
	__u64 ns = ending->how == PMUD_ENDED_RETURN ? ended.ns : 0;
	struct pmud_agent_group *group = NULL;

	if (!passes_slower_than(thread, &ended))
		return;
	/* A key has no room for the last kind of ending. */
	if (ending->how != PMUD_ENDED_PENDING && may_join_group(thread, &ended, ns))
		group = group_for(thread, group_key(call->probe, ending->how, ns), NULL);
	if (group)
		count_in_group(group, ns, ended.hooks);
	else
		send_call(thread, &ended, NULL);
}

static __attribute__((noinline)) void report_call_with_details(struct pmud_thread *thread,
							       const struct pmud_agent_call *call,
							       __u64 start,
							       const struct ending *ending)
{
	struct ended_call ended = measure_call(thread, call, start, ending);
	struct pmud_agent_details *details = &details_of(call)->details;
	bool has_returned = ending->how == PMUD_ENDED_RETURN;
	/* Counts belong to a thread, so a call that ends on another than it began on has none. */
	bool has_counts = has_returned && call->tid == thread->tid;
	bool may_join;

	if (!passes_slower_than(thread, &ended) ||
	    !finish_values(thread, &probe_numbered(call->probe)->program, details, ending,
			   ended.ns)) {
		drop_values(thread, details);
		return;
	}
	finish_counts(details_of(call), has_counts ? &workspace_of(thread)->reading_at_exit : NULL,
		      ended.ns);
	may_join = has_returned && may_join_group(thread, &ended, ended.ns);
	/* When most calls are rejected at their end, only those that pass get a stack. */
	if (settings()->takes_stacks_late && ending->exit && !details->stack_id &&
	    (settings()->by_stack || !may_join))
		details->stack_id = name_stack(thread, ending->exit, ending->saved, call->pc);
	if (may_join && add_details_to_group(thread, call->probe, details, ended.ns, ended.hooks))
		drop_values(thread, details);
	else
		send_call(thread, &ended, details);
}

static inline void report_call(struct pmud_thread *thread, const struct pmud_agent_call *call,
			       __u64 start, const struct ending *ending)
{
	if (settings()->has_details)
		report_call_with_details(thread, call, start, ending);
	else
		report_plain_call(thread, call, start, ending);
}

#endif
