/*
 * Counts hits in the kernel, by probe and by whatever else was asked for. A hit that cannot be
 * counted here goes to the daemon as a record, so a full table costs time and no accuracy.
 *
 * Calls are also kept apart by their duration, so the groups of a probe are its histogram.
 */
#ifndef PMUD_BPF_GROUPS_H
#define PMUD_BPF_GROUPS_H

#include "bpf/threads/counters.h"

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PMUD_MAX_GROUPS);
	__uint(key_size, sizeof(struct pmud_group_key));
	__uint(value_size, sizeof(struct pmud_group));
} groups SEC(".maps");

static const struct pmud_group empty_group;

/* Sixteen buckets from each power of two to the next. It has no branch, for the verifier's sake. */
static __always_inline __u32 bucket_of(__u64 ns)
{
	__u64 shift = 0;

#pragma unroll
	for (__u64 step = 32; step; step /= 2) {
		__u64 excess = -(ns >> 4 >> step);

		barrier_var(excess);
		excess = (excess >> 63) * step;
		ns >>= excess;
		shift += excess;
	}
	return shift * 16 + ns;
}

static __always_inline void raise_to(__u64 *most, __u64 value)
{
	/* Only a thread that preempts this one can get in between. */
	for (int attempt = 0; attempt < 2; attempt++) {
		__u64 seen = read_once(*most);

		if (seen >= value || __sync_val_compare_and_swap(most, seen, value) == seen)
			return;
	}
}

static __always_inline void add_ending(struct pmud_group *group, const struct pmud_ending *ending)
{
	atomic_add(group->duration_ns, ending->duration_ns);
	if (ending->weights != PMUD_TRAP) {
		atomic_add(group->more_traps, ending->weights % PMUD_STEP - PMUD_TRAP);
		atomic_add(group->steps, ending->weights / PMUD_STEP);
	}
	raise_to(&group->max_ns, ending->duration_ns);
	raise_to(&group->inverted_min_ns, ~ending->duration_ns);
}

/* Leaves the summand in thread->word. Returns false if the values cannot be counted here. */
static __noinline bool add_values_to_key(struct thread *thread, const struct pmud_values *values)
{
	struct pmud_group_key *key = &thread->group_key;
	const struct pmud_site *site = site_at(key->probe);
	__u64 slot;

	if (!site || site->program.needs_records)
		return false;
	for (__u32 i = 0; i < PMUD_MAX_KEY_VALUES && i < config.key_values; i++) {
		slot = site->program.key_values[i] % PMUD_MAX_KEPT_REGISTERS;
		key->values[i] = values->slots[slot];
		key->unknown[i] = values->unknown >> slot & 1;
	}
	if (!config.has_sum)
		return true;
	slot = site->program.sum % PMUD_MAX_KEPT_REGISTERS;
	thread->word = values->slots[slot];
	/* The client adds large ones, and has the bits for that. */
	return !(values->unknown >> slot & 1) && thread->word < 1ULL << 32;
}

enum counting {
	COUNTED,
	/* Send it, and then open_group: from the record the daemon learns the hash's stack. */
	NEEDS_GROUP,
	NEEDS_RECORD,
};

static __noinline enum counting count_in_group(struct thread *thread, struct pmud_hit *hit)
{
	struct pmud_group_key *key = &thread->group_key;
	struct pmud_group *group;
	__u32 i;

	key->probe = hit->probe;
	if (config.returns)
		key->duration_bucket = bucket_of(thread->ending.duration_ns);
	if (config.returns && config.by_stack)
		key->duration_bucket |= thread->ending.tail_caller_plus_one << PMUD_BUCKET_BITS;
	if (config.by_stack)
		key->stack_hash = hit->stack_hash;
	if (config.by_pid)
		key->pid = hit->pid;
	if (config.by_comm)
		__builtin_memcpy(key->comm, hit->comm, sizeof(key->comm));
	if ((config.key_values || config.has_sum) && !add_values_to_key(thread, values_of(hit)))
		return NEEDS_RECORD;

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
	atomic_add(group->count, 1);
	return COUNTED;
}

static __always_inline void open_group(const struct pmud_group_key *key)
{
	bpf_map_update_elem(&groups, key, &empty_group, BPF_NOEXIST);
}

#endif
