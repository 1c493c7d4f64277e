/*
 * The hash that names stacks and finds unwind rules. Code that runs at a hit and the daemon must
 * compute the same value.
 */
#ifndef PMUD_ABI_HASH_H
#define PMUD_ABI_HASH_H

#include <linux/types.h>

/* Adds one value to a hash. The constant is 2^64 divided by the golden ratio. */
static inline __u64 pmud_mix(__u64 hash, __u64 value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
	return hash ^ (hash >> 29);
}

/*
 * For --sample, this chooses exactly one hit from each block of `every`. Its position differs from
 * block to block. A fixed one would always see the same case of a program that has a period.
 */
static inline int pmud_is_sampled(__u64 hit_number, __u64 every)
{
	__u64 position = hit_number % every;
	__u64 block = hit_number / every;

	return position == pmud_mix(0, pmud_mix(0, block)) % every;
}

#endif
