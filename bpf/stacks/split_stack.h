/*
 * Finds the segments of a split stack.
 *
 * Code built with -fsplit-stack grows its stack by segments, which can lie anywhere in memory.
 * libgcc begins each with a header that points to the previous one. stack_copy.h follows those
 * pointers to copy the whole stack.
 */
#ifndef PMUD_BPF_STACKS_SPLIT_STACK_H
#define PMUD_BPF_STACKS_SPLIT_STACK_H

#include "bpf/session.h"

/*
 * The word at this offset from the thread pointer holds the stack's limit. The limit is in the same
 * page as the header of the current segment.
 */
#define SPLIT_STACK_LIMIT 0x70

/* Offsets in libgcc's struct stack_segment. */
#define SEGMENT_PREVIOUS 0
#define SEGMENT_SIZE 16
#define SEGMENT_OLD_SP 24
#define SEGMENT_HEADER_BYTES 56

static __always_inline __u64 end_of_segment(__u64 *buffer, __u64 segment)
{
	return segment + SEGMENT_HEADER_BYTES + user_word(buffer, segment + SEGMENT_SIZE);
}

/* Returns the header of the segment that contains `sp`, or 0 on an ordinary stack. */
static __noinline __u64 segment_around(__u64 *buffer, __u64 sp)
{
	__u64 pointer = thread_pointer(bpf_get_current_task_btf());
	__u64 limit, segment, end;

	/* Compilers have no -fsplit-stack for arm64. */
	if (PMUD_HAS_LINK || !pointer)
		return 0;
	limit = user_word(buffer, pointer + SPLIT_STACK_LIMIT);
	segment = limit & ~(PMUD_PAGE_BYTES - 1);
	if (!segment || segment > sp)
		return 0;
	/* Another C library keeps something else in that word. A real segment is whole pages. */
	end = end_of_segment(buffer, segment);
	return end > sp && end % PMUD_PAGE_BYTES == 0 ? segment : 0;
}

#endif
