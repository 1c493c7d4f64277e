/*
 * Hands hits and ended calls to the daemon, through the thread's own ring and tables. Nothing here
 * takes a lock or waits. What finds no room is counted as lost.
 */
#ifndef PMUD_AGENT_REPORT_H
#define PMUD_AGENT_REPORT_H

#include "abi/hash.h"
#include "agent/memory.h"

/* There are 2^4 buckets from each power of two to the next, as in trace/totals/histogram.h. */
#define SUB_BUCKET_BITS 4
#define PREFETCHED_RECORDS 8

/* Applies --sample. */
static inline bool is_skipped(struct pmud_thread *thread, __u32 probe)
{
	__u64 *hits_by_probe = (__u64 *)(control() + 1);
	__u32 every = settings()->sample_every;

	if (every <= 1 || pmud_is_sampled(add_shared(hits_by_probe[probe], 1), every))
		return false;
	thread->left_out.skipped++;
	return true;
}

/* A record that is being filled in. If `record` is NULL, there was no room for one. */
struct reservation {
	struct pmud_ring *ring;
	struct pmud_agent_record *record;
};

static inline struct reservation reserve_record(struct pmud_thread *thread)
{
	for (int number = 0; number < PMUD_RINGS; number++) {
		const struct pmud_ring_layout *layout = &settings()->rings[number];
		struct pmud_agent_record *records = at_offset(thread, layout->offset);
		struct pmud_ring *ring = &thread->rings[number];
		__u64 mask = layout->capacity - 1;

		if (ring->head - read_shared(ring->tail) >= layout->capacity)
			continue;
		/* The daemon has read that memory last, so it is in another CPU's cache. */
		__builtin_prefetch(&records[(ring->head + PREFETCHED_RECORDS) & mask], 1);
		return (struct reservation){ring, &records[ring->head & mask]};
	}
	thread->left_out.ring_was_full++;
	return (struct reservation){NULL, NULL};
}

static inline void commit_record(struct reservation reserved)
{
	write_shared(reserved.ring->head, reserved.ring->head + 1);
}

/* Reports a hit in a trace that has no returns. */
static inline void report_hit(struct pmud_thread *thread, const struct pmud_hook *hook)
{
	__u64 *counts = at_offset(thread, settings()->counts_offset);
	struct pmud_agent_record *record;
	struct reservation reserved;

	if (is_skipped(thread, hook->probe))
		return;
	if (settings()->output != PMUD_OUTPUT_RECORDS) {
		counts[hook->probe]++;
		return;
	}
	reserved = reserve_record(thread);
	record = reserved.record;
	if (!record)
		return;
	record->start = read_tsc();
	record->pc = hook->pc;
	record->probe = hook->probe;
	record->tid = thread->tid;
	record->cpu = read_cpu();
	commit_record(reserved);
}

static inline __u32 duration_bucket(__u32 ns)
{
	__u32 shift = 31 - __builtin_clz(ns >> SUB_BUCKET_BITS | 1);

	return (shift << SUB_BUCKET_BITS) + (ns >> shift);
}

/* Returns NULL if the key is new and the table is full. */
static inline struct pmud_agent_group *find_group(struct pmud_group_table *table, __u32 key)
{
	__u32 place = pmud_agent_hash(key) % PMUD_AGENT_GROUP_INDEXES;
	__u32 used = table->used;
	struct pmud_agent_group *group;

	/* The index is larger than the table, so it always has a free place. */
	for (; table->index[place]; place = (place + 1) % PMUD_AGENT_GROUP_INDEXES) {
		group = &table->groups[table->index[place] - 1];
		if (group->key == key)
			return group;
	}
	if (used >= PMUD_AGENT_GROUPS)
		return NULL;
	group = &table->groups[used];
	group->key = key;
	group->min_ns = ~0U;
	write_shared(table->used, used + 1);
	write_shared(table->index[place], used + 1);
	return group;
}

/* Turns to the thread's other table if need be. Returns NULL if that has yet to be emptied. */
static inline struct pmud_agent_group *group_for(struct pmud_thread *thread, __u32 key)
{
	struct pmud_group_table *tables = at_offset(thread, settings()->tables_offset);
	__u32 current = thread->current_table % 2;
	struct pmud_agent_group *group = find_group(&tables[current], key);

	if (group || read_shared(tables[1 - current].is_full))
		return group;
	thread->current_table = 1 - current;
	write_shared(tables[current].is_full, 1);
	return find_group(&tables[1 - current], key);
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

/* How and when the calls of one frame ended. */
struct ending {
	enum pmud_ended how;
	__u64 tsc;
	__u64 result;
};

/* Returns false if the call has to be sent as a record instead. */
static inline bool add_to_group(struct pmud_thread *thread, __u32 probe, enum pmud_ended how,
				__u64 ns, __u32 hooks)
{
	__u32 key = probe << PMUD_KEY_PROBE_SHIFT | how << PMUD_KEY_ENDING_SHIFT;
	struct pmud_agent_group *group;

	/* A key has no room for this ending. */
	if (how == PMUD_ENDED_PENDING)
		return false;
	if (how != PMUD_ENDED_RETURN)
		ns = 0;
	if (ns > ~0U || is_among_slowest(thread, ns))
		return false;
	group = group_for(thread, key | duration_bucket(ns));
	if (!group)
		return false;
	group->duration_ns += ns;
	group->hooks += hooks;
	group->min_ns = ns < group->min_ns ? ns : group->min_ns;
	group->max_ns = ns > group->max_ns ? ns : group->max_ns;
	/* The count comes last, so the daemon never sees a call without its duration. */
	write_shared(group->count, group->count + 1);
	return true;
}

static inline void report_call(struct pmud_thread *thread, const struct pmud_agent_call *call,
			       __u64 start, const struct ending *ending)
{
	/* Two readings close together may be out of order. */
	__u64 ticks = ending->tsc > start ? ending->tsc - start : 0;
	__u64 ns = (unsigned __int128)ticks * settings()->ns_per_tick >> 32;
	struct pmud_agent_record *record;
	struct reservation reserved;
	__u32 hooks = 1;

	/* A fiber may end its call on another thread. */
	if (call->tid == thread->tid) {
		__u32 quarters = thread->hook_quarters - call->hook_quarters_at_entry;

		thread->open_calls--;
		if (quarters > PMUD_QUARTERS_PER_HOOK)
			hooks = quarters / PMUD_QUARTERS_PER_HOOK;
	}
	if (settings()->slower_than_ns) {
		if (ns <= settings()->slower_than_ns)
			return;
		if (ending->how != PMUD_ENDED_RETURN) {
			thread->left_out.calls_not_timed++;
			return;
		}
	}
	if (settings()->output == PMUD_OUTPUT_GROUPS &&
	    add_to_group(thread, call->probe, ending->how, ns, hooks))
		return;

	reserved = reserve_record(thread);
	record = reserved.record;
	if (!record)
		return;
	record->start = start;
	record->end = start + ticks;
	record->pc = call->pc;
	record->result = ending->result;
	record->probe = call->probe;
	record->tid = call->tid;
	record->hooks = hooks;
	record->cpu = call->cpu;
	record->ended = ending->how;
	commit_record(reserved);
}

#endif
