/*
 * Begins a call, at a function's entry or at a begin marker, and prepares for its end.
 */
#ifndef PMUD_AGENT_CALL_START_H
#define PMUD_AGENT_CALL_START_H

#include "agent/report.h"

static __attribute__((noinline)) bool entry_passes_filter(struct pmud_thread *thread,
							  const struct pmud_hook *hook,
							  const struct saved_thread *saved)
{
	if (!passes_under(thread, saved))
		return false;
	begin_reading(&workspace_of(thread)->memory, sp_at_hook(saved));
	return passes_filter(thread, hook, saved);
}

/*
 * Adds a call to the chain that `first` begins, which is NULL if the table is full. Returns NULL if
 * the call is filtered out, skipped or lost.
 */
static __always_inline struct pmud_agent_call *add_call(struct pmud_thread *thread,
							struct pmud_agent_call *first,
							const struct pmud_hook *hook,
							const struct saved_thread *saved)
{
	struct pmud_agent_call *call;

	if (!is_armed() || (settings()->has_details && !entry_passes_filter(thread, hook, saved)) ||
	    is_skipped(thread, hook->probe))
		return NULL;
	call = first ? push_call(first) : NULL;
	if (!call) {
		thread->left_out.calls_without_room++;
		return NULL;
	}
	call->probe = hook->probe;
	call->jumped = PMUD_HAS_NOT_JUMPED;
	call->pc = hook->pc;
	call->tid = thread->tid;
	thread->hook_quarters += PMUD_QUARTERS_PER_HOOK - 1;
	call->hook_quarters_at_entry = thread->hook_quarters;
	if (settings()->needs_cpu)
		call->cpu = read_cpu();
	watch_new_call(thread);
	thread->open_calls++;
	return call;
}

static __attribute__((noinline)) void take_details_at_entry(struct pmud_thread *thread,
							    const struct pmud_agent_call *call,
							    const struct pmud_hook *hook,
							    const struct saved_thread *saved)
{
	const struct tail_caller *tail_caller = &workspace_of(thread)->tail_caller;
	struct pmud_agent_call_details *own = details_of(call);
	/* At an end marker, the stack is no longer that of the begin marker. */
	bool is_late = settings()->takes_stacks_late && !probe_numbered(hook->probe)->marker_pair;

	take_details(thread, hook, &own->details);
	if (settings()->max_stack && !is_late)
		own->details.stack_id = name_stack(thread, hook, saved, hook->pc);
	own->details.tail_caller_plus_one = tail_caller->probe_plus_one;
	own->tail_caller_frame = tail_caller->frame;
	if (settings()->counter_count)
		read_totals(thread, own->details.words, own->failures);
}

/* The counters and the clock come last, so that the call includes little of our work. */
static __always_inline void start_call(struct pmud_thread *thread, struct pmud_agent_call *call,
				       const struct pmud_hook *hook,
				       const struct saved_thread *saved)
{
	if (settings()->has_details)
		take_details_at_entry(thread, call, hook, saved);
	keep_order();
	write_shared(call->start, read_tsc());
}

static __attribute__((noinline)) void prepare_details_at_exit(struct pmud_thread *thread,
							      struct ending *ending)
{
	struct workspace *work = workspace_of(thread);

	if (settings()->counter_count && ending->how == PMUD_ENDED_RETURN && thread->open_calls) {
		ending->tsc = read_tsc();
		read_totals(thread, work->reading_at_exit.totals, work->reading_at_exit.failures);
	}
	begin_reading(&work->memory, sp_at_hook(ending->saved));
}

/*
 * Call this at an exit before the call is looked up. That takes a varying number of instructions,
 * which the counters must not see. It reads the clock only if it reads them.
 */
static __always_inline struct ending prepare_ending(struct pmud_thread *thread, enum pmud_ended how,
						    const struct pmud_hook *hook,
						    const struct saved_thread *saved)
{
	/* At a return, `base` is the register that has the result. That is nearly always 0. */
	__u8 result = hook->exit == PMUD_EXIT_RETURN ? hook->base : PMUD_REG_RESULT;
	struct ending ending = {how, 0, register_value(hook, saved, result), hook, saved};

	if (settings()->has_details)
		prepare_details_at_exit(thread, &ending);
	return ending;
}

static __always_inline void stop_clock(struct pmud_thread *thread, struct ending *ending)
{
	if (!ending->tsc)
		ending->tsc = read_tsc();
	thread->hook_quarters += PMUD_QUARTERS_PER_HOOK - 1;
}

#endif
