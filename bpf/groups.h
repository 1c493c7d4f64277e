/*
 * Counts hits in the kernel, by probe and by whatever else was asked for. A hit that cannot be
 * counted here goes to the daemon as a record, so a full table costs time and no accuracy.
 */
#ifndef PMUD_BPF_GROUPS_H
#define PMUD_BPF_GROUPS_H

#include "counters.h"

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PMUD_MAX_GROUPS);
	__type(key, struct pmud_group_key);
	__type(value, struct pmud_group);
} groups SEC(".maps");

static const struct pmud_group empty_group;

static __noinline bool count_in_group(struct pmud_group_key *key, struct pmud_hit *hit)
{

	struct pmud_group *group;
	__u32 i;

	key->stack_hash = hit->stack_hash;
	key->probe = hit->probe;
	if (config.by_pid)
		key->pid = hit->pid;
	if (config.by_comm)
		__builtin_memcpy(key->comm, hit->comm, sizeof(key->comm));

	for_each_counter(i) {
		if (counts_of(hit)[i] == PMUD_UNKNOWN_COUNT)
			return false;
	}
	group = bpf_map_lookup_elem(&groups, key);
	if (!group)
		return false;
	for_each_counter(i)
		atomic_add(group->counters[i], counts_of(hit)[i]);
	atomic_add(group->count, 1);
	return true;
}

/* Only after the hit's record is in the ring: from it the daemon learns the hash's stack. */
static __always_inline void open_group(const struct pmud_group_key *key)
{
	bpf_map_update_elem(&groups, key, &empty_group, BPF_NOEXIST);
}

#endif
