/* The arm64 form of patches_x86.h, which explains the common names. Include patches.h, not this. */
#ifndef PMUD_ABI_PATCHES_ARM64_H
#define PMUD_ABI_PATCHES_ARM64_H

/* Every instruction has room for a `b`, so no shorter jump is needed. */
#define PMUD_JUMP_BYTES 4
#define PMUD_SHORT_JUMP_BYTES 0
#define PMUD_JUMP_REACH_BYTES 0x7fffffcULL

#define PMUD_MAX_PAGE_BYTES 65536ULL

#define PMUD_WHY_THREADS_LACK_NUMBERS "share or change their thread pointer"

#define PMUD_NUMBER_BITS 16
#define PMUD_NUMBER_PLACES 32768
#define PMUD_NUMBER_SEARCH_STEPS 64

/*
 * How a thread finds its number. No register is spare, so it goes by its thread pointer, TPIDR_EL0.
 * The daemon changes this only while the thread that is concerned is stopped, or in a way that
 * leaves it with its own number or with none.
 */
struct pmud_thread_numbers {
	/* While only one thread can run this is its number, whatever its thread pointer is. */
	__u64 only_number;
	/*
	 * A hash table, in which an entry is a thread's key plus its number, and a free one is 0.
	 * Threads that have the same key cannot be told apart, so they have no entry.
	 */
	__u64 entries[PMUD_NUMBER_PLACES];
	/* By a thread's number: where the kernel keeps its CPU's number for rseq, or 0. */
	__u64 cpu_addresses[PMUD_NUMBER_PLACES];
};

static inline __u64 pmud_thread_key(__u64 thread_pointer)
{
	return thread_pointer << PMUD_NUMBER_BITS;
}

/* An entry is in one of the places for the steps from 0 to PMUD_NUMBER_SEARCH_STEPS - 1. */
static inline __u64 pmud_place_of_key(__u64 key, __u32 step)
{
	__u64 hash = (key >> PMUD_NUMBER_BITS) * 0x9e3779b97f4a7c15ULL >> 48;

	return (hash + step) % PMUD_NUMBER_PLACES;
}

#endif
