/*
 * The process's table of calls in progress, by their frame address.
 *
 * All threads share it, because a fiber may begin a call on one thread and end it on another. Only
 * one thread at a time can be in a frame, so an entry needs no lock. It takes an atomic operation
 * only to add a frame, which happens once for each address.
 */
#ifndef PMUD_AGENT_CALL_TABLE_H
#define PMUD_AGENT_CALL_TABLE_H

#include "agent/memory.h"

#define MAX_SEARCH_STEPS 128

enum if_absent {
	FAIL_IF_ABSENT,
	ADD_IF_ABSENT,
};

static inline struct pmud_agent_call *call_numbered(__u32 number)
{
	struct pmud_agent_call *calls = at_offset(control(), settings()->calls_offset);

	return &calls[number % PMUD_AGENT_MAX_CALLS];
}

/* Only a session whose hits have details has these. */
static inline struct pmud_agent_call_details *details_of(const struct pmud_agent_call *call)
{
	__u64 number = call - call_numbered(0);

	return at_offset(control(),
			 settings()->call_details_offset + number * settings()->call_details_bytes);
}

/* Returns the number of an entry that has never been used, or 0 if there is none. */
static inline __u32 allocate_call(void)
{
	__u32 number;

	if (read_shared(control()->calls_used) >= PMUD_AGENT_MAX_CALLS)
		return 0;
	number = add_shared(control()->calls_used, 1) + 1;
	return number < PMUD_AGENT_MAX_CALLS ? number : 0;
}

/* Returns the entry for the first call in a frame, or NULL. */
static inline struct pmud_agent_call *find_frame(__u64 frame, enum if_absent if_absent)
{
	__u32 *index = at_offset(control(), settings()->call_index_offset);
	/* The frames of one page of a stack stay together, so a thread touches little memory. */
	__u32 page_hash = pmud_agent_hash(frame / 4096);
	__u32 place = page_hash + frame % 4096 / 8;
	__u32 added = 0;

	for (int step = 0; step < MAX_SEARCH_STEPS; step++, place += page_hash >> 12 | 1) {
		__u32 *entry = &index[place % PMUD_AGENT_CALL_INDEXES];
		__u32 found = read_shared(*entry);

		if (!found) {
			if (if_absent == ADD_IF_ABSENT && !added)
				added = allocate_call();
			if (!added)
				return NULL;
			call_numbered(added)->frame = frame;
			found = __sync_val_compare_and_swap(entry, 0, added);
			if (!found)
				return call_numbered(added);
		}
		if (call_numbered(found)->frame == frame)
			return call_numbered(found);
	}
	return NULL;
}

static inline struct pmud_agent_call *last_of_chain(struct pmud_agent_call *first)
{
	return first->levels > 1 ? call_numbered(first->link) : first;
}

/* Takes the last call off the frame's chain. Its entry stays valid until the next is added. */
static inline struct pmud_agent_call *pop_call(struct pmud_agent_call *first)
{
	struct pmud_agent_call *last = last_of_chain(first);

	first->link = last->link;
	first->levels--;
	return last;
}

/* Returns an entry at the end of the frame's chain, or NULL if the table is full. */
static inline struct pmud_agent_call *push_call(struct pmud_agent_call *first)
{
	struct pmud_agent_call *last = last_of_chain(first);
	struct pmud_agent_call *added = first;

	if (first->levels > 0) {
		if (!last->next)
			last->next = allocate_call();
		if (!last->next)
			return NULL;
		added = call_numbered(last->next);
		added->link = first->link;
		first->link = last->next;
	}
	first->levels++;
	return added;
}

#endif
