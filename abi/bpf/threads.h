/*
 * What the scheduler hooks keep for each process and each thread.
 */
#ifndef PMUD_ABI_BPF_THREADS_H
#define PMUD_ABI_BPF_THREADS_H

#include <linux/types.h>

#include "abi/hits.h"

#define PMUD_MAX_PROCESSES 65536
#define PMUD_MAX_COUNTED_THREADS 32768

enum pmud_role {
	PMUD_ROLE_NONE,
	PMUD_ROLE_TARGET,
	PMUD_ROLE_TARGET_FROM_EXEC,
	PMUD_ROLE_IGNORED,
	/* An untraced child that still has the breakpoints that it inherited. */
	PMUD_ROLE_UNTRACED_CHILD,
};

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

#endif
