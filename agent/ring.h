/*
 * Writes records to the thread's own rings. Nothing here takes a lock or waits.
 *
 *	record = begin_record(thread, PMUD_AGENT_HIT, bytes);
 *	if (record) {
 *		... fill it in ...
 *		commit_record(thread, bytes);
 *	}
 */
#ifndef PMUD_AGENT_RING_H
#define PMUD_AGENT_RING_H

#include "agent/memory.h"

#define PREFETCHED_BYTES 512
#define HEADER_BYTES sizeof(struct pmud_agent_header)

static inline __u32 current_ring(const struct pmud_thread *thread)
{
	return thread->current_ring % PMUD_RINGS;
}

static inline void *place_in_ring(struct pmud_thread *thread, __u32 number, __u64 position)
{
	const struct pmud_ring_layout *layout = &settings()->rings[number];

	return at_offset(thread, layout->offset + (position & (layout->capacity - 1)));
}

static inline __u64 unread_bytes(const struct pmud_thread *thread, __u32 number)
{
	return thread->rings[number].head - read_shared(thread->rings[number].tail);
}

static inline __u64 bytes_to_end_of_ring(const struct pmud_thread *thread, __u32 number)
{
	__u64 capacity = settings()->rings[number].capacity;

	return capacity - (thread->rings[number].head & (capacity - 1));
}

/* A ring always keeps room for the header that leads to the other ring. */
static inline bool has_room(const struct pmud_thread *thread, __u32 number, __u64 bytes)
{
	__u64 to_end = bytes_to_end_of_ring(thread, number);
	__u64 skipped = to_end < bytes ? to_end : 0;

	return unread_bytes(thread, number) + skipped + bytes + HEADER_BYTES <=
	       settings()->rings[number].capacity;
}

static inline void commit_record(struct pmud_thread *thread, __u64 bytes)
{
	struct pmud_ring *ring = &thread->rings[current_ring(thread)];

	write_shared(ring->head, ring->head + bytes);
}

static inline void *write_header(struct pmud_thread *thread, __u8 type, __u64 bytes)
{
	__u32 number = current_ring(thread);
	__u64 head = thread->rings[number].head;
	struct pmud_agent_header *header = place_in_ring(thread, number, head);

	/* The daemon has read that memory last, so it is in another CPU's cache. */
	__builtin_prefetch(place_in_ring(thread, number, head + PREFETCHED_BYTES), 1);
	if (bytes > 64)
		__builtin_prefetch(place_in_ring(thread, number, head + PREFETCHED_BYTES + 64), 1);
	*header = (struct pmud_agent_header){.type = type, .bytes = bytes};
	return header;
}

/* Moves to a place where a record fits. Returns false if there is none. */
static __attribute__((noinline)) bool find_room(struct pmud_thread *thread, __u64 bytes)
{
	__u32 number = current_ring(thread);
	__u64 usual_capacity = settings()->rings[PMUD_RING_USUAL].capacity;
	bool may_go_back = number == PMUD_RING_SPARE &&
			   unread_bytes(thread, PMUD_RING_USUAL) < usual_capacity / 4;
	bool must_leave = number == PMUD_RING_USUAL && !has_room(thread, number, bytes);

	if (may_go_back || must_leave) {
		if (!has_room(thread, 1 - number, bytes))
			return false;
		write_header(thread, PMUD_AGENT_OTHER_RING, HEADER_BYTES);
		commit_record(thread, HEADER_BYTES);
		number = 1 - number;
		thread->current_ring = number;
	}
	if (!has_room(thread, number, bytes))
		return false;
	if (bytes_to_end_of_ring(thread, number) < bytes) {
		write_header(thread, PMUD_AGENT_END_OF_RING, HEADER_BYTES);
		commit_record(thread, bytes_to_end_of_ring(thread, number));
	}
	return true;
}

/* Returns NULL if there is no room. */
static inline void *begin_record(struct pmud_thread *thread, __u8 type, __u64 bytes)
{
	bool fits_at_once = current_ring(thread) == PMUD_RING_USUAL &&
			    bytes_to_end_of_ring(thread, PMUD_RING_USUAL) >= bytes &&
			    has_room(thread, PMUD_RING_USUAL, bytes);

	if (!fits_at_once && !find_room(thread, bytes))
		return NULL;
	return write_header(thread, type, bytes);
}

static inline void send_reference(struct pmud_thread *thread, __u8 type, __u64 number)
{
	struct pmud_agent_reference *record = begin_record(thread, type, sizeof(*record));

	if (!record)
		return;
	record->number = number;
	commit_record(thread, sizeof(*record));
}

#endif
