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

#endif
