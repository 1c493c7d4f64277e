/*
 * Adds hits up in the kernel, so that a view of totals needs no record for each hit.
 *
 * A group is all the hits with the same key. The key has the probe, and whatever else the user
 * groups by: the stack, the process, the thread, its name or captured values. The key of a call
 * also has a bucket for its duration, so the groups of a probe are its histogram.
 *
 * A hit that cannot be counted here goes to the daemon as a record, and the daemon adds it. So a
 * full table costs time, but no accuracy.
 */
#ifndef PMUD_BPF_GROUPS_H
#define PMUD_BPF_GROUPS_H

#include "bpf/record.h"
#include "bpf/threads/counters.h"

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PMUD_MAX_GROUPS);
	__uint(key_size, sizeof(struct pmud_group_key));
	__uint(value_size, sizeof(struct pmud_group));
} groups SEC(".maps");

static const struct pmud_group empty_group;

/* There are 2^4 buckets from each power of two to the next. */
#define SUB_BUCKET_BITS 4

/* A larger value could overflow a group's sum. The client adds those up, with more bits. */
#define SUMMAND_LIMIT (1ULL << 32)

/*
 * Shifts `ns` right until only its top five bits are left, and makes the bucket from those and the
 * size of the shift. The size is found by a binary search. That has no branches, because the
 * verifier would go through every combination of them.
 */
static __always_inline __u32 duration_bucket(__u64 ns)
{
	__u64 total_shift = 0;

#pragma unroll
	for (__u64 bits = 32; bits; bits /= 2) {
		/* The top bit of this is set if `ns` is large enough to lose `bits` more bits. */
		__u64 negated = -(ns >> SUB_BUCKET_BITS >> bits);
		__u64 shift;

		/* Without this, the compiler makes a branch of it again. */
		barrier_var(negated);
		shift = (negated >> 63) * bits;
		ns >>= shift;
		total_shift += shift;
	}
	return (total_shift << SUB_BUCKET_BITS) + ns;
}

/* The groups are per CPU, so only a thread that preempts this one can race. Two tries will do. */
static __always_inline void atomic_max(__u64 *maximum, __u64 value)
{
	for (int attempt = 0; attempt < 2; attempt++) {
		__u64 expected = read_once(*maximum);
		__u64 found;

		if (expected >= value)
			return;
		found = compare_and_swap(*maximum, expected, value);
		if (found == expected)
			return;
	}
}

static __always_inline void add_ending(struct pmud_group *group, const struct pmud_ending *ending)
{
	atomic_add(group->duration_ns, ending->duration_ns);
	/* Most calls cost exactly one trap, which the group's count already implies. */
	if (ending->probe_cost != PMUD_TRAP) {
		atomic_add(group->more_traps, ending->probe_cost % PMUD_STEP - PMUD_TRAP);
		atomic_add(group->steps, ending->probe_cost / PMUD_STEP);
	}
	atomic_max(&group->max_ns, ending->duration_ns);
	atomic_max(&group->inverted_min_ns, ~ending->duration_ns);
}

static __always_inline __u64 unknown_bit(const struct pmud_values *values, __u64 index)
{
	return (values->unknown >> index) & 1;
}

/*
 * Puts the values to group by into the key, and the value to sum into thread->word. Returns false
 * if a hit with these values cannot be counted here.
 */
static __noinline bool add_values_to_key(struct thread *thread, const struct pmud_values *values)
{
	struct pmud_group_key *key = &thread->group_key;
	const struct pmud_site *site = site_at(key->probe);
	__u64 index;

	if (!site || site->program.needs_records)
		return false;
	for (__u32 i = 0; i < PMUD_MAX_KEY_VALUES && i < config.key_values; i++) {
		index = site->program.key_values[i] % PMUD_MAX_KEPT_REGISTERS;
		key->values[i] = values->slots[index];
		key->unknown[i] = unknown_bit(values, index);
	}
	if (!config.has_sum)
		return true;
	index = site->program.sum % PMUD_MAX_KEPT_REGISTERS;
	thread->word = values->slots[index];
	return !unknown_bit(values, index) && thread->word < SUMMAND_LIMIT;
}

enum counting {
	/* The hit is in its group, and there is nothing more to do. */
	COUNTED,
	/*
	 * The group does not exist yet. Send the hit, and call create_group if that succeeds. The
	 * key has only a hash of the stack, and this record tells the daemon which stack that is.
	 */
	NEEDS_GROUP,
	/* The hit cannot be counted here. Send it. */
	NEEDS_RECORD,
};

/* Builds the hit's key in thread->group_key, and adds the hit to that group if it can. */
static __noinline enum counting count_in_group(struct thread *thread, struct pmud_hit *hit)
{
	struct pmud_group_key *key = &thread->group_key;
	struct pmud_group *group;
	__u32 i;

	key->probe = hit->probe;
	if (config.returns)
		key->duration_bucket = duration_bucket(thread->ending.duration_ns);
	if (config.returns && config.by_stack)
		key->duration_bucket |= thread->ending.tail_caller_plus_one << PMUD_BUCKET_BITS;
	if (config.by_stack)
		key->stack_hash = hit->stack_hash;
	if (config.by_pid)
		key->pid = hit->pid;
	if (config.by_tid)
		key->tid = hit->tid;
	if (config.by_comm)
		__builtin_memcpy(key->comm, hit->comm, sizeof(key->comm));
	if (config.by_cgroup)
		key->cgroup = hit->cgroup;
	if (config.key_values || config.has_sum) {
		bool can_be_counted = add_values_to_key(thread, values_of(hit));

		if (!can_be_counted)
			return NEEDS_RECORD;
	}

	/* A sum has no way to say that one of its terms is unknown. */
	for_each_counter(i) {
		if (counts_of(hit)[i] == PMUD_UNKNOWN_COUNT)
			return NEEDS_RECORD;
	}
	group = bpf_map_lookup_elem(&groups, key);
	if (!group)
		return NEEDS_GROUP;
	for_each_counter(i)
		atomic_add(group->counters[i], counts_of(hit)[i]);
	if (config.has_sum)
		atomic_add(group->sum, thread->word);
	if (config.returns)
		add_ending(group, &thread->ending);
	/* The count comes last. See struct pmud_group. */
	atomic_add(group->count, 1);
	return COUNTED;
}

static __always_inline void create_group(const struct pmud_group_key *key)
{
	bpf_map_update_elem(&groups, key, &empty_group, BPF_NOEXIST);
}

#endif
