/*
 * The agent's part in --why. bpf/why/watched_threads.h has the kernel's.
 *
 * The kernel reads the thread's count of open calls whenever the thread leaves its CPU, so a call
 * takes no trap to say that it has begun. In turn the kernel counts the events that it has sent, in
 * the thread's answer. The agent looks at that count at each exit. It does not know when the count
 * changed, so a call may be taken to have had an event when it had none, but never the reverse.
 */
#ifndef PMUD_AGENT_WHY_H
#define PMUD_AGENT_WHY_H

#include "agent/gate.h"

/* What happened while no call was in progress concerns none. */
static __always_inline void skip_past_events(struct pmud_thread *thread,
					     const struct pmud_gate_answer *answer)
{
	thread->watch.events = read_shared(answer->events);
	thread->watch.lost_events = read_shared(answer->lost_events);
}

static __attribute__((noinline)) void ask_to_be_watched(struct pmud_thread *thread)
{
	const struct pmud_gate_answer *answer =
		ask_gate(thread, PMUD_ASK_TO_BE_WATCHED, (__u64)&thread->open_calls, 0);

	thread->watch.tid = thread->tid;
	thread->watch.was_refused = !answer;
	thread->watch.event_tsc = answer ? 0 : ~0ULL;
	thread->watch.loss_tsc = answer ? 0 : ~0ULL;
	if (answer)
		skip_past_events(thread, answer);
}

/* Call this before open_calls is raised. */
static __always_inline void watch_new_call(struct pmud_thread *thread)
{
	if (!settings()->explains_calls)
		return;
	thread->outermost_calls += !thread->open_calls;
	if (thread->watch.tid != thread->tid)
		ask_to_be_watched(thread);
	else if (!thread->open_calls && !thread->watch.was_refused)
		skip_past_events(thread, answer_of(thread));
}

static __attribute__((noinline)) void note_new_events(struct pmud_thread *thread, __u64 tsc)
{
	const struct pmud_gate_answer *answer = answer_of(thread);
	__u32 lost_events;

	thread->watch.events = read_shared(answer->events);
	thread->watch.event_tsc = tsc;
	lost_events = read_shared(answer->lost_events);
	if (lost_events != thread->watch.lost_events)
		thread->watch.loss_tsc = tsc;
	thread->watch.lost_events = lost_events;
}

/* Whether the daemon must see by itself a call that has just ended, at `end`. */
static __always_inline bool may_have_had_events(struct pmud_thread *thread,
						const struct pmud_agent_call *call, __u64 start,
						__u64 end)
{
	if (!settings()->explains_calls)
		return false;
	if (call->tid != thread->tid || thread->watch.was_refused)
		return true;
	if (read_shared(answer_of(thread)->events) != thread->watch.events)
		note_new_events(thread, end);
	return start <= thread->watch.event_tsc;
}

/* Call this after may_have_had_events. */
static inline enum pmud_watched how_watched(const struct pmud_thread *thread,
					    const struct pmud_agent_call *call, __u64 start)
{
	if (call->tid != thread->tid)
		return PMUD_WATCHED_ON_ONE_OF_ITS_THREADS;
	return start <= thread->watch.loss_tsc ? PMUD_WATCHED_WITH_LOSS : PMUD_WATCHED_WHOLLY;
}

#endif
