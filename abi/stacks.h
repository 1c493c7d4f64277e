/*
 * Stacks and unwind rules, for any code that walks a stack at a hit.
 */
#ifndef PMUD_ABI_STACKS_H
#define PMUD_ABI_STACKS_H

#include <linux/types.h>

#include "abi/arch.h"
#include "abi/hash.h"

/* A stack is copied in aligned chunks of this size. */
#define PMUD_CHUNK_BYTES 1024

/* Why a walk stopped. The values are those of StackEnd in trace.proto. */
enum pmud_stack_end {
	PMUD_STACK_UNFINISHED,
	PMUD_STACK_COMPLETE,
	PMUD_STACK_MAX_STACK,
	PMUD_STACK_NO_RULE,
};

/* How a frame came to its pc. The values are those of CodePoint.Kind in symbolizer.proto. */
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

/* What an offset in a rule is added to. These are bits, so one test can cover several fields. */
enum pmud_base {
	PMUD_BASE_NONE = 0,
	PMUD_BASE_SP = 1,
	PMUD_BASE_FP = 2,
	PMUD_BASE_CFA = 4,
	PMUD_BASE_LINK = 8,
};

/*
 * An unwind rule says how to get the caller's registers from those of a frame. cfa is DWARF's
 * canonical frame address, and becomes the caller's stack pointer.
 *
 *	cfa = cfa_base + cfa_offset, then, if cfa_is_loaded, *cfa + cfa_addend
 *	pc  = *(pc_base + pc_offset), or the link register itself
 *	fp  = *(fp_base + fp_offset), or unchanged if fp_base is none
 *
 * The rules are in a hash table. The daemon writes a slot's key last, so a reader never sees half a
 * rule.
 */
struct pmud_rule {
	__u64 key;
	__u32 frame; /* the daemon's number for this location in the code */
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

/*
 * A rule is a fact about a file, so its key is a file version and an offset, not an address. It
 * serves every process, and no exec or dlclose can make it wrong. Keys are odd, and a slot whose
 * key is 0 is free. An agent's table is for one process, so there the version is 0 and the offset
 * is an address.
 */
static inline __u64 pmud_rule_key(__u64 file_version, __u64 offset, __u64 pc_kind)
{
	return (file_version + offset) << 3 | pc_kind << 1 | 1;
}

/* Returns where to look for a key at this attempt. There are PMUD_RULE_TRIES attempts. */
static inline __u32 pmud_rule_slot(__u64 key, __u32 attempt)
{
	__u64 first_slot = pmud_mix(0, key) >> (64 - PMUD_RULE_SLOT_BITS);

	return (first_slot + attempt) & (PMUD_RULE_SLOTS - 1);
}

#endif
