/*
 * A thread's working memory for filtering a hit and taking its values.
 */
#ifndef PMUD_BPF_MACHINE_H
#define PMUD_BPF_MACHINE_H

#include "bpf/session.h"

#ifndef MAY_SLEEP
#define MAY_SLEEP 0
#endif

#define TEXT_WINDOW_BYTES 128
#define BLOCK_BYTES 128

/* Memory of the target that a step is going through. */
struct text {
	__u64 address;
	__u64 limit;
	__u64 at;
	bool ends_at_nul;

	__u64 window_at;
	__u64 window_bytes;
	__u8 window[TEXT_WINDOW_BYTES];

	__u32 pattern_at;
	/* Where to go on from if what follows the last * does not match. */
	__u32 retry_pattern_at;
	__u64 retry_at;
};

/* Pointers of the target that a step is going through. */
struct list {
	__u64 address;
	__u64 lengths;
	__u64 count;
	__u64 row_length; /* 0 unless the pointers come in rows */
	__u64 next;
	bool has_strings;
	bool is_in_element;
};

struct machine {
	__u64 slots[PMUD_MACHINE_REGISTERS];
	__u8 unknown[PMUD_MACHINE_REGISTERS];

	__u32 first_op;
	bool is_rejected;
	/* The call did not return, so its memory is not there to read. */
	bool is_blind;
	__u32 held_value_chunks;

	/* The memory around the last load, since the next is often beside it. 0 if there is none.
	 */
	__u64 block_at;
	__u8 block[BLOCK_BYTES + sizeof(__u64)];

	/* Of the step that is running. */
	__u64 result;
	__u8 why_unknown;
	struct text text;
	struct list list;
	struct pmud_value_chunk piece;
};

_Static_assert(sizeof(struct machine) < MAX_STORAGE_BYTES, "");

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct machine);
} machines SEC(".maps");

/* Only the program that may sleep can read a page that is not resident. */
static __always_inline bool read_target(void *to, __u32 bytes, __u64 address)
{
	/* A null pointer is common, and the fault would cost microseconds. */
	if (address < PMUD_PAGE_BYTES)
		return false;
	if (MAY_SLEEP)
		return !bpf_copy_from_user(to, bytes, (void *)address);
	return !bpf_probe_read_user(to, bytes, (void *)address);
}

static __always_inline long fail_step(struct machine *m, __u8 why)
{
	m->why_unknown = why;
	return 1;
}

static __always_inline long fail_read(struct machine *m, __u64 address)
{
	return fail_step(m, address < PMUD_PAGE_BYTES ? PMUD_VALUE_NULL_POINTER
						      : PMUD_VALUE_UNREADABLE);
}

static __always_inline __u64 bytes_left_in_page(__u64 address)
{
	return PMUD_PAGE_BYTES - address % PMUD_PAGE_BYTES;
}

#endif
