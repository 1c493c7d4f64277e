/*
 * A thread's working memory for taking a stack. It is apart from struct thread, so that a session
 * without stacks does not pay for it.
 */
#ifndef PMUD_BPF_STACKS_SCRATCH_H
#define PMUD_BPF_STACKS_SCRATCH_H

#include "bpf/session.h"

#define WINDOW_BYTES 2048
#define CACHED_REGIONS 8

/* A mapping of executable code from a file. */
struct region {
	__u64 start;
	__u64 bytes; /* 0 if this holds no region */
	/* Add this to an address to get its offset in the file. */
	__u64 offset_minus_start;
	__u64 file_version;
};

/* The state of a walk up the stack. */
struct walk {
	/* The registers of the frame that the walk has reached. */
	__u64 pc;
	__u64 sp;
	__u64 fp;
	__u64 fp_saved_at; /* if not 0, fp is to be loaded from there when it is needed */
	__u64 link;	   /* known in the first frame only */
	__u64 cfa;	   /* DWARF's canonical frame address, which becomes the caller's sp */
	__u64 pc_kind;	   /* enum pmud_pc_kind */

	/* A copy of the part of the stack that was read last. */
	__u64 window_start;
	__u64 window_bytes;
	__u64 window[WINDOW_BYTES / sizeof(__u64)];
	/* The stack pointer at which a recent walk ended, as a guide to how much to read. */
	__u64 likely_end;

	/* The region that contains pc. */
	struct region region;
	/* The regions of recent walks. They are valid while the mappings have this version. */
	struct region regions[CACHED_REGIONS];
	__u64 regions_added;
	__u64 mappings_version;

	/* The interpreter that the thread's stack has passed through, and the exec id then. */
	__u64 python_number_plus_one;
	__u64 python_bias;
	__u64 python_execs;
};

struct scratch {
	struct walk walk;

	/* The record for the ring. The details follow it, and then frames or registers. */
	struct pmud_hit hit;
	__u64 after_hit[MAX_DETAIL_WORDS + PMUD_KERNEL_FRAMES * sizeof(__u32) / sizeof(__u64)];
};

_Static_assert(sizeof(struct scratch) < MAX_STORAGE_BYTES, "too large for task storage");

WORKING_STORAGE(scratches, struct scratch);

#endif
