/*
 * Before Linux 5.12, BPF's only atomic instruction is an add that returns nothing. Counts need no
 * more than that. The few other uses are served here.
 */
#ifndef PMUD_BPF_FALLBACK_ATOMICS_H
#define PMUD_BPF_FALLBACK_ATOMICS_H

#include "bpf/kernel.h"

/* With any stronger order, Clang 20 and later use the instruction that returns a value. */
#define atomic_add(x, n) ((void)__atomic_fetch_add(&(x), n, __ATOMIC_RELAXED))

/*
 * No add is lost, but the result may include another CPU's. It decides only which hit --sample
 * keeps, and at which hit --max-rate sees that its limit has been passed.
 */
#define fetch_and_add(x, n) (atomic_add(x, n), read_once(x) - (n))

struct swap {
	/* The word's distance from `state`, since the verifier takes no pointer in a key. */
	__u64 place;
	__u64 expected;
};

/* The swaps that are under way. Only one of several threads can add a key, so it is a lock. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096); /* more than there are CPUs */
	__type(key, struct swap);
	__type(value, __u8); /* unused */
} swaps SEC(".maps");

extern struct pmud_state state;

/*
 * Returns `expected` if it has stored `wanted`. If another thread is swapping the same value out of
 * the same word, that one wins.
 */
static __noinline __u64 swap_under_lock(__u64 *word, __u64 expected, __u64 wanted)
{
	struct swap swap = {(__u64)word - (__u64)&state, expected};
	int error = bpf_map_update_elem(&swaps, &swap, &swap, BPF_NOEXIST);
	__u64 found;

	if (error == -EEXIST)
		return ~expected;
	found = read_once(*word);
	/* It adds, since a store could wipe out a new serial that the loser has just stored. */
	if (found == expected)
		atomic_add(*word, wanted - expected);
	bpf_map_delete_elem(&swaps, &swap);
	return found;
}

#define compare_and_swap(x, expected, wanted) swap_under_lock(&(x), expected, wanted)

/* The map's own lock is released and taken again, which keeps all earlier stores before this. */
#define store_after_all_else(x, value) ((void)swap_under_lock(&(x), 0, 0), (x) = (value))

#endif
