/*
 * Counts hits in the kernel, by probe and by whatever else was asked for. A hit that cannot be
 * counted here goes to the daemon as a record, so a full table costs time and no accuracy.
 */
#ifndef PMUD_BPF_GROUPS_H
#define PMUD_BPF_GROUPS_H

#include "counters.h"
#include "scratch.h"

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PMUD_MAX_GROUPS);
	__type(key, struct pmud_group_key);
	__type(value, struct pmud_group);
} groups SEC(".maps");

static const struct pmud_group empty_group;

static __noinline bool count_in_group(struct scratch *s)
{
	struct pmud_group_key *key = &s->group_key;
	struct pmud_group *group;
	__u32 i;

	key->stack_hash = s->hit.stack_hash;
	key->probe = s->hit.probe;
	if (config.by_pid)
		key->pid = s->hit.pid;
	if (config.by_comm)
		__builtin_memcpy(key->comm, s->hit.comm, sizeof(key->comm));

	for_each_counter(i)
	{
		if (s->tail[i] == PMUD_UNKNOWN_COUNT)
			return false;
	}
	group = bpf_map_lookup_elem(&groups, key);
	if (!group)
		return false;
	for_each_counter(i) atomic_add(group->counters[i], s->tail[i]);
	atomic_add(group->count, 1);
	return true;
}

/* Only after the hit's record is in the ring: from it the daemon learns the hash's stack. */
static __always_inline void open_group(struct scratch *s)
{
	bpf_map_update_elem(&groups, &s->group_key, &empty_group, BPF_NOEXIST);
}

#endif
