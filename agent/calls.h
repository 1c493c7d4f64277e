/*
 * Pairs the entry of each call with its end. The rules are those that bpf/calls/calls.h explains,
 * so that a call ends in the same way under either engine.
 */
#ifndef PMUD_AGENT_CALLS_H
#define PMUD_AGENT_CALLS_H

#include <linux/types.h>

#include "abi/arch.h"
#include "abi/sites.h"
#include "agent/call_start.h"

/* Two values of jump_target that are not addresses. */
#define ANY_DESTINATION 1
#define OWN_ENTRY 2

/* Notes that the innermost call of this frame goes on in another function. */
static inline void note_tail_caller(struct pmud_thread *thread, struct pmud_agent_call *first)
{
	if (settings()->has_details)
		workspace_of(thread)->tail_caller =
			(struct tail_caller){first->frame, last_of_chain(first)->probe + 1};
}

/* A new frame at or above the tail caller's cannot be inside that call, so that call is over. */
static inline void forget_unwound_tail_caller(struct pmud_thread *thread, __u64 frame)
{
	if (settings()->has_details && frame >= workspace_of(thread)->tail_caller.frame)
		workspace_of(thread)->tail_caller.probe_plus_one = 0;
}

static inline void restore_tail_caller(struct pmud_thread *thread,
				       const struct pmud_agent_call *first)
{
	if (settings()->has_details)
		workspace_of(thread)->tail_caller =
			(struct tail_caller){details_of(first)->tail_caller_frame,
					     details_of(first)->details.tail_caller_plus_one};
}

/* One return ends a whole chain of tail calls. */
static inline void end_calls(struct pmud_thread *thread, struct pmud_agent_call *first,
			     __u64 first_start, const struct ending *ending)
{
	while (first->levels > 1) {
		struct pmud_agent_call *last = pop_call(first);

		report_call(thread, last, last->start, ending);
	}
	report_call(thread, first, first_start, ending);
	first->start = 0;
	first->levels = 0;
}

/* A new call from the same caller would look alike, so only a jump to here counts. */
static inline bool has_come_by_jump(const struct pmud_agent_call *first,
				    const struct pmud_hook *hook, const struct saved_thread *saved)
{
	if (pmud_agent_frame_is_gone(first, return_address_at_hook(saved)))
		return false;
	return first->jump_target == hook->pc || first->jump_target == ANY_DESTINATION ||
	       first->jump_target == OWN_ENTRY;
}

/* Deals with the calls that have the frame of an entry. Returns whether a new call begins. */
static inline bool make_room(struct pmud_thread *thread, struct pmud_agent_call *first,
			     const struct pmud_hook *hook, const struct saved_thread *saved)
{
	struct ending ending = {.how = PMUD_ENDED_TAIL_CALL};
	bool is_loop = first->jump_target == OWN_ENTRY;

	if (!first->start || !has_come_by_jump(first, hook, saved)) {
		__u64 start = __atomic_exchange_n(&first->start, 0, __ATOMIC_RELAXED);

		if (first->jumped != PMUD_HAS_JUMPED_TO_LOADER)
			ending.how = PMUD_ENDED_UNWOUND;
		if (read_shared(control()->lacks_exits))
			ending.how = PMUD_ENDED_PENDING;
		ending.tsc = read_tsc();
		if (start)
			end_calls(thread, first, start, &ending);
		first->levels = 0;
		return true;
	}
	first->jump_target = 0;
	if (is_loop)
		return false;
	if (first->jumped != PMUD_HAS_NOT_JUMPED)
		first->jumped = PMUD_HAS_JUMPED;
	if (first->levels == PMUD_AGENT_MAX_LEVELS) {
		struct pmud_agent_call *last = pop_call(first);

		ending.tsc = read_tsc();
		report_call(thread, last, last->start, &ending);
	}
	note_tail_caller(thread, first);
	return true;
}

static inline void handle_entry(struct pmud_thread *thread, const struct pmud_hook *hook,
				const struct saved_thread *saved)
{
	__u64 frame = sp_at_hook(saved) | thread->frame_tag;
	struct pmud_agent_call *first;
	struct pmud_agent_call *call;

	if (thread->looping_frame == frame) {
		thread->looping_frame = 0;
		return;
	}
	first = find_frame(frame, ADD_IF_ABSENT);
	if (first && first->levels && !make_room(thread, first, hook, saved))
		return;
	if (!first || !first->levels)
		forget_unwound_tail_caller(thread, frame);
	call = add_call(thread, first, hook, saved);
	if (!call)
		return;
	call->return_address = return_address_at_hook(saved);
	/* A function that runs on into the next one gets there without a jump that we could see. */
	if (hook->falls_through)
		first->jump_target = ANY_DESTINATION;
	else
		call->jump_target = 0;
	start_call(thread, call, hook, saved);
}

/* The load can fault only if the jump itself would. */
static inline __u64 destination_of(const struct pmud_hook *hook, const struct saved_thread *saved)
{
	__u64 address = register_value(hook, saved, hook->base) +
			register_value(hook, saved, hook->index) * hook->scale + hook->displacement;

	return hook->loads_target && address ? *(const __u64 *)address : address;
}

static inline bool is_followed(__u64 address)
{
	const struct pmud_agent *own = agent();

	for (__u64 place = pmud_agent_hash(address);; place++) {
		__u64 entry = own->followed[place & own->followed_mask];

		if (entry == 0 || entry == address)
			return entry != 0;
	}
}

/* The daemon will patch the exits there, for the calls that come later. */
static inline void report_destination(__u64 address)
{
	__u64 *entry = &control()->jumps[pmud_agent_hash(address) % PMUD_AGENT_JUMPS];

	if (read_shared(*entry) == address)
		return;
	write_shared(*entry, address);
	write_shared(control()->has_new_jumps, 1);
}

/* Notes where a jump takes the call. Returns false if its return cannot be seen from there. */
static inline bool follow_jump(struct pmud_agent_call *first, const struct pmud_hook *hook,
			       const struct saved_thread *saved)
{
	__u64 destination = destination_of(hook, saved);
	__s64 distance = destination - hook->pc;

	/* An indirect jump may stay within the function, as that of a `switch` does. */
	if (distance >= hook->own_start && distance < hook->own_end)
		return true;
	/* The import is not bound yet. The loader will look it up, and then jump to it. */
	if (hook->unbound && distance == hook->unbound) {
		first->jump_target = ANY_DESTINATION;
		first->jumped = PMUD_HAS_JUMPED_TO_LOADER;
		return hook->import_is_followed;
	}
	first->jump_target = destination;
	first->jumped = PMUD_HAS_JUMPED;
	if (is_followed(destination))
		return true;
	report_destination(destination);
	return false;
}

/* An unwound call stays in the table, and another function may reach an exit in its frame. */
static inline bool exit_belongs_to(const struct pmud_agent_call *first,
				   const struct pmud_hook *hook, const struct saved_thread *saved)
{
	if (hook->is_only_followed && first->jumped == PMUD_HAS_NOT_JUMPED)
		return false;
	return !pmud_agent_frame_is_gone(first, return_address_at_hook(saved));
}

static inline void handle_exit(struct pmud_thread *thread, const struct pmud_hook *hook,
			       const struct saved_thread *saved, __u32 flags)
{
	__u64 frame = sp_at_hook(saved) | thread->frame_tag;
	bool is_return = hook->exit == PMUD_EXIT_RETURN;
	struct pmud_agent_call *first;
	struct ending ending;

	if (!is_return && !jump_is_taken(hook, saved, flags))
		return;
	ending = prepare_ending(thread, is_return ? PMUD_ENDED_RETURN : PMUD_ENDED_TAIL_CALL, hook,
				saved);
	first = find_frame(frame, FAIL_IF_ABSENT);
	if (!first || !first->start) {
		/* A call that was skipped may loop too, and that is no new call either. */
		if (hook->exit == PMUD_EXIT_LOOP)
			thread->looping_frame = frame;
		return;
	}
	if (!exit_belongs_to(first, hook, saved))
		return;
	if (hook->exit == PMUD_EXIT_LOOP) {
		first->jump_target = OWN_ENTRY;
		return;
	}
	if (hook->exit == PMUD_EXIT_JUMP && follow_jump(first, hook, saved)) {
		if (first->jumped != PMUD_HAS_NOT_JUMPED && first->jump_target)
			note_tail_caller(thread, first);
		return;
	}
	stop_clock(thread, &ending);
	restore_tail_caller(thread, first);
	end_calls(thread, first, first->start, &ending);
}

/* The thread has no number any more, so its calls cannot be reported. They must not seem unwound.
 */
static inline void lose_calls_at_exit(const struct pmud_hook *hook,
				      const struct saved_thread *saved, __u32 flags)
{
	struct pmud_agent_call *first = find_frame(sp_at_hook(saved), FAIL_IF_ABSENT);

	if (hook->exit != PMUD_EXIT_RETURN && !jump_is_taken(hook, saved, flags))
		return;
	if (!first || !exit_belongs_to(first, hook, saved))
		return;
	if (__atomic_exchange_n(&first->start, 0, __ATOMIC_RELAXED))
		add_shared(control()->hits_of_unknown_threads, first->levels);
}

#endif
