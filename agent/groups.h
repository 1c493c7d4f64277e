/*
 * Adds hits up in the thread's own tables, so that a view of totals needs no record for each. A hit
 * that cannot be added goes to the daemon as a record, so a full table costs time, but no accuracy.
 */
#ifndef PMUD_AGENT_GROUPS_H
#define PMUD_AGENT_GROUPS_H

#include "agent/workspace.h"

/* There are 2^4 buckets from each power of two to the next, as in trace/totals/histogram.h. */
#define SUB_BUCKET_BITS 4
/* A larger value could overflow a group's sum. The client adds those up, with more bits. */
#define SUMMAND_LIMIT (1ULL << 32)
#define KEY_WORDS (sizeof(struct pmud_agent_key_details) / sizeof(__u64))

static inline __u32 duration_bucket(__u32 ns)
{
	__u32 shift = 31 - __builtin_clz(ns >> SUB_BUCKET_BITS | 1);

	return (shift << SUB_BUCKET_BITS) + (ns >> shift);
}

static inline __u32 group_key(__u32 probe, enum pmud_ended how, __u32 ns)
{
	return probe << PMUD_KEY_PROBE_SHIFT | how << PMUD_KEY_ENDING_SHIFT | duration_bucket(ns);
}

/* In the functions below, `details` is NULL if hits have none. */

static inline __u32 hash_key(__u32 key, const struct pmud_agent_key_details *details)
{
	const __u64 *words = (const __u64 *)details;
	__u64 sum = key;

	for (__u32 i = 0; details && i < KEY_WORDS; i++)
		sum += words[i] ? pmud_mix(i, words[i]) : 0;
	return pmud_agent_hash(sum);
}

static inline bool has_key(const struct pmud_agent_group *group, __u32 key,
			   const struct pmud_agent_key_details *details)
{
	const __u64 *own = (const __u64 *)&group->key_details;
	const __u64 *wanted = (const __u64 *)details;
	__u64 difference = group->key ^ key;

	for (__u32 i = 0; details && i < KEY_WORDS; i++)
		difference |= own[i] ^ wanted[i];
	return difference == 0;
}

static inline struct pmud_agent_group *group_at(struct pmud_group_table *table, __u32 index)
{
	return at_offset(table + 1, (__u64)index * settings()->group_bytes);
}

/* Returns NULL if the key is new and the table is full. */
static __always_inline struct pmud_agent_group *
find_group(struct pmud_group_table *table, __u32 key, const struct pmud_agent_key_details *details)
{
	__u32 place = hash_key(key, details) % PMUD_AGENT_GROUP_INDEXES;
	__u32 used = table->used;
	struct pmud_agent_group *group;

	/* The index is larger than the table, so it always has a free place. */
	for (; table->index[place]; place = (place + 1) % PMUD_AGENT_GROUP_INDEXES) {
		group = group_at(table, table->index[place] - 1);
		if (has_key(group, key, details))
			return group;
	}
	if (used >= PMUD_AGENT_GROUPS || read_shared(control()->wants_no_new_groups))
		return NULL;
	group = group_at(table, used);
	group->key = key;
	group->min_ns = ~0U;
	if (details)
		copy_words(&group->key_details, details, sizeof(*details));
	write_shared(table->used, used + 1);
	write_shared(table->index[place], used + 1);
	return group;
}

static inline struct pmud_group_table *table_of(struct pmud_thread *thread, __u32 number)
{
	return at_offset(thread, settings()->tables_offset + number * settings()->table_bytes);
}

/* Turns to the thread's other table if need be. Returns NULL if there is no room in that either. */
static __always_inline struct pmud_agent_group *
group_for(struct pmud_thread *thread, __u32 key, const struct pmud_agent_key_details *details)
{
	__u32 current = thread->current_table % 2;
	struct pmud_agent_group *group = find_group(table_of(thread, current), key, details);

	if (group || read_shared(table_of(thread, 1 - current)->is_full) ||
	    read_shared(control()->wants_no_new_groups))
		return group;
	thread->current_table = 1 - current;
	write_shared(table_of(thread, current)->is_full, 1);
	return find_group(table_of(thread, 1 - current), key, details);
}

/* The count comes last, so the daemon never sees a hit without its duration. */
static inline void count_in_group(struct pmud_agent_group *group, __u32 ns, __u32 hooks)
{
	group->duration_ns += ns;
	group->hooks += hooks;
	group->min_ns = ns < group->min_ns ? ns : group->min_ns;
	group->max_ns = ns > group->max_ns ? ns : group->max_ns;
	write_shared(group->count, group->count + 1);
}

/* Fills in the key and the value to sum. Returns false if such a hit cannot be in a group. */
static inline bool describe_group(const struct pmud_program *program,
				  struct pmud_agent_details *details,
				  struct pmud_agent_key_details *key, __u64 *summand)
{
	const struct pmud_values *values = pmud_agent_values(settings(), details);

	if (program->needs_records)
		return false;
	if (settings()->by_stack) {
		if (details->stack_id % 2 == 0)
			return false;
		key->stack_id = details->stack_id;
		key->tail_caller_plus_one = details->tail_caller_plus_one;
	}
	if (settings()->by_comm)
		copy_words(key->comm, pmud_agent_comm(settings(), details), PMUD_COMM_BYTES);
	for (__u32 i = 0; i < settings()->key_values; i++) {
		key->values[i] = values->slots[program->key_values[i]];
		key->unknown[i] = values->unknown >> program->key_values[i] & 1;
	}
	/* A sum has no way to say that one of its terms is unknown. */
	for (__u32 i = 0; i < settings()->counter_count; i++) {
		if (details->words[i] == PMUD_UNKNOWN_COUNT)
			return false;
	}
	if (!settings()->has_sum)
		return true;
	*summand = values->slots[program->sum];
	return !(values->unknown >> program->sum & 1) && *summand < SUMMAND_LIMIT;
}

/* For a hit, or a call that has returned. Returns false if it has to be sent as a record instead.
 */
static bool add_details_to_group(struct pmud_thread *thread, __u32 probe,
				 struct pmud_agent_details *details, __u32 ns, __u32 hooks)
{
	struct pmud_agent_key_details *key = &workspace_of(thread)->key;
	struct pmud_agent_group *group;
	__u64 summand = 0;

	if (!describe_group(&probe_numbered(probe)->program, details, key, &summand))
		return false;
	group = group_for(thread, group_key(probe, PMUD_ENDED_RETURN, ns), key);
	if (!group)
		return false;
	group->sum += summand;
	for (__u32 i = 0; i < settings()->counter_count; i++)
		group->counters[i] += details->words[i];
	count_in_group(group, ns, hooks);
	return true;
}

/*
 * Whether a call is among the thread's slowest so far, and so may be one that --slowest lists.
 * Their durations are kept in a heap, which has the shortest at its top and begins as all zeros.
 */
static inline bool is_among_slowest(struct pmud_thread *thread, __u64 ns)
{
	__u64 *heap = at_offset(thread, settings()->slowest_offset);
	__u32 size = settings()->slowest_calls;
	__u32 place = 0;

	if (size == 0 || ns <= heap[0])
		return false;
	for (__u32 child = 1; child < size; child = 2 * place + 1) {
		if (child + 1 < size && heap[child + 1] < heap[child])
			child++;
		if (heap[child] >= ns)
			break;
		heap[place] = heap[child];
		place = child;
	}
	heap[place] = ns;
	return true;
}

#endif
