/*
 * What the BPF programs report to the daemon: the records in their ring, and the totals in their
 * maps.
 */
#ifndef PMUD_ABI_BPF_RECORDS_H
#define PMUD_ABI_BPF_RECORDS_H

#include <linux/types.h>

#include "abi/hits.h"
#include "abi/stacks.h"
#include "abi/values.h"

/* The kernel walks this deep by itself, and copies a deeper stack for the daemon. */
#define PMUD_KERNEL_FRAMES 1024
#define PMUD_MAX_COPY_BYTES (1 << 20)
/* A hit refers only to chunks from the same period, so the daemon can forget older ones. */
#define PMUD_CHUNK_PERIOD_NS (1ULL << 29)

/* For one probe on one CPU. */
struct pmud_hit_counts {
	__u64 hits;
	__u64 lost;
	__u64 skipped;
};

/* For one probe on all CPUs: what --sample and --max-rate need. */
struct pmud_throttle {
	__u64 seen;
	__u64 second_start_ns;
	__u64 hits_this_second;
	__u64 ran_away;
};

/*
 * A hit's "details" are a __u64 for each counter and then, if slots are kept, a pmud_values.
 */
enum pmud_record_type {
	/* pmud_hit, its details, a __u32 for each frame. */
	PMUD_RECORD_HIT,
	/* pmud_hit, its details, a __u64 for each register. Its chunks came before it. */
	PMUD_RECORD_COPIED_HIT,
	/* As those two, but only to say which stack a stack_hash means. The details are void. */
	PMUD_RECORD_STACK,
	PMUD_RECORD_COPIED_STACK,
	/* pmud_hit, its details, a pmud_ending. */
	PMUD_RECORD_CALL,
	/* pmud_chunk. */
	PMUD_RECORD_CHUNK,
	/* pmud_chunk without its bytes, which the thread last sent for the same address. */
	PMUD_RECORD_SAME_CHUNK,
	/* pmud_value_chunk, with as much data as it says. */
	PMUD_RECORD_VALUE_CHUNK,
	/* pmud_jump. */
	PMUD_RECORD_JUMP,
};

struct pmud_hit {
	__u8 type;
	__u8 stack_end;
	__u16 frame_count;
	__u32 tid;
	__u64 time_ns;
	__u64 pc;
	/*
	 * If not 0, what groups and calls name the stack by. An odd one is a hash of the frames,
	 * and lasts. An even one serves a single call.
	 */
	__u64 stack_hash;
	__u32 pid;
	__u32 probe;
	__u64 cpu;
	char comm[PMUD_COMM_BYTES];
};

/* An aligned piece of the stack of the hit that has this tid and time. */
struct pmud_chunk {
	__u8 type;
	__u8 unused[3];
	__u32 tid;
	__u64 time_ns;
	__u64 address;
	__u64 hash;
	__u64 words[PMUD_CHUNK_BYTES / sizeof(__u64)];
};

/* The daemon cuts the key short after the last field that is in use. */
struct pmud_group_key {
	__u32 probe;
	__u32 duration_bucket;
	__u64 stack_hash;
	__u32 pid;
	__u8 unknown[PMUD_MAX_KEY_VALUES];
	char comm[PMUD_COMM_BYTES];
	__u64 values[PMUD_MAX_KEY_VALUES];
};

/* The count is raised last and read first, so no total is left over once the count is whole. */
struct pmud_group {
	__u64 count;
	__u64 duration_ns;
	__u64 more_traps; /* than one a call */
	__u64 steps;
	__u64 sum;
	__u64 counters[PMUD_MAX_COUNTERS];
	__u64 max_ns;
	__u64 inverted_min_ns; /* so that 0 means none yet */
};

#endif
