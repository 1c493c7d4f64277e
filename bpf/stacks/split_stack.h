/*
 * Code built with -fsplit-stack grows its stack by segments, which lie anywhere. A copy of such a
 * stack has to go from each segment to the one before, by the header that libgcc gives each.
 */
#ifndef PMUD_BPF_SPLIT_STACK_H
#define PMUD_BPF_SPLIT_STACK_H

#include "bpf/session.h"

/* From the thread pointer to the stack's limit, which is in the same page as the header. */
#define SPLIT_STACK_LIMIT 0x70

/* In libgcc's struct stack_segment. */
#define SEGMENT_PREVIOUS 0
#define SEGMENT_SIZE 16
#define SEGMENT_OLD_SP 24
#define SEGMENT_HEADER_BYTES 56

static __always_inline __u64 end_of_segment(__u64 *buffer, __u64 segment)
{
	return segment + SEGMENT_HEADER_BYTES + user_word(buffer, segment + SEGMENT_SIZE);
}

/* The header of the segment that has `sp`, or 0 on an ordinary stack. arm64 has no such code. */
static __noinline __u64 segment_around(__u64 *buffer, __u64 sp)
{
	__u64 pointer = thread_pointer(bpf_get_current_task_btf());
	__u64 segment, end;

	if (PMUD_HAS_LINK || !pointer)
		return 0;
	segment = user_word(buffer, pointer + SPLIT_STACK_LIMIT) & ~(PMUD_PAGE_BYTES - 1);
	if (!segment || segment > sp)
		return 0;
	/* Another C library keeps something else in that word. A segment is whole pages. */
	end = end_of_segment(buffer, segment);
	return end > sp && end % PMUD_PAGE_BYTES == 0 ? segment : 0;
}

#endif
