/*
 * What --under remembers of a thread or a goroutine: which calls of the named functions are in
 * progress there. Both engines keep it in the same way.
 *
 * A call is noted at its function's entry, and forgotten at a `ret` with the same frame address.
 * That `ret` may be in a function that the call has reached by tail jumps, so jumps need no probe.
 *
 * An exception or longjmp passes no `ret`. So a noted call counts for a hit only if the hit is no
 * higher on the stack than its frame, and its return address is still there.
 */
#ifndef PMUD_ABI_UNDER_H
#define PMUD_ABI_UNDER_H

#include <linux/types.h>

/*
 * One would do for recursion, since the outermost call covers the others. More are needed for
 * fibers, which take turns in a thread.
 */
#define PMUD_UNDER_CALLS 64
#define PMUD_UNDER_GOROUTINES 262144

/*
 * Two stack addresses that are closer than this are taken to be on one stack. A call that begins
 * so near a noted one is covered by it. A hit so near above a noted call proves that it is over.
 */
#define PMUD_UNDER_NEAR_BYTES 4096

/* With a link register, the return address is sought in this much of the function's frame. */
#define PMUD_UNDER_SEARCH_BYTES 65536

struct pmud_under_call {
	/* The stack pointer at the entry. For a goroutine it is counted from its stack's end. */
	__u64 frame;
	__u64 return_address;
};

/* The calls are in no order. */
struct pmud_under_calls {
	__u64 count;
	struct pmud_under_call calls[PMUD_UNDER_CALLS];
};

/* Whether a word of the stack is the call's return address, or a uretprobe's stand-in for it. */
static inline int pmud_is_under_return(const struct pmud_under_call *call, __u64 word)
{
	return word && (word == call->return_address || word % 4096 == 0);
}

static inline void pmud_forget_under_call(struct pmud_under_calls *noted, __u64 index)
{
	noted->count--;
	noted->calls[index % PMUD_UNDER_CALLS] = noted->calls[noted->count % PMUD_UNDER_CALLS];
}

#endif
