/*
 * Describes a probed instruction to the code that runs when it is hit. The plan fills it in.
 */
#ifndef PMUD_ABI_SITES_H
#define PMUD_ABI_SITES_H

#include <linux/types.h>

#include "abi/values.h"

/*
 * How a call can end at a site. The first four have the numbers of Exit.Kind in symbolizer.proto.
 */
enum pmud_exit {
	PMUD_EXIT_NONE,
	PMUD_EXIT_RETURN,
	/* A jump that may leave the function, as a tail call. */
	PMUD_EXIT_JUMP,
	/* A jump back to the function's own entry, which must not be taken for a new call. */
	PMUD_EXIT_LOOP,
	PMUD_EXIT_URETPROBE,
	/* The marker, or other site, that ends a pair. */
	PMUD_EXIT_MARKER,
};

/*
 * A hit costs a trap, and also a single step if the kernel cannot emulate the probed instruction. A
 * probe cost counts traps in its low 32 bits and single steps in its high ones, so one addition
 * sums both. The daemon estimates from it how much of a call's duration is our own overhead.
 */
#define PMUD_TRAP 1ULL
#define PMUD_STEP (1ULL << 32)

/* An instruction with a probe. It may be an entry and an exit at once. */
struct pmud_site {
	__u64 probe_cost; /* of one hit */
	__u8 is_entry;
	__u8 exit; /* enum pmud_exit */
	__u8 is_go;
	/* A call of a function that --under names begins here, or may return here. */
	__u8 begins_under;
	__u8 ends_under;
	/*
	 * If this is not 0, calls are paired by their thread and this number, not by their frame.
	 */
	__u32 marker_pair;

	/* These are for an entry. */
	struct pmud_program program;
	/* How far the probe is past the function's first byte, and how far the stack has grown. */
	__u32 moved_by;
	__s32 stack_growth;
	__u8 has_uretprobe;
	__u8 falls_through; /* the function can run on into the one that follows it */

	/*
	 * The rest are for an exit. Exit in symbolizer.proto explains those that describe a jump.
	 */
	__u8 is_only_followed;	 /* its function is probed only to follow tail calls into it */
	__u8 import_is_followed; /* the exits of the imported function that it jumps to are probed
				  */
	__u8 loads_target;
	__u8 base;
	__u8 index;
	__u8 scale;
	__u8 tested;
	__u32 taken_when;
	__s32 unbound;
	__s32 own_start;
	__s32 own_end;
	__u64 tested_bits;
	__s64 displacement;
	__u64 target_key; /* of a direct jump, and otherwise 0 */
};

#endif
