/*
 * Describes a probed instruction to the code that runs when it is hit. The plan fills it in.
 */
#ifndef PMUD_ABI_SITES_H
#define PMUD_ABI_SITES_H

#include <linux/types.h>

#include "abi/values.h"

/* The first three have the numbers of Exit.Kind in symbolizer.proto. */
enum pmud_exit {
	PMUD_EXIT_NONE,
	PMUD_EXIT_RETURN,
	PMUD_EXIT_JUMP,
	PMUD_EXIT_LOOP,
	PMUD_EXIT_URETPROBE,
	PMUD_EXIT_MARKER,
};

/* A site's weight: a trap, and perhaps a single step. */
#define PMUD_TRAP 1ULL
#define PMUD_STEP (1ULL << 32)

/* An instruction with a probe. It may be an entry and an exit at once. */
struct pmud_site {
	__u64 weight;
	__u8 is_entry;
	__u8 exit;
	__u8 is_go;
	/* If not 0, its calls are paired by thread and this number, not by their frame. */
	__u32 marker_pair;

	struct pmud_program program;
	__u32 moved_by;
	__s32 stack_growth;
	__u8 has_uretprobe;
	__u8 falls_through;

	/* Exit in symbolizer.proto explains the rest. */
	__u8 is_only_followed; /* it is in no function whose entry is probed */
	__u8 import_is_followed;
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
	__u64 target_key; /* of a direct jump */
};

#endif
