/*
 * A thread's working memory for stacks, values and counters. It is not on the thread's stack, which
 * may be small. The daemon never reads it.
 */
#ifndef PMUD_AGENT_WORKSPACE_H
#define PMUD_AGENT_WORKSPACE_H

#include "abi/gate.h"
#include "abi/op_machine.h"
#include "abi/stacks.h"
#include "abi/under.h"
#include "agent/memory.h"
/* It needs __always_inline. */
#include "abi/python_walk.h"

#define RECENT_RULES 1024
#define RECENT_STACKS 8192
#define RECENT_MISSES 256
#define RECENT_CODE_SLOTS 1024
#define RECENT_PIECES 4096

/* See agent/target_memory.h. */
struct known_memory {
	/* These are valid during one hook. */
	__u64 sp;
	__u64 safe_start;
	__u64 safe_bytes;
	__u64 answered_block; /* the address of the block that the gate has read, or 0 */
	bool has_asked_for_bounds;

	struct pmud_stack_bounds own_stack;
	struct pmud_stack_bounds last_other_stack;
};

/* The latest reading that the gate has given. See agent/counters.h. */
struct last_reading {
	struct pmud_reading reading;
	__u64 tsc; /* 0 if there is none */
	__u64 switches;
};

/* The innermost call in progress that has made a tail call, and so is missing from the stack. */
struct tail_caller {
	__u64 frame;
	__u32 probe_plus_one;
};

/* The starts of abi/python.h that the thread has sent last. */
struct last_starts {
	__u64 id;
	__u64 salt;
	__u64 count;
	__u64 starts[PMUD_AGENT_FRAMES];
};

struct workspace {
	struct known_memory memory;
	__u64 last_serial;
	struct tail_caller tail_caller;
	struct last_reading last_reading;
	struct pmud_reading reading_at_exit;
	struct pmud_under_calls under;

	/* These belong to the hit that is being reported. */
	struct pmud_agent_details details;
	struct pmud_agent_key_details key;
	struct pmud_machine machine;
	__u64 registers[PMUD_REGISTERS];
	struct pmud_agent_stack stack;

	/* The rule that was last used at each place on the stack, as of this version of the rules.
	 */
	__u32 rules_version;
	struct pmud_rule recent_rules[RECENT_RULES];
	/* The key of the rule that the walk has lacked, or 0, and some that earlier walks have. */
	__u64 missing_rule;
	__u64 recent_misses[RECENT_MISSES];
	/* The lasting ids that this thread has defined, each at a place that its hash chooses. */
	__u64 recent_stacks[RECENT_STACKS];

	/* These are for agent/python.h. The first has the stack pointer of each frame of `stack`.
	 */
	__u64 frame_starts[PMUD_AGENT_FRAMES];
	bool has_met_python; /* one of those frames is in the interpreter */
	struct last_starts last_starts;
	__u32 python_epoch;
	struct python_walk python;
	struct known_codes python_codes[RECENT_CODE_SLOTS];
	__u64 python_pieces[RECENT_PIECES];
};

_Static_assert(sizeof(struct workspace) <= PMUD_AGENT_WORKSPACE_BYTES, "");

static inline struct workspace *workspace_of(struct pmud_thread *thread)
{
	return at_offset(thread, settings()->workspace_offset);
}

/* Returns a number that is never 0, and differs from the recent ones of the whole process. */
static inline __u64 next_serial(struct pmud_thread *thread)
{
	__u64 *last = &workspace_of(thread)->last_serial;

	/* A thread keeps its tid across an exec, so the count begins at a number that it never had.
	 */
	*last = *last ? *last + 1 : read_tsc();
	return (__u64)thread->tid << 40 | *last % (1ULL << 40);
}

#endif
