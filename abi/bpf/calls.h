/*
 * What the programs and the daemon must agree on about the calls that are under way.
 */
#ifndef PMUD_ABI_BPF_CALLS_H
#define PMUD_ABI_BPF_CALLS_H

#include "abi/bpf/records.h"
#include "abi/sites.h"

#define PMUD_NEAR_CALLS 16384
#define PMUD_FAR_CALLS (1 << 20)
/* Calls that share one frame: a chain of tail calls, or nested markers. */
#define PMUD_MAX_LEVELS 16384
#define PMUD_MAX_JUMP_TARGETS 262144

/* Names a place in a file, in the table of jump targets. */
static inline __u64 pmud_target_key(__u64 file_version, __u64 offset)
{
	return pmud_rule_key(file_version, offset, 0);
}

enum pmud_target_state {
	PMUD_TARGET_REPORTED,
	PMUD_TARGET_FOLLOWED,
};

/* Asks the daemon to probe the exits of the code at an address. */
struct pmud_jump {
	__u8 type;
	__u32 pid;
	__u64 address;
	__u64 key;
};

struct pmud_ending {
	/* Of a call that was still in progress, its age, or 0 if that is unknown. */
	__u64 duration_ns;
	__u64 weights; /* of the sites that the thread hit in that time */
	__u32 ended;
	__u32 tail_caller_plus_one;
};

/* In a group's key, tail_caller_plus_one stands above these bits of duration_bucket. */
#define PMUD_BUCKET_BITS 10

/*
 * The innermost call of a thread that has left its function by a jump and is still under way. It is
 * on no stack, so the calls within it must name it, or a profile would count their time twice.
 * Under a uretprobe any call may have jumped, and the reader sees from the stack whether it has.
 */
struct pmud_tail_caller {
	__u64 frame;
	__u32 probe_plus_one; /* 0 if there is none */
};

/* What a thread remembers of its jumps from one hit to the next. */
struct pmud_jump_history {
	struct pmud_tail_caller tail_caller;
	/* A call that is not in the table is about to loop back to its entry, in this frame. */
	__u64 looping_frame;
};

enum pmud_frame_kind {
	/* `place` is the stack pointer at the entry. */
	PMUD_FRAME_NATIVE,
	/* `owner` is the goroutine, and `place` counts down from the end of its stack. */
	PMUD_FRAME_GO,
	/* `owner` is the thread, and `place` the pair. */
	PMUD_FRAME_MARKER,
};

/* In Go's runtime.g. */
#define PMUD_GO_STACK_START 0
#define PMUD_GO_STACK_END 8
/* All ones, except on the stacks that belong to a thread. */
#define PMUD_GO_C_STACK_GUARD 24

struct pmud_call_key {
	__u32 pid;
	__u16 kind;
	__u16 level;
	__u64 place;
	__u64 owner;
};

/* A thread's counts since it began. */
struct pmud_reading {
	__u8 failures[PMUD_MAX_COUNTERS];
	__u64 totals[PMUD_MAX_COUNTERS];
};

enum pmud_jumped {
	PMUD_JUMPED_NOWHERE,
	PMUD_JUMPED_TO_FOLLOWED,
	/* Its return may or may not be seen. */
	PMUD_JUMPED_BLINDLY,
};

/* Values of jump_target that are no address. */
#define PMUD_ANY_TARGET 1
#define PMUD_OWN_ENTRY 2

struct pmud_call_state {
	/* 0 if no call is under way. Whoever changes it to 0 reports the call. */
	__u64 serial;
	__u64 return_address; /* 0 if it was not read */
	__u64 weights_before;
	/* What the thread's exit found: when it was, and an enum pmud_ended unless that is 0. */
	__u64 exit_ns;
	__u8 fate;
	__u32 held_value_chunks;
	/* The thread's, when this call began. */
	struct pmud_tail_caller tail_caller;
	/* Of markers: the begins within this call that have no call, and whose ends are to come. */
	__u32 unpaired_begins;

	/* These three are kept at level 0, for all levels. */
	__u8 jumped;
	__u16 levels;
	__u64 jump_target;

	struct pmud_reading reading;
};

/* The daemon sizes the tables for the details that are in use. */
struct pmud_call {
	struct pmud_call_state state;
	struct pmud_hit hit;
	__u64 details[PMUD_MAX_COUNTERS + sizeof(struct pmud_values) / sizeof(__u64)];
};

/* A uretprobe's trampoline is at the start of a page. */
static inline int pmud_may_be_trampoline(__u64 address)
{
	return address && address % PMUD_PAGE_BYTES == 0;
}

/* Whether what is now in the place of a call's return address proves that the frame is gone. */
static inline int pmud_frame_is_gone(const struct pmud_call_state *call, __u64 word)
{
	return (word != call->return_address || !word) && !pmud_may_be_trampoline(word);
}

/* How a call ended whose frame is gone, though no exit was seen. */
static inline __u8 pmud_unseen_end(const struct pmud_call_state *call)
{
	if (call->fate)
		return call->fate;
	return call->jumped == PMUD_JUMPED_BLINDLY ? PMUD_ENDED_TAIL_CALL : PMUD_ENDED_UNWOUND;
}

/* The daemon's order to end a call. The program answers 1 if the ring should be read first. */
struct pmud_verdict {
	struct pmud_call_key key;
	__u64 serial;
	__u64 ended;
};

#endif
