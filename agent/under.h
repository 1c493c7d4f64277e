/*
 * Applies --under, by the rules that abi/under.h explains.
 */
#ifndef PMUD_AGENT_UNDER_H
#define PMUD_AGENT_UNDER_H

#include "abi/arch.h"
#include "agent/target_memory.h"

#define NOT_UNDER (~0ULL)

/* Returns 0 if it cannot be read, as on the stack of a fiber that has been freed. */
static inline __u64 stack_word(struct known_memory *memory, __u64 address)
{
	const __u8 *bytes = bytes_at(memory, address - address % sizeof(__u64));

	return bytes ? *(const __u64 *)bytes : 0;
}

/* With a link register, the address is in that or anywhere between the frame and the hit. */
static inline bool has_return_address(struct known_memory *memory,
				      const struct pmud_under_call *call,
				      const struct saved_thread *saved)
{
	if (!PMUD_HAS_LINK)
		return pmud_is_under_return(call, stack_word(memory, call->frame));
	if (pmud_is_under_return(call, return_address_at_hook(saved)))
		return true;
	for (__u64 below = sizeof(__u64); below <= PMUD_UNDER_SEARCH_BYTES;
	     below += sizeof(__u64)) {
		__u64 address = call->frame - below;

		if (address < memory->sp)
			return false;
		if ((stack_word(memory, address) & pmud_address_mask()) == call->return_address)
			return true;
	}
	return true;
}

/* Returns how many bytes the hook is below the frame of a call in progress, or NOT_UNDER. */
static __attribute__((noinline)) __u64 review_under_calls(struct pmud_thread *thread,
							  const struct saved_thread *saved)
{
	struct workspace *work = workspace_of(thread);
	struct pmud_under_calls *noted = &work->under;
	__u64 sp = sp_at_hook(saved);

	begin_reading(&work->memory, sp);
	for (__u64 index = noted->count; index-- > 0;) {
		const struct pmud_under_call *call = &noted->calls[index % PMUD_UNDER_CALLS];

		if (sp > call->frame) {
			/* It may be on the stack of a fiber that is waiting for its turn. */
			if (sp - call->frame >= PMUD_UNDER_NEAR_BYTES)
				continue;
		} else if (has_return_address(&work->memory, call, saved)) {
			return call->frame - sp;
		}
		pmud_forget_under_call(noted, index);
		thread->left_out.unwound_under_calls++;
	}
	return NOT_UNDER;
}

static inline bool passes_under(struct pmud_thread *thread, const struct saved_thread *saved)
{
	if (!settings()->has_under)
		return true;
	return workspace_of(thread)->under.count && review_under_calls(thread, saved) != NOT_UNDER;
}

static __attribute__((noinline)) void begin_under_call(struct pmud_thread *thread,
						       const struct saved_thread *saved)
{
	struct pmud_under_calls *noted = &workspace_of(thread)->under;
	__u64 depth = review_under_calls(thread, saved);

	if (depth < PMUD_UNDER_NEAR_BYTES)
		return;
	if (noted->count >= PMUD_UNDER_CALLS) {
		if (depth == NOT_UNDER)
			thread->left_out.unnoted_under_calls++;
		return;
	}
	noted->calls[noted->count] =
		(struct pmud_under_call){sp_at_hook(saved), return_address_at_hook(saved)};
	noted->count++;
}

static __attribute__((noinline)) void end_under_call(struct pmud_thread *thread,
						     const struct saved_thread *saved)
{
	struct pmud_under_calls *noted = &workspace_of(thread)->under;

	for (__u64 index = 0; index < noted->count; index++) {
		if (noted->calls[index % PMUD_UNDER_CALLS].frame == sp_at_hook(saved)) {
			pmud_forget_under_call(noted, index);
			return;
		}
	}
}

#endif
