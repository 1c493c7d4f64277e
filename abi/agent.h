/*
 * The memory that the patch engine adds to a traced process. The code in agent/ runs there at each
 * hit, and the daemon reads what it leaves.
 *
 *	private, read-only	shared with the daemon
 *	+------------------+	+--------------+---------------+------------+-------+
 *	| struct pmud_agent|	| pmud_control | sample counts | call index | calls |
 *	+------------------+	+--------------+---------------+------------+-------+
 *
 * These two are adjacent, so the agent finds everything from its own address. Each thread also has
 * a struct pmud_thread in further shared memory. abi/patches.h describes the stubs.
 *
 * The target can write all that is shared, so the daemon trusts no number that it reads there.
 */
#ifndef PMUD_ABI_AGENT_H
#define PMUD_ABI_AGENT_H

#include <linux/types.h>

#include "abi/patches.h"

/* "pmudagt1". Change it with any change to pmud_region, pmud_undo or the place of the regions. */
#define PMUD_AGENT_MAGIC 0x3174676164756d70ULL

#define PMUD_AGENT_CODE_BYTES 16384
#define PMUD_AGENT_MAX_REGIONS 4096
#define PMUD_AGENT_MAX_THREADS 16384
#define PMUD_AGENT_MAX_FOLLOWED 262144
#define PMUD_AGENT_MAX_CALLS 262144
#define PMUD_AGENT_CALL_INDEXES 524288
#define PMUD_AGENT_MAX_LEVELS 16384
#define PMUD_AGENT_JUMPS 1024
#define PMUD_AGENT_GROUPS 10240
#define PMUD_AGENT_GROUP_INDEXES 32768

/*
 * A thread's GS base says which thread it is. Programs for Linux leave that register alone, and the
 * daemon sets it as each thread begins: to the thread's index plus 1, or to this. Such a small
 * number is no valid address, so it is not mistaken for a program's own use of the register.
 */
#define PMUD_AGENT_UNTRACED 0xffff

/*
 * A thread writes its records to a small ring. If that is full because the daemon is late, it
 * writes to a large one, whose pages the daemon frees again as it reads them.
 */
enum pmud_ring_number {
	PMUD_RING_USUAL,
	PMUD_RING_SPARE,
	PMUD_RINGS,
};

struct pmud_ring_layout {
	__u64 offset;
	__u64 capacity; /* in records. It is a power of two */
};

/* How many records the thread has written to a ring, and how many the daemon has read. */
struct pmud_ring {
	__u64 head __attribute__((aligned(64)));
	__u64 tail __attribute__((aligned(64)));
};

/* What the session wants. These never change. */
struct pmud_agent_settings {
	__u8 output; /* enum pmud_output */
	__u8 returns;
	__u8 has_rdpid;
	__u8 needs_cpu; /* some calls will be shown one by one */
	__u32 sample_every;
	__u32 slowest_calls;
	__u64 slower_than_ns;
	__u64 ns_per_tick; /* of the TSC, with 32 bits after the point */

	/* Offsets from the struct pmud_control. */
	__u64 call_index_offset;
	__u64 calls_offset;
	/* Offsets from a struct pmud_thread. */
	struct pmud_ring_layout rings[PMUD_RINGS];
	__u64 counts_offset;
	__u64 tables_offset;
	__u64 slowest_offset;
};

struct pmud_agent {
	__u8 code[PMUD_AGENT_CODE_BYTES];
	__u64 magic;
	__u64 region_count;
	struct pmud_region regions[PMUD_AGENT_MAX_REGIONS];

	struct pmud_agent_settings settings;
	/* The address of each struct pmud_thread, or 0. */
	__u64 threads[PMUD_AGENT_MAX_THREADS];
	/* A hash table of the functions whose exits all have hooks. A free entry is 0. */
	__u64 followed_mask;
	__u64 followed[PMUD_AGENT_MAX_FOLLOWED];
} __attribute__((aligned(4096)));

enum pmud_agent_state {
	PMUD_AGENT_MUTED,
	PMUD_AGENT_ARMED,
	/* No call begins any more, but those in progress may end. */
	PMUD_AGENT_CLOSING,
	/* The same, and a thread waits at the end of a hit, so that it can be stopped there. */
	PMUD_AGENT_PAUSING,
};

/* The kernel sets this bit in `owner` when the daemon dies. It is FUTEX_OWNER_DIED. */
#define PMUD_OWNER_DIED 0x40000000

struct pmud_control {
	__u32 owner; /* a robust futex that the daemon holds */
	__u32 state; /* enum pmud_agent_state */
	/* Some exits have just lost their hooks, so a call that seems unwound may have returned. */
	__u32 lacks_exits;

	/* The loader raises the first, and waits until the daemon has copied it to the second. */
	__u32 loader_requests __attribute__((aligned(64)));
	__u32 loader_answers;
	/* The hits of threads that have no struct pmud_thread. */
	__u64 hits_of_unknown_threads;
	__u32 calls_used;

	/* Where calls have jumped to, and could not be followed. A new entry raises the flag. */
	__u32 has_new_jumps;
	__u64 jumps[PMUD_AGENT_JUMPS];
};

/* One hit, or one whole call. Times are readings of the TSC. */
struct pmud_agent_record {
	__u64 start;
	__u64 end;
	__u64 pc;
	__u64 result;
	__u32 probe;
	__u32 tid;
	__u32 hooks; /* how many the duration includes */
	__u16 cpu;
	__u8 ended; /* enum pmud_ended */
};

/* A group's key has the probe in its high bits, then the ending, and then the duration's bucket. */
#define PMUD_KEY_ENDING_SHIFT 10
#define PMUD_KEY_PROBE_SHIFT 12

struct pmud_agent_group {
	__u32 key;
	__u32 min_ns;
	__u32 max_ns;
	__u64 count;
	__u64 duration_ns;
	__u64 hooks;
};

/* A thread has two of these. When one is full it turns to the other, and the daemon empties it. */
struct pmud_group_table {
	__u32 used;
	__u32 is_full;
	/* A hash table of indexes into `groups`, plus 1. */
	__u16 index[PMUD_AGENT_GROUP_INDEXES];
	struct pmud_agent_group groups[PMUD_AGENT_GROUPS];
};

/* The hits of one thread that became neither a record nor a part of a group. */
struct pmud_left_out {
	__u64 skipped;
	__u64 ring_was_full;
	__u64 in_signal_handler;
	__u64 calls_without_room;
	__u64 calls_not_timed; /* by --slower-than. These are not hits. */
};

/*
 * A call's overhead is estimated from the hooks that ran during it. One that neither begins nor
 * ends a call reads no clock, and costs about a quarter as much as one that does.
 */
#define PMUD_QUARTERS_PER_HOOK 4

struct pmud_thread {
	/* While the thread is in the agent, this is the stack pointer at the hook. Otherwise 0. */
	__u64 busy_sp;
	/* The alternate stack of a signal handler that has interrupted the agent. */
	__u64 handler_stack_start;
	__u64 handler_stack_end;
	/* This keeps the frames of a vfork child apart from its parent's, on the same stack. */
	__u64 frame_tag;
	/* In this frame, a call that is not in the table is about to loop back to its entry. */
	__u64 looping_frame;
	__u32 tid;
	__u32 has_hits;
	__u32 hook_quarters; /* see PMUD_QUARTERS_PER_HOOK */
	__u32 open_calls;
	__u32 current_table;
	struct pmud_left_out left_out;

	struct pmud_ring rings[PMUD_RINGS];
};

/* Where a call has gone by its last tail jump. */
enum pmud_agent_jumped {
	PMUD_HAS_NOT_JUMPED,
	PMUD_HAS_JUMPED,
	/* It has jumped to an import that was not bound yet, so its return may not be seen. */
	PMUD_HAS_JUMPED_TO_LOADER,
};

/*
 * A call in progress. An entry keeps its frame for good, and serves each call that has that frame.
 * A chain of tail calls shares a frame. The first call is the one in the index, and the others hang
 * from it. Entries are numbered from 1.
 */
struct pmud_agent_call {
	__u64 frame; /* the stack pointer at the entry, with the thread's frame_tag */
	/*
	 * It is 0 unless the entry is complete and its call has yet to be reported. The daemon too
	 * reports calls whose frame is gone. Whoever takes the first call's start reports the
	 * chain.
	 */
	__u64 start;
	__u64 pc;
	__u32 tid;
	__u32 hook_quarters_at_entry;
	__u32 next; /* the entry for the next call of the chain, once one has been needed */
	__u32 link; /* in the first call, the last of the chain; in another, the one before it */
	__u32 probe : 24;
	__u32 jumped : 8; /* enum pmud_agent_jumped */
	__u16 cpu;

	/* These, and `jumped`, are used only in the first call. */
	__u16 levels; /* the length of the chain, which is 0 if no call is in progress */
	__u64 return_address;
	__u64 jump_target;
};

#define PMUD_FRAME_TAG_SHIFT 48

static inline __u64 pmud_agent_hash(__u64 number)
{
	return number * 0x9e3779b97f4a7c15ULL >> 32;
}

/* `word` is what now stands where the call's return address was. Does it prove the call over? */
static inline int pmud_agent_frame_is_gone(const struct pmud_agent_call *first, __u64 word)
{
	/* Another tool's uretprobe replaces the address by that of a page. */
	int may_be_trampoline = word != 0 && word % 4096 == 0;

	return word != first->return_address && !may_be_trampoline;
}

#endif
