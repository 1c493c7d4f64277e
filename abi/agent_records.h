/*
 * What the agent leaves for the daemon in a thread's memory: records in its rings, and totals in
 * its tables. Times are readings of the TSC.
 */
#ifndef PMUD_ABI_AGENT_RECORDS_H
#define PMUD_ABI_AGENT_RECORDS_H

#include <linux/types.h>

#include "abi/hash.h"
#include "abi/hits.h"
#include "abi/python.h"
#include "abi/values.h"

/* The agent walks this many frames itself. It has the kernel copy a deeper stack. */
#define PMUD_AGENT_FRAMES 1024
#define PMUD_AGENT_MAX_RECORD_BYTES 4160
#define PMUD_AGENT_GROUPS 10240
#define PMUD_AGENT_GROUP_INDEXES 32768

/* What each type of record consists of. A record is whole words, and never wraps round its ring. */
enum pmud_agent_record_type {
	/* pmud_agent_hit. With returns a pmud_agent_call_end follows, and then any details. */
	PMUD_AGENT_HIT = 1,
	/* pmud_agent_stack. It says which frames an id stands for. */
	PMUD_AGENT_STACK,
	/* pmud_agent_copied_stack. */
	PMUD_AGENT_COPIED_STACK,
	/* pmud_agent_value_chunk. */
	PMUD_AGENT_VALUE_CHUNK,
	/* pmud_agent_reference, with the serial of chunks for which no hit will come. */
	PMUD_AGENT_UNUSED_CHUNKS,
	/* Only a header. The next record is at the start of the ring. */
	PMUD_AGENT_END_OF_RING,
	/* Only a header. The next record is in the thread's other ring. */
	PMUD_AGENT_OTHER_RING,
	/* pmud_python_piece. */
	PMUD_AGENT_PYTHON_PIECE,
};

struct pmud_agent_header {
	__u8 type;
	__u8 ended; /* enum pmud_ended, for a call */
	__u16 bytes;
	__u32 probe;
};

struct pmud_agent_hit {
	struct pmud_agent_header header;
	__u32 tid;
	__u32 cpu;
	__u64 start;
	__u64 pc;
};

struct pmud_agent_call_end {
	__u64 end;
	__u64 result;
	__u32 hooks;   /* how many the duration includes */
	__u32 watched; /* enum pmud_watched */
};

/*
 * A hit has these if the session takes stacks, values or counters. They are cut short after the
 * last word that the session uses. Those are the counts, then a pmud_values, and then the thread's
 * name.
 */
struct pmud_agent_details {
	/* An odd id is a hash of the frames, and lasts. An even one serves one hit. 0 is no stack.
	 */
	__u64 stack_id;
	__u32 tail_caller_plus_one;
	__u32 has_value_chunks;
	__u64 words[PMUD_MAX_COUNTERS + (sizeof(struct pmud_values) + PMUD_COMM_BYTES) / 8];
};

struct pmud_agent_stack {
	struct pmud_agent_header header;
	__u64 id;
	__u32 end; /* enum pmud_stack_end */
	__u32 frame_count;
	__u32 frames[PMUD_AGENT_FRAMES]; /* it is cut short after the last */
};

/* The kernel has just copied the stack that has this id. */
struct pmud_agent_copied_stack {
	struct pmud_agent_header header;
	__u64 id;
	__u64 python_id; /* that of its Python frames, or 0 */
};

struct pmud_agent_reference {
	struct pmud_agent_header header;
	__u64 number;
};

struct pmud_agent_value_chunk {
	struct pmud_agent_header header;
	struct pmud_value_chunk chunk; /* it is cut short after its data */
};

static inline __u64 pmud_whole_words(__u64 bytes)
{
	return (bytes + 7) / 8 * 8;
}

static inline __u64 pmud_agent_stack_bytes(__u64 frame_count)
{
	return pmud_whole_words(__builtin_offsetof(struct pmud_agent_stack, frames) +
				frame_count * sizeof(__u32));
}

static inline __u64 pmud_agent_chunk_bytes(__u64 data_bytes)
{
	return pmud_whole_words(__builtin_offsetof(struct pmud_agent_value_chunk, chunk.data) +
				data_bytes);
}

/* Two chains of hashing run side by side, because each multiplication waits for the one before. */
static inline __u64 pmud_lasting_stack_id(const struct pmud_agent_stack *stack)
{
	const __u32 *frames = stack->frames;
	__u64 hashes[2] = {stack->frame_count, ~(__u64)stack->end};
	__u32 i = 0;

	for (; i + 4 <= stack->frame_count; i += 4) {
		hashes[0] = pmud_mix(hashes[0], frames[i] | (__u64)frames[i + 1] << 32);
		hashes[1] = pmud_mix(hashes[1], frames[i + 2] | (__u64)frames[i + 3] << 32);
	}
	hashes[0] = pmud_mix(hashes[0], 1ULL << 63);
	for (; i < stack->frame_count; i++)
		hashes[0] = pmud_mix(hashes[0], frames[i]);
	return pmud_mix(pmud_mix(0, hashes[1]), hashes[0]) | 1;
}

/* A group's key has the probe in its high bits, then the ending, and then the duration's bucket. */
#define PMUD_KEY_ENDING_SHIFT 10
#define PMUD_KEY_PROBE_SHIFT 12

/* The rest of the key, if hits have details. What the session does not group by is 0. */
struct pmud_agent_key_details {
	__u64 stack_id;
	__u32 tail_caller_plus_one;
	__u8 unknown[PMUD_MAX_KEY_VALUES];
	__u64 values[PMUD_MAX_KEY_VALUES];
	__u64 comm[PMUD_COMM_BYTES / 8];
};

/* If hits have no details, it is cut short after `hooks`, and otherwise after its last counter. */
struct pmud_agent_group {
	__u32 key;
	__u32 min_ns;
	__u32 max_ns;
	__u64 count;
	__u64 duration_ns;
	__u64 hooks;

	struct pmud_agent_key_details key_details;
	__u64 sum;
	__u64 counters[PMUD_MAX_COUNTERS];
};

/*
 * A thread has two of these. When one is full it turns to the other, and the daemon empties it.
 * Each is followed by PMUD_AGENT_GROUPS groups.
 */
struct pmud_group_table {
	__u32 used;
	__u32 is_full;
	/* A hash table of the groups' indexes, plus 1. */
	__u16 index[PMUD_AGENT_GROUP_INDEXES];
};

#endif
