/*
 * All that the BPF programs and the daemon must agree on. It compiles as C and as C++.
 */
#ifndef PMUD_BPF_SHARED_H
#define PMUD_BPF_SHARED_H

#include <linux/types.h>

#include "abi/arch.h"
#include "abi/values.h"

#define PMUD_MAX_COUNTERS 8
#define PMUD_UNKNOWN_COUNT (~0ULL)
#define PMUD_COMM_BYTES 16

/* The kernel walks this deep by itself, and copies a deeper stack for the daemon. */
#define PMUD_KERNEL_FRAMES 1024
#define PMUD_CHUNK_BYTES 1024
#define PMUD_MAX_COPY_BYTES (1 << 20)
/* A hit refers only to chunks from the same period, so the daemon can forget older ones. */
#define PMUD_CHUNK_PERIOD_NS (1ULL << 29)

#define PMUD_MAX_PROCESSES 65536
#define PMUD_MAX_GROUPS 65536
#define PMUD_MAX_NAMED_STACKS 65536
#define PMUD_MAX_COUNTED_THREADS 32768
#define PMUD_MAX_KEPT_VERSIONS 4096

enum pmud_counter_source {
	PMUD_COUNTER_PERF_EVENT,
	PMUD_COUNTER_CLOCK,
	PMUD_COUNTER_SWITCHES,
};

enum pmud_output {
	/* A ring record for each hit. */
	PMUD_OUTPUT_RECORDS,
	/* Nothing but the probe's tally. */
	PMUD_OUTPUT_TALLY,
	/* A count for each pmud_group_key. Hits that cannot be counted so become records. */
	PMUD_OUTPUT_GROUPS,
};

/* Fixed before the load, so that the verifier removes the code that a session does not use. */
struct pmud_config {
	__u64 wake_bytes;
	__u64 ring_bytes;
	__u64 max_rate;
	__u64 slower_than_ns;
	__u64 cgroup_id; /* 0 for any */
	__u64 address_mask;
	__u32 daemon_pid; /* whose children are its helpers. 0 if that may not hold */
	__u32 page_shift;
	__u32 sample_every;
	__u32 max_stack;
	__u32 counter_count;
	__u32 max_value_bytes;
	__u8 counter_sources[PMUD_MAX_COUNTERS];
	__u8 output;
	__u8 by_stack;
	__u8 by_pid;
	__u8 by_comm;
	__u8 every_process;
	__u8 follow;
	/* The caller is not root, so a target that gains privileges ceases to be one. */
	__u8 is_confined;

	__u8 has_programs;
	__u8 has_lists;
	__u8 kept_registers; /* the most that a program has */
	__u8 key_values;
	__u8 has_sum;
	/* Pieces wait in the kernel until it is known whether their call is wanted. */
	__u8 holds_value_chunks;

	__u8 returns;
	/* Most calls will be rejected at their end, so their stacks are taken only then. */
	__u8 takes_stacks_late;
	__u8 has_slowest;
	__u8 has_goroutines;
};

/* The values of pmud_state.armed. */
enum pmud_arming {
	PMUD_MUTED,
	PMUD_ARMED,
	/* Calls may end, and none begins. */
	PMUD_CLOSING,
};

/* Changes while the session runs. */
struct pmud_state {
	/* Written by the daemon. */
	__u32 armed;
	__u32 link_generation;
	__u32 roles_epoch;	/* raised after each change of a role; starts at 1 */
	__u64 slowest_floor_ns; /* a call that takes longer is sent, not counted */

	/* Set by the hit that wakes the reader, and cleared by the reader before it sleeps. */
	__u32 reader_woken;

	/* Written by the programs. */
	__u64 pid_namespace;
	__u64 pid_level;
	__u64 file_version;
	__u64 file_inode;
	__u64 untraced_children;
	__u64 unfollowed_children;
	__u64 followed_children;
	__u64 privileged_execs; /* that ended the tracing of a target */
	__u64 trap_deaths;	/* targets that SIGTRAP killed */
	__u64 last_lost_slice_ns;
	__u64 runaways;
	__u64 serials;
	__u64 near_calls; /* entries of the first table of calls */
	__u64 has_far_calls;
	__u64 calls_without_room;
	__u64 calls_too_deep;
	__u64 calls_not_timed;
	__u64 pid_filter_broke;	   /* the bits below */
	__u64 pid_filter_broke_ns; /* when the first of those was set */
};

#define PMUD_FILTER_MAIN_THREAD_EXIT 1
#define PMUD_FILTER_PRIVILEGED_EXEC 2

enum pmud_role {
	PMUD_ROLE_NONE,
	PMUD_ROLE_TARGET,
	PMUD_ROLE_TARGET_FROM_EXEC,
	PMUD_ROLE_IGNORED,
	/* An untraced child that still has the breakpoints that it inherited. */
	PMUD_ROLE_UNTRACED_CHILD,
};

/* A link's cookie: which probe, for which process (0: any), in which generation of links. */
#define PMUD_COOKIE(probe, pid, generation)                                                        \
	((__u64)(probe) | (__u64)(pid) << 20 | (__u64)(generation) << 44)
#define PMUD_COOKIE_PROBE(cookie) ((cookie)&0xfffff)
#define PMUD_COOKIE_PID(cookie) ((cookie) >> 20 & 0xffffff)
#define PMUD_COOKIE_GENERATION(cookie) ((cookie) >> 44)

struct pmud_thread_counter {
	__u64 total; /* over the time slices that have ended */
	__u64 at_last_hit;
	__u32 failures;
	__u32 failures_at_last_hit;
};

/* The daemon sizes the table for the counters that are in use. */
struct pmud_thread_counts {
	__u64 switches;
	struct pmud_thread_counter counters[PMUD_MAX_COUNTERS];
};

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

/* The values are those of StackEnd in trace.proto. */
enum pmud_stack_end {
	PMUD_STACK_UNFINISHED,
	PMUD_STACK_COMPLETE,
	PMUD_STACK_MAX_STACK,
	PMUD_STACK_NO_RULE,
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

/* The values are those of CodePoint.Kind in symbolizer.proto. */
enum pmud_pc_kind {
	PMUD_PC_RETURN_ADDRESS,
	PMUD_PC_INTERRUPTED,
	PMUD_PC_PROBE_SITE,
};

/* The values are those of Rule.Kind in symbolizer.proto. */
enum pmud_rule_kind {
	PMUD_RULE_NONE,
	PMUD_RULE_CALL,
	PMUD_RULE_SIGNAL,
	PMUD_RULE_OUTERMOST,
};

enum pmud_base {
	PMUD_BASE_NONE = 0,
	PMUD_BASE_SP = 1,
	PMUD_BASE_FP = 2,
	PMUD_BASE_CFA = 4,
	PMUD_BASE_LINK = 8,
};

/*
 * How to step over one frame:
 *
 *	cfa = cfa_base + cfa_offset, then, if cfa_is_loaded, *cfa + cfa_addend
 *	pc  = *(pc_base + pc_offset), or the link register itself
 *	fp  = *(fp_base + fp_offset), or unchanged if fp_base is none
 *
 * The daemon writes a slot once, the key last, so a program never sees half a rule.
 */
struct pmud_rule {
	__u64 key;
	__u32 frame; /* the daemon's number for this place in the code */
	__s32 cfa_offset;
	__s32 pc_offset;
	__s32 fp_offset;
	__s16 cfa_addend;
	__u8 kind;
	__u8 cfa_base;
	__u8 cfa_is_loaded;
	__u8 pc_base;
	__u8 fp_base;
};

#define PMUD_RULE_SLOT_BITS 16
#define PMUD_RULE_SLOTS (1 << PMUD_RULE_SLOT_BITS)
#define PMUD_RULE_TRIES 8

static inline __u64 pmud_mix(__u64 hash, __u64 value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 29;
}

/*
 * A rule is a fact about a file, so its key is the file's stamp and an offset, not an address. It
 * serves every process, and no exec or dlclose can make it wrong. Keys are odd; 0 is a free slot.
 */
static inline __u64 pmud_rule_key(__u64 file_version, __u64 offset, __u64 pc_kind)
{
	return (file_version + offset) << 3 | pc_kind << 1 | 1;
}

static inline __u32 pmud_rule_slot(__u64 key, __u32 attempt)
{
	return ((pmud_mix(0, key) >> (64 - PMUD_RULE_SLOT_BITS)) + attempt) & (PMUD_RULE_SLOTS - 1);
}

#endif
