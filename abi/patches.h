/*
 * What the patch engine writes beside a set of stubs, in one mapping:
 *
 *	+-----------------------+------------+-------+-------------+
 *	| the handler's address | pmud_hooks | stubs | pmud_undos  |
 *	+-----------------------+------------+-------+-------------+
 */
#ifndef PMUD_ABI_PATCHES_H
#define PMUD_ABI_PATCHES_H

#include <linux/types.h>

#ifdef __aarch64__
#include "abi/patches_arm64.h"
#else
#include "abi/patches_x86.h"
#endif

/* It is kUnknownCpu of trace/unknown_cpu.h. */
#define PMUD_UNKNOWN_CPU 0xffff

/* What a stub asks the agent to do, just before it runs one displaced instruction. */
struct pmud_hook {
	__u64 pc; /* where that instruction was */
	__u32 probe;
	__u8 is_entry;
	/* The loader has come here to say that it is loading or unloading a library. */
	__u8 is_loader;
	/* Its patch has come off. The rest stays as it was, for a thread that is in the middle. */
	__u8 is_off;

	/* The rest are as in struct pmud_site. */
	__u8 exit;
	__u8 falls_through;
	__u8 is_only_followed;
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
	__u8 begins_under;
	__u8 ends_under;
} __attribute__((aligned(64)));

/* How to take one patch off again. Any pmud can do that, even if another put it on. */
struct pmud_undo {
	__u64 address;
	/* How many bytes of instructions run from a stub instead. */
	__u8 displaced_bytes;
	/* How many of them were overwritten. */
	__u8 bytes;
	/* Patches go on in the order of their stages, and come off in the reverse. */
	__u8 stage;
	/* It is a jump in unused bytes, to which a short jump leads. */
	__u8 is_hop;
	__u8 original[PMUD_JUMP_BYTES];
	__u8 patched[PMUD_JUMP_BYTES];
};

/* A further mapping that the daemon has made. An entry whose `bytes` are 0 is free. */
struct pmud_region {
	__u64 address;
	__u64 bytes;
	/* These are for stubs. Otherwise they are 0, but the gate's answers have the address 1. */
	__u64 undo_address;
	__u64 undo_count;
};

#endif
