/*
 * A thread's working memory for taking a stack.
 */
#ifndef PMUD_BPF_SCRATCH_H
#define PMUD_BPF_SCRATCH_H

#include "bpf/session.h"

#define WINDOW_BYTES 2048
#define REGIONS 8

/* Executable memory that a file backs. */
struct region {
	__u64 start;
	__u64 bytes;
	__u64 offset_minus_start;
	__u64 file_version;
};

struct walk {
	__u64 pc;
	__u64 sp;
	__u64 fp;
	__u64 fp_saved_at; /* if not 0, fp is to be loaded from there when it is needed */
	__u64 link;	   /* known in the first frame only */
	__u64 cfa;
	__u64 pc_kind;
	__u64 word; /* the result of the last load */

	/* The part of the stack that was read last. */
	__u64 window_start;
	__u64 window_bytes;
	__u8 window[WINDOW_BYTES + sizeof(__u64)]; /* so that any index can begin a word */

	/* The region of pc, and others that were used while the mappings had this version. */
	struct region region;
	struct region regions[REGIONS];
	__u64 regions_added;
	__u64 mappings_version;
};

struct scratch {
	struct walk walk;

	/* The record as it goes to the ring: `tail` has the details, then frames or registers. */
	struct pmud_hit hit;
	__u64 tail[MAX_DETAIL_WORDS + PMUD_KERNEL_FRAMES / 2];
};

_Static_assert(sizeof(struct scratch) < MAX_STORAGE_BYTES, "");

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct scratch);
} scratches SEC(".maps");

#endif
