/*
 * What the scheduler hooks keep for each process and each thread.
 */
#ifndef PMUD_ABI_BPF_THREADS_H
#define PMUD_ABI_BPF_THREADS_H

#include <linux/types.h>

#include "abi/hits.h"

#define PMUD_MAX_PROCESSES 65536
#define PMUD_MAX_COUNTED_THREADS 32768

/* What a process is to a session. */
enum pmud_role {
	PMUD_ROLE_NONE,
	PMUD_ROLE_TARGET,
	/* It becomes a target at its next exec, like a command that pmuclient is about to run. */
	PMUD_ROLE_TARGET_FROM_EXEC,
	/* It is left out of a trace of every process. */
	PMUD_ROLE_IGNORED,
	/* An untraced child that still has the breakpoints that it inherited. */
	PMUD_ROLE_UNTRACED_CHILD,
};

/* One counter of one thread. See bpf/threads/counters.h. */
struct pmud_thread_counter {
	__u64 total; /* over the time slices that have ended */
	__u64 at_last_hit;
	__u32 failures; /* the time slices that could not be counted */
	__u32 failures_at_last_hit;
};

/* The daemon cuts this short after the counters that are in use. */
struct pmud_thread_counts {
	__u64 switches; /* lets a reader see that it was preempted */
	/* If the key is not 0, each switch is also told to the agent, in this answer. See
	 * abi/gate.h. */
	__u64 gate_key;
	__u64 gate_index;
	struct pmud_thread_counter counters[PMUD_MAX_COUNTERS];
};

#endif
