/*
 * How the agent asks the kernel for what it cannot safely get by itself.
 *
 * A load through a bad pointer would fault in the target, and a system call could break its seccomp
 * filter. So the agent calls an empty function that has a uprobe, the gate. A BPF program runs
 * there, and leaves its answer in a map that the target has mapped. If the daemon dies, the kernel
 * removes the uprobe, and the call merely goes unanswered.
 *
 *	gate(key, index, request, first, second);
 *
 * Each map has a random key, which only the process that has the map is told. The index chooses the
 * thread's answer in it.
 */
#ifndef PMUD_ABI_GATE_H
#define PMUD_ABI_GATE_H

#include <linux/types.h>

#include "abi/hits.h"

/*
 * The gate's entry points. The first is apart because a program that may sleep cannot read
 * counters. The last has a ring of its own, so the daemon learns a missing rule without first
 * walking all the stacks that have been copied for lack of earlier ones.
 */
#define PMUD_GATE_FOR_MEMORY 0
#define PMUD_GATE_FOR_THE_REST 16
#define PMUD_GATE_FOR_URGENT_COPIES 32

#define PMUD_GATE_MAX_MAPS 16384
/* Memory is read in aligned blocks of this size. */
#define PMUD_GATE_BLOCK_BYTES 1024

enum pmud_gate_request {
	/* Reads the block at `first`. */
	PMUD_ASK_FOR_BLOCK,
	/* Finds the stack that contains the address `first`. */
	PMUD_ASK_FOR_STACK_BOUNDS,
	/* Sends the daemon the stack that has the registers at `first`, with `second` as its id. */
	PMUD_ASK_TO_COPY_STACK,
	/* The same, for a stack that lacks a new rule. It fails if many such are waiting. */
	PMUD_ASK_TO_COPY_STACK_URGENTLY,
	PMUD_ASK_FOR_COMM,
	/* Gives what the thread has counted since its previous hit, in reading.totals. */
	PMUD_ASK_FOR_COUNTS,
	PMUD_ASK_FOR_READING,
	/* Has --why watch the thread. `first` is the address of its pmud_thread.open_calls. */
	PMUD_ASK_TO_BE_WATCHED,
};

struct pmud_stack_bounds {
	__u64 start;
	__u64 end;
	/* It is the stack that the thread began with, which stays mapped for as long as it lives.
	 */
	__u64 is_own;
};

struct pmud_gate_answer {
	/* This is raised by each request that succeeds. */
	__u64 successes;
	/* This is raised whenever the thread leaves a CPU, once it has asked for a reading. */
	__u64 switches;
	/* Once the thread is watched, these count its scheduler events, and the lost ones of those.
	 */
	__u32 events;
	__u32 lost_events;

	struct pmud_stack_bounds stack;
	struct pmud_reading reading;
	char comm[PMUD_COMM_BYTES];
	__u8 block[PMUD_GATE_BLOCK_BYTES];
} __attribute__((aligned(64)));

#endif
