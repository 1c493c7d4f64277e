/*
 * What the BPF programs report to the daemon: the records in their ring, and the totals in their
 * maps.
 */
#ifndef PMUD_ABI_BPF_RECORDS_H
#define PMUD_ABI_BPF_RECORDS_H

#include <linux/types.h>

#include "abi/hits.h"
#include "abi/python.h"
#include "abi/stacks.h"
#include "abi/values.h"

/* The programs walk this many frames themselves. They copy a deeper stack for the daemon. */
#define PMUD_KERNEL_FRAMES 1024
#define PMUD_MAX_COPY_BYTES (1 << 20)
/* A hit refers only to chunks from the same period, so the daemon can forget older ones. */
#define PMUD_CHUNK_PERIOD_NS (1ULL << 29)
/* The sender remembers the last chunk of each address, modulo so many chunks. */
#define PMUD_REMEMBERED_CHUNKS 768
/* The sizes of the tables of Python's code objects and pieces that have been sent. */
#define PMUD_PYTHON_CODE_SLOTS 4096
#define PMUD_PYTHON_PIECE_SLOTS 16384

/* The hits of one probe on one CPU. Those that are neither lost nor skipped were delivered. */
struct pmud_hit_counts {
	__u64 hits;
	__u64 lost;    /* for lack of room or memory */
	__u64 skipped; /* by --sample or --max-rate */
};

/* The state of --sample and --max-rate for one probe, on all CPUs. See bpf/throttle.h. */
struct pmud_throttle {
	__u64 seen; /* the hits that --sample has chosen from */
	__u64 second_start_ns;
	__u64 hits_this_second;
	__u64 ran_away;
};

/*
 * The first byte of each record, and what the record consists of. The "details" of a hit are a
 * __u64 for each counter and then, if values are captured, a pmud_values.
 */
enum pmud_record_type {
	/* pmud_hit, its details, a __u32 for each frame. */
	PMUD_RECORD_HIT,
	/*
	 * pmud_hit, its details, a __u64 for each register and, except from the gate, the id of its
	 * Python frames. Its chunks came before it.
	 */
	PMUD_RECORD_COPIED_HIT,
	/* Like those two, but they only say which stack a stack_hash means. Ignore the details. */
	PMUD_RECORD_STACK,
	PMUD_RECORD_COPIED_STACK,
	/* pmud_hit, its details, a pmud_ending. */
	PMUD_RECORD_CALL,
	/* pmud_chunk. */
	PMUD_RECORD_CHUNK,
	/*
	 * pmud_chunk without its words. They are those that the thread last sent for the address.
	 */
	PMUD_RECORD_SAME_CHUNK,
	/* pmud_value_chunk, with as much data as it says. */
	PMUD_RECORD_VALUE_CHUNK,
	/* pmud_jump. */
	PMUD_RECORD_JUMP,
	/* pmud_python_piece. */
	PMUD_RECORD_PYTHON_PIECE,
};

struct pmud_hit {
	__u8 type;	/* enum pmud_record_type */
	__u8 stack_end; /* enum pmud_stack_end */
	__u16 frame_count;
	__u32 tid;
	__u64 time_ns;
	__u64 pc;
	/*
	 * The name by which groups and calls refer to the stack, or 0. An odd name is a hash of the
	 * frames, and lasts for the session. An even one serves a single call.
	 */
	__u64 stack_hash;
	__u32 pid;
	__u32 probe;
	__u32 cpu;
	__u32 cgroup; /* the low half of its id, which tells apart all those that exist at once */
	char comm[PMUD_COMM_BYTES];
};

/* An aligned part of the stack of the hit that has this tid and time. */
struct pmud_chunk {
	__u8 type;
	__u8 unused;
	__u16 cpu;
	__u32 tid;
	__u64 time_ns;
	__u64 address;
	__u64 hash;
	__u64 words[PMUD_CHUNK_BYTES / sizeof(__u64)];
};

/* What hits are grouped by. The daemon cuts the key short after the last field that is in use. */
struct pmud_group_key {
	__u32 probe;
	__u32 duration_bucket;
	__u64 stack_hash;
	__u32 pid;
	__u32 tid;
	char comm[PMUD_COMM_BYTES];
	__u8 unknown[PMUD_MAX_KEY_VALUES]; /* if set, the value only says why there is none */
	__u32 cgroup;
	__u64 values[PMUD_MAX_KEY_VALUES];
};

/*
 * The totals of one group on one CPU. The programs raise the count last, and the daemon reads it
 * first. So once the count covers every hit, the other totals do too.
 */
struct pmud_group {
	__u64 count;
	__u64 duration_ns;
	__u64 more_traps; /* those beyond the first of each call */
	__u64 steps;	  /* single steps. See PMUD_STEP. */
	__u64 sum;
	__u64 counters[PMUD_MAX_COUNTERS];
	__u64 max_ns;
	__u64 inverted_min_ns; /* the minimum with its bits inverted, so that it starts at 0 */
};

#endif
