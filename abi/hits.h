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

/* The numbers are those of Ending in trace.proto. */
enum pmud_ended {
	PMUD_ENDED_RETURN,
	PMUD_ENDED_UNWOUND,
	PMUD_ENDED_TAIL_CALL,
	PMUD_ENDED_EXIT,
	PMUD_ENDED_PENDING,
};

#endif
