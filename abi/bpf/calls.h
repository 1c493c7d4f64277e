/*
 * The table of calls in progress, and the records about calls. The BPF programs fill the table, and
 * the daemon looks through it for calls that no exit will end. bpf/calls/calls.h explains how a
 * return is caught.
 */
#ifndef PMUD_ABI_BPF_CALLS_H
#define PMUD_ABI_BPF_CALLS_H

#include "abi/bpf/records.h"
#include "abi/sites.h"

/* The sizes of the two maps that make up the table. See bpf/calls/table.h. */
#define PMUD_NEAR_CALLS 16384
#define PMUD_FAR_CALLS (1 << 20)
/* How many calls can share a key, as a chain of tail calls or nested markers do. */
#define PMUD_MAX_LEVELS 16384
#define PMUD_MAX_JUMP_TARGETS 262144

/* The key of a location in a file, in the table of jump destinations. */
static inline __u64 pmud_target_key(__u64 file_version, __u64 offset)
{
	return pmud_rule_key(file_version, offset, 0);
}

enum pmud_destination_state {
	/* The daemon has been asked to probe its exits. It has not done so yet, or it cannot. */
	PMUD_DESTINATION_REPORTED,
	/* Its exits are probed. */
	PMUD_TARGET_FOLLOWED,
};

/* A record that asks the daemon to probe the exits of the code that a call has jumped to. */
struct pmud_jump {
	__u8 type;
	__u32 pid;
	__u64 address;
	__u64 key;
};

/* The last part of a call's record. */
struct pmud_ending {
	/* For a call that was still in progress this is its age. It is 0 if it is unknown. */
	__u64 duration_ns;
	/* The sum of the costs of the sites that the thread hit in that time. See abi/sites.h. */
	__u64 probe_cost;
	__u64 goroutine; /* 0 unless the call was on a goroutine's stack */
	__u16 ended;	 /* enum pmud_ended */
	__u16 watched;	 /* enum pmud_watched */
	/* The probe of the thread's pmud_tail_caller when the call began, or 0 for none. */
	__u32 tail_caller_plus_one;
};

/* A group's key has tail_caller_plus_one in its duration_bucket, above this many bits. */
#define PMUD_BUCKET_BITS 10

/*
 * A thread's innermost call that has left its function by a tail call, and is still in progress.
 *
 * Such a call no longer shows on the stack. The calls within it must therefore name it, or a
 * profile would count their time twice. Under a uretprobe jumps are not seen, so every call is
 * named, and the reader sees from the stack whether it has jumped.
 */
struct pmud_tail_caller {
	__u64 frame;
	__u32 probe_plus_one; /* 0 if there is none */
};

/* What a thread remembers of its jumps from one hit to the next. */
struct pmud_jump_history {
	struct pmud_tail_caller tail_caller;
	/* In this frame, a call that is not in the table is about to loop back to its entry. */
	__u64 looping_frame;
};

/* Says what the last two fields of a pmud_call_key mean. */
enum pmud_frame_kind {
	/* The frame address is the stack pointer at the entry. The owner is 0. */
	PMUD_FRAME_NATIVE,
	/* The owner is the goroutine, and the frame address counts down from its stack's end. */
	PMUD_FRAME_GO,
	/* The owner is the thread, and the frame address is the number of the pair of markers. */
	PMUD_FRAME_MARKER,
	/* The same for a pair in Go code, whose owner is the goroutine. */
	PMUD_FRAME_GO_PAIR,
};

/* Offsets in Go's runtime.g, which describes a goroutine. */
#define PMUD_GO_STACK_START 0
#define PMUD_GO_STACK_END 8
/* The word there is all ones, except for the stacks that belong to a thread. */
#define PMUD_GO_C_STACK_GUARD 24

struct pmud_call_key {
	__u32 pid;
	__u16 kind;  /* enum pmud_frame_kind */
	__u16 level; /* see bpf/calls/levels.h */
	__u64 place;
	__u64 owner;
};

/* Where a call has gone by its last tail call. */
enum pmud_jumped {
	/* It has made none, or one that cannot be followed, which ends it. */
	PMUD_JUMPED_NOWHERE,
	/* The exits of the destination are probed. */
	PMUD_JUMPED_TO_FOLLOWED,
	/* The destination could not be looked up, so its return may or may not be seen. */
	PMUD_JUMPED_TO_UNKNOWN,
};

/* Two values of jump_target that are not addresses. */
#define PMUD_ANY_DESTINATION 1
#define PMUD_OWN_ENTRY 2

struct pmud_call_state {
	/* This is 0 if no call is in progress. Whoever changes it to 0 reports the call. */
	__u64 serial;
	__u64 return_address; /* 0 under a uretprobe, and for a marker */
	__u64 probe_cost_at_entry;
	/* When its thread exits, these get the time and, if it is clear, an enum pmud_ended. */
	__u64 exit_ns;
	__u8 end_reason;
	/* How many chunks of its strings and buffers are waiting for its end. */
	__u32 held_value_chunks;
	/* The thread's tail caller when this call began. It is put back when the call ends. */
	struct pmud_tail_caller tail_caller;
	/* How many end markers must pass before this call's own. See bpf/calls/markers.h. */
	__u32 unpaired_begins;

	/* These three are kept in the call at level 0, for all levels. */
	__u8 jumped; /* enum pmud_jumped */
	__u16 levels;
	/* Where its last jump goes, until it reaches a probed entry. Otherwise this is 0. */
	__u64 jump_target;

	struct pmud_reading reading; /* at the entry */
};

/* An entry of the table. The daemon cuts it short after the details that are in use. */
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

/* `word` is what now stands where the call's return address was. Does it prove the call over? */
static inline int pmud_frame_is_gone(const struct pmud_call_state *call, __u64 word)
{
	return (word != call->return_address || !word) && !pmud_may_be_trampoline(word);
}

/* Returns the enum pmud_ended of a call whose frame is gone, though none of its exits was hit. */
static inline __u8 pmud_unseen_end(const struct pmud_call_state *call)
{
	if (call->end_reason)
		return call->end_reason;
	return call->jumped == PMUD_JUMPED_TO_UNKNOWN ? PMUD_ENDED_TAIL_CALL : PMUD_ENDED_UNWOUND;
}

/* The daemon passes this to the program end_call, to have a call reported. */
struct pmud_verdict {
	struct pmud_call_key key;
	__u64 serial; /* nothing happens if the entry has another call by now */
	__u64 ended;  /* enum pmud_ended */
};

#endif
