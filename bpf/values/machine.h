/*
 * The state of the machine that runs ops (see abi/ops.h), and its way of reading the target.
 *
 * The state is far larger than a BPF frame may be, so each thread has its own in task storage.
 */
#ifndef PMUD_BPF_VALUES_MACHINE_H
#define PMUD_BPF_VALUES_MACHINE_H

#include "bpf/session.h"

/* The sleepable program sets this. It runs the same ops first, only to bring their pages in. */
#ifndef MAY_SLEEP
#define MAY_SLEEP 0
#endif

#define TEXT_WINDOW_BYTES 128
#define BLOCK_BYTES 128

/* The string or buffer of the target that the running op is matching or sending. */
struct text {
	__u64 address;
	__u64 limit; /* its greatest length, in bytes */
	__u64 at;    /* the offset of the next byte */
	bool ends_at_nul;

	/* For matching: a copy of some of the text, which begins at the offset window_at. */
	__u64 window_at;
	__u64 window_bytes;
	__u8 window[TEXT_WINDOW_BYTES];

	__u32 pattern_at;
	/* Where to try again if what follows the last * of the pattern does not match. */
	__u32 retry_pattern_at;
	__u64 retry_at;
};

/* The array of pointers in the target that the running op is sending as a list. */
struct list {
	__u64 address;
	__u64 lengths; /* the address of the elements' lengths, or 0 */
	__u64 count;
	__u64 row_length; /* 0 unless the pointers come in rows */
	__u64 next;
	bool has_strings;
	bool is_in_element;
};

struct machine {
	__u64 registers[PMUD_REGISTER_COUNT];
	__u8 unknown[PMUD_REGISTER_COUNT]; /* 0, or an enum pmud_unknown */

	/* The op that runs in an iteration is this one plus the iteration's number. */
	__u32 first_op;
	__u32 end_op;
	__u32 repeated_ops;
	bool is_rejected;
	/* The call ended without returning, so the memory that it used may be gone. */
	bool has_not_returned;
	__u32 held_value_chunks;

	/*
	 * A copy of the memory around the last load, since the next load is often beside it.
	 * block_at is its address, or 0 if there is none.
	 */
	__u64 block_at;
	__u8 block[BLOCK_BYTES + sizeof(__u64)];

	__u64 exit_registers[PMUD_REGISTERS];
	/* Of the open contents: their length and PMUD_BLOB_CUT, and whether a chunk was lost. */
	__u64 contents_length;
	bool contents_lack_room;

	/* The rest belongs to the op that is running. */
	__u64 result;
	__u8 why_unknown;
	struct text text;
	struct list list;
	struct pmud_value_chunk chunk;
	/* The verifier cannot see that a piece which is added to the chunk ends within it. */
	char past_chunk[PMUD_VALUE_CHUNK_BYTES];
	__u64 unreadable_address;
};

_Static_assert(sizeof(struct machine) < MAX_STORAGE_BYTES, "");

WORKING_STORAGE(machines, struct machine);

/* The fallback cannot bring a page in, so after each op it asks why such a read has failed. */
static __always_inline void note_unreadable(__u64 address)
{
	struct machine *m = IS_FALLBACK ? own_storage(&machines) : NULL;

	if (m)
		m->unreadable_address = address;
}

/* Only the program that may sleep can read a page that is not resident. */
static __always_inline bool read_target(void *to, __u32 bytes, __u64 address)
{
	/* A null pointer is common, and the fault would cost microseconds. */
	if (address < PMUD_PAGE_BYTES)
		return false;
	if (MAY_SLEEP)
		return !bpf_copy_from_user(to, bytes, (void *)address);
	if (!bpf_probe_read_user(to, bytes, (void *)address))
		return true;
	note_unreadable(address);
	return false;
}

/* Makes the op's result unknown. Returns 1, which ends a bpf_loop. */
static __always_inline long fail_op(struct machine *m, __u8 why)
{
	m->why_unknown = why;
	return 1;
}

static __always_inline long fail_read(struct machine *m, __u64 address)
{
	return fail_op(m,
		       address < PMUD_PAGE_BYTES ? PMUD_VALUE_NULL_POINTER : PMUD_VALUE_UNREADABLE);
}

static __always_inline __u64 bytes_left_in_page(__u64 address)
{
	return PMUD_PAGE_BYTES - address % PMUD_PAGE_BYTES;
}

#endif
