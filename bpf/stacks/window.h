/*
 * Reads words of the user stack, for a walk and for the check of a cached one.
 *
 * One read of user memory costs about as much as all the other work on ten frames. So a whole
 * window of the stack is read at once, and words are taken from that copy.
 */
#ifndef PMUD_BPF_STACKS_WINDOW_H
#define PMUD_BPF_STACKS_WINDOW_H

#include "bpf/stacks/scratch.h"

static __always_inline bool read_window(struct walk *walk, __u64 address, __u64 bytes)
{
	/* Or else the compiler checks a copy of `bytes`, and the verifier knows no bound. */
	barrier_var(bytes);
	if (bytes > WINDOW_BYTES)
		bytes = WINDOW_BYTES;
	walk->window_bytes = 0;
	if (bpf_probe_read_user(walk->window, bytes, (void *)address))
		return false;
	walk->window_start = address;
	walk->window_bytes = bytes;
	return true;
}

/*
 * Reads the stack from `address` on into the window, and returns whether it could.
 *
 * The read stops at the end of the page, because the next one may never have been touched. But if a
 * recent walk has ended nearby, then this one most likely ends there too, and one read takes it
 * all.
 */
__noinline int move_window(struct walk *walk, __u64 address)
{
	FIND_AGAIN(walk);
	__u64 bytes_to_end;

	if (!walk)
		return false;
	/* A saved frame pointer lies just below its return address, and is loaded after it. */
	address &= ~15ULL;
	bytes_to_end = walk->likely_end - address;
	if (bytes_to_end >= 16 && bytes_to_end <= WINDOW_BYTES) {
		if (read_window(walk, address, bytes_to_end & ~7ULL))
			return true;
	}
	return read_window(walk, address, PMUD_PAGE_BYTES - address % PMUD_PAGE_BYTES);
}

/* Makes sure that the window has the word at `address`, which must be aligned. */
static __always_inline bool bring_into_window(struct walk *walk, __u64 address)
{
	bool is_in_window = address - walk->window_start < walk->window_bytes;

	return __builtin_expect(is_in_window, true) || move_window(walk, address);
}

static __always_inline __u64 word_in_window(const struct walk *walk, __u64 address)
{
	/* The mask only proves to the verifier that the offset is aligned and in the window. */
	__u64 offset = (address - walk->window_start) & (WINDOW_BYTES - sizeof(__u64));

	return *(const __u64 *)((const void *)walk->window + offset);
}

#endif
