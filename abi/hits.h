/*
 * What a hit carries and how it is reported, whichever engine takes it. Like every header in abi/,
 * it compiles as C and as C++. What only the BPF programs use is in abi/bpf/.
 */
#ifndef PMUD_ABI_HITS_H
#define PMUD_ABI_HITS_H

#include <linux/types.h>

#define PMUD_MAX_COUNTERS 8
#define PMUD_UNKNOWN_COUNT (~0ULL)
#define PMUD_COMM_BYTES 16

#define PMUD_MAX_GROUPS 65536
#define PMUD_MAX_NAMED_STACKS 65536

/* Where a counter's numbers come from. */
enum pmud_counter_source {
	PMUD_COUNTER_PERF_EVENT,
	/* CPU time and context switches need no perf event. They are counted at each switch. */
	PMUD_COUNTER_CLOCK,
	PMUD_COUNTER_SWITCHES,
};

/* A thread's counts at one moment, and how often reading each had failed by then. */
struct pmud_reading {
	__u8 failures[PMUD_MAX_COUNTERS];
	__u64 totals[PMUD_MAX_COUNTERS];
};

/* What a session makes of its hits. */
enum pmud_output {
	/* A ring record for each hit. */
	PMUD_OUTPUT_RECORDS,
	/* Only the number of each probe's hits. */
	PMUD_OUTPUT_TALLY,
	/* Totals for each pmud_group_key. A hit that cannot be added to those becomes a record. */
	PMUD_OUTPUT_GROUPS,
};

/* How much of a call --why has seen. The numbers are those of Why.State in trace.proto. */
enum pmud_watched {
	PMUD_WATCHED_WHOLLY,
	PMUD_WATCHED_WITH_LOSS,
	PMUD_WATCHED_ON_ONE_OF_ITS_THREADS,
};

/* How a call ended. The numbers are those of Ending in trace.proto. */
enum pmud_ended {
	PMUD_ENDED_RETURN,
	PMUD_ENDED_UNWOUND,
	PMUD_ENDED_TAIL_CALL,
	PMUD_ENDED_EXIT,
	PMUD_ENDED_PENDING,
};

#endif
