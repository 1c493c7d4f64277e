/*
 * The memory that the patch engine adds to a traced process. The code in agent/ runs there at each
 * hit, and the daemon reads what it leaves.
 *
 *	private, read-only	shared with the daemon
 *	+------------------+	+--------------+---------------+-------+-------+---------+
 *	| struct pmud_agent|	| pmud_control | sample counts | rules | calls | details |
 *	+------------------+	+--------------+---------------+-------+-------+---------+
 *
 * These two are adjacent, so the agent finds everything from its own address. Each thread also has
 * a struct pmud_thread in further shared memory, with the rings and tables of abi/agent_records.h.
 * abi/patches.h describes the stubs.
 *
 * The target can write all that is shared, so the daemon trusts no number that it reads there.
 */
#ifndef PMUD_ABI_AGENT_H
#define PMUD_ABI_AGENT_H

#include <linux/types.h>

#include "abi/agent_records.h"
#include "abi/patches.h"

/* "pmudagt2". Change it with any change to the tables from which patches are taken off. */
#define PMUD_AGENT_MAGIC 0x3274676164756d70ULL

/* The gate of abi/gate.h is mapped over the second half of the code, which suits any size of page.
 */
#define PMUD_AGENT_GATE_OFFSET 65536
#define PMUD_AGENT_CODE_BYTES 131072
#define PMUD_AGENT_MAX_REGIONS 4096
#define PMUD_AGENT_MAX_THREADS 16384
#define PMUD_AGENT_MAX_FOLLOWED 262144
#define PMUD_AGENT_MAX_CALLS 262144
#define PMUD_AGENT_CALL_INDEXES 524288
#define PMUD_AGENT_MAX_LEVELS 16384
#define PMUD_AGENT_JUMPS 1024
#define PMUD_AGENT_MAX_PROBES 100000
#define PMUD_AGENT_MAX_OPS 262144
#define PMUD_AGENT_MAX_PATTERN_ENTRIES 262144
#define PMUD_AGENT_MAX_SEMAPHORES 4096
/* The room that a thread has for working on stacks, values and counters. See agent/workspace.h. */
#define PMUD_AGENT_WORKSPACE_BYTES 196608

/*
 * The daemon gives each thread a number as it begins: the thread's index plus 1, or this. On x86-64
 * it is in the GS base, which programs for Linux leave alone. Such a small number is no valid
 * address, so it is not mistaken for a program's own use of the register.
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
	__u64 capacity; /* in bytes. It is a power of two */
};

/* How many bytes the thread has written to a ring, and how many the daemon has read. */
struct pmud_ring {
	__u64 head __attribute__((aligned(64)));
	__u64 tail __attribute__((aligned(64)));
};

/* What the session wants. These never change. */
struct pmud_agent_settings {
	__u8 output; /* enum pmud_output */
	__u8 returns;
	__u8 has_marker_pairs;
	__u8 has_rdpid;
	__u8 needs_cpu; /* some calls will be shown one by one */
	__u8 explains_calls;
	__u32 sample_every;
	__u32 slowest_calls;
	__u64 slower_than_ns;
	__u64 ns_per_tick; /* of the TSC, with 32 bits after the point */

	/* Hits have a pmud_agent_details. The rest of this group matters only then. */
	__u8 has_details;
	__u8 has_programs;
	__u8 kept_registers;
	__u8 counter_count;
	__u8 counter_sources[PMUD_MAX_COUNTERS];
	/* Each of the counters stands still or follows the clock for as long as a thread has a CPU.
	 */
	__u8 counts_only_time;
	__u8 takes_stacks_late;
	__u8 reports_entries; /* see enum pmud_samples */
	__u8 by_stack;
	__u8 by_comm;
	__u8 key_values;
	__u8 has_sum;
	__u8 has_under; /* see abi/under.h */
	__u32 max_stack;
	__u32 max_value_bytes;

	/* How much of these structs the session uses. */
	__u32 details_bytes;
	__u32 call_details_bytes;
	__u32 group_bytes;
	/* The size of a record of the type PMUD_AGENT_HIT, and of a table with its groups. */
	__u32 hit_bytes;
	__u32 table_bytes;

	/* Offsets from the struct pmud_control. */
	__u64 rules_offset;
	__u64 call_index_offset;
	__u64 calls_offset;
	__u64 call_details_offset;
	/* Offsets from a struct pmud_thread. */
	struct pmud_ring_layout rings[PMUD_RINGS];
	__u64 counts_offset;
	__u64 tables_offset;
	__u64 slowest_offset;
	__u64 workspace_offset;
};

/* What to do at one probe, if hits have details or markers are paired. */
struct pmud_agent_probe {
	struct pmud_program program;
	/* These are as in struct pmud_site. The program was compiled for the moved site. */
	__u32 marker_pair;
	__u32 moved_by;
	__s32 stack_growth;
};

/* Where a thread's memory is, and how it passes the gate. */
struct pmud_thread_entry {
	__u64 address; /* of its struct pmud_thread, or 0 */
	__u64 answer_address;
	__u64 gate_key;
	__u64 gate_index;
};

/* A USDT marker's semaphore that the daemon has raised. An entry whose address is 0 is free. */
struct pmud_semaphore {
	__u64 address;
	__u64 inode; /* of the file that was mapped there */
};

struct pmud_agent {
	__u8 code[PMUD_AGENT_CODE_BYTES];
	__u64 magic;
	__u64 region_count;
	struct pmud_region regions[PMUD_AGENT_MAX_REGIONS];
	__u64 semaphore_count;
	struct pmud_semaphore semaphores[PMUD_AGENT_MAX_SEMAPHORES];

	struct pmud_agent_settings settings;
	struct pmud_thread_entry threads[PMUD_AGENT_MAX_THREADS];
	/* A hash table of the functions whose exits all have hooks. A free entry is 0. */
	__u64 followed_mask;
	__u64 followed[PMUD_AGENT_MAX_FOLLOWED];

	struct pmud_agent_probe probes[PMUD_AGENT_MAX_PROBES];
	struct pmud_op ops[PMUD_AGENT_MAX_OPS];
	__u32 patterns[PMUD_AGENT_MAX_PATTERN_ENTRIES];
} __attribute__((aligned(65536)));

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
	/* The daemon has no room for further lasting stacks, or for further groups. */
	__u32 wants_no_lasting_stacks;
	__u32 wants_no_new_groups;
	/* It is raised when unwind rules are withdrawn, because their code has been unmapped. */
	__u32 rules_version;
	/* It is raised when every piece of abi/python.h has to be sent again. */
	__u32 python_epoch;
	struct pmud_loaded_python python;

	/* The loader raises the first, and waits until the daemon has copied it to the second. */
	__u32 loader_requests __attribute__((aligned(64)));
	__u32 loader_answers;
	/* The hits of threads that have no struct pmud_thread. */
	__u64 hits_of_unknown_threads __attribute__((aligned(64)));
	__u32 calls_used;

	/* Where calls have jumped to, and could not be followed. A new entry raises the flag. */
	__u32 has_new_jumps;
	__u64 jumps[PMUD_AGENT_JUMPS];

	/* The arguments of the system calls that the daemon has the target make. */
	__u64 injected_arguments[32];

	struct pmud_thread_numbers thread_numbers;
};

/* The hits of one thread that became neither a record nor a part of a group. */
struct pmud_left_out {
	__u64 skipped;
	__u64 ring_was_full;
	__u64 in_signal_handler;
	__u64 calls_without_room;
	__u64 calls_not_timed; /* by --slower-than. These are not hits. */
	/* Nor are these: calls for --under that found no room, and those found unwound. */
	__u64 unnoted_under_calls;
	__u64 unwound_under_calls;
};

/*
 * A call's overhead is estimated from the hooks that ran during it. One that neither begins nor
 * ends a call reads no clock, and costs about a quarter as much as one that does.
 */
#define PMUD_QUARTERS_PER_HOOK 4

/* What a thread knows of the scheduler's events, for --why. See agent/why.h. */
struct pmud_agent_watch {
	/* The thread that has asked to be watched, and whether the kernel refused. */
	__u32 tid;
	__u32 was_refused;
	/* The counts of struct pmud_gate_answer, and when each was last found to have changed. */
	__u32 events;
	__u32 lost_events;
	__u64 event_tsc;
	__u64 loss_tsc;
};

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
	/* What own_thread_number gave as the hook began. On arm64 it may give none a moment later.
	 */
	__u32 number;
	__u32 pid;
	__u32 tid;
	__u32 has_hits;
	__u32 hook_quarters; /* see PMUD_QUARTERS_PER_HOOK */
	/* The kernel reads these two together. The second counts the times that the first left 0.
	 */
	__u32 open_calls;
	__u32 outermost_calls;
	__u32 current_table;
	__u32 current_ring;
	struct pmud_left_out left_out;
	struct pmud_agent_watch watch;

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
	union {
		__u64 jump_target;
		/* In any call of a pair of markers: how many end markers are not yet its own. */
		__u64 unpaired_begins;
	};
};

/* What was taken at a call's entry. It has the same number as its struct pmud_agent_call. */
struct pmud_agent_call_details {
	/* Until the call ends, its counts hold the totals of a pmud_reading, and this has the rest.
	 */
	__u8 failures[PMUD_MAX_COUNTERS];
	/* The frame of the call that tail_caller_plus_one is about. */
	__u64 tail_caller_frame;
	struct pmud_agent_details details;
};

#define PMUD_FRAME_TAG_SHIFT 48
/* Calls between two markers are paired by their thread. Their `frame` has this bit, and no address.
 */
#define PMUD_MARKER_FRAME (1ULL << 63)

static inline struct pmud_values *pmud_agent_values(const struct pmud_agent_settings *settings,
						    struct pmud_agent_details *details)
{
	return (struct pmud_values *)&details->words[settings->counter_count];
}

static inline __u64 *pmud_agent_comm(const struct pmud_agent_settings *settings,
				     struct pmud_agent_details *details)
{
	return &details->words[pmud_detail_words(settings->counter_count,
						 settings->kept_registers)];
}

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
