/*
 * How the daemon controls one session's BPF programs: the constants that it fixes before the load,
 * the variables that both sides write afterwards, and the cookie of each probe.
 */
#ifndef PMUD_ABI_BPF_SETTINGS_H
#define PMUD_ABI_BPF_SETTINGS_H

#include <linux/types.h>

#include "abi/hits.h"

#define PMUD_MAX_KEPT_VERSIONS 4096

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

/* A link's cookie: which probe, for which process (0: any), in which generation of links. */
#define PMUD_COOKIE(probe, pid, generation)                                                        \
	((__u64)(probe) | (__u64)(pid) << 20 | (__u64)(generation) << 44)
#define PMUD_COOKIE_PROBE(cookie) ((cookie)&0xfffff)
#define PMUD_COOKIE_PID(cookie) ((cookie) >> 20 & 0xffffff)
#define PMUD_COOKIE_GENERATION(cookie) ((cookie) >> 44)

#endif
