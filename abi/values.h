/*
 * How the daemon tells the code at a hit which ops to run, and how the captured values come back.
 *
 * A number comes back in one of the kept registers, which are part of the hit's record. A string,
 * a buffer, an array or a list may be of any size, so it comes ahead of the hit in value chunks,
 * and its register holds only its length. abi/ops.h describes the ops and the registers.
 */
#ifndef PMUD_ABI_VALUES_H
#define PMUD_ABI_VALUES_H

#include <linux/types.h>

#include "abi/ops.h"

#define PMUD_MAX_KEY_VALUES 4
#define PMUD_VALUE_CHUNK_BYTES 1024
#define PMUD_MAX_LIST_ELEMENTS (1 << 20)
#define PMUD_MAX_HELD_VALUE_CHUNKS 16384
/* A length of this or more is taken for a negative number, of 32 bits or of 64. */
#define PMUD_NEGATIVE_LENGTH_BYTES (1ULL << 31)

/* This is set in the length that PMUD_CODE_SEND yields if only the value's beginning was sent. */
#define PMUD_BLOB_CUT (1ULL << 32)

/* A part of the session's table of ops. */
struct pmud_op_range {
	__u32 first;
	__u32 count;
};

/* What becomes a sample in a trace of calls. The numbers are those of Spec.Samples. */
enum pmud_samples {
	PMUD_SAMPLES_OF_CALLS,
	PMUD_SAMPLES_OF_ENTRIES,
	PMUD_SAMPLES_OF_ENTRIES_AND_CALLS,
};

/* What to compute at one site. */
struct pmud_program {
	struct pmud_op_range filter;
	struct pmud_op_range at_entry;
	struct pmud_op_range at_end;
	/* The values of --by and --sum, as indexes among the kept registers. */
	__u8 key_values[PMUD_MAX_KEY_VALUES];
	__u8 sum;
	/*
	 * If this is not 0, nothing but the return value is wanted at the call's end. It is then
	 * copied to this kept register, counted from 1, without running any op.
	 */
	__u8 retval_register_plus_one;
	__u8 retval_spare_bits;
	__u8 retval_is_signed;
	/* The kernel cannot group this site's hits, so it sends each to the daemon. */
	__u8 needs_records;
	__u8 samples; /* enum pmud_samples */
};

/* The kept registers in a record, which has room for only as many as the session uses. */
struct pmud_values {
	__u64 serial;  /* the hit's value chunks have the same one */
	__u64 unknown; /* a bit for each register that holds an enum pmud_unknown, not a value */
	__u64 slots[PMUD_MAX_KEPT_REGISTERS];
};

/* Returns how many words of a record the counters and the struct pmud_values take. */
static inline __u64 pmud_detail_words(__u64 counters, __u64 kept_registers)
{
	return counters + (kept_registers ? 2 + kept_registers : 0);
}

/*
 * Each element of a list is followed by a chunk without data. That adds this many bytes to the
 * list's length, since a recording stores a length of that size with each element.
 */
#define PMUD_ELEMENT_HEADER_BYTES 4

enum pmud_element_end {
	PMUD_ELEMENT_GOES_ON,
	PMUD_ELEMENT_ENDS,
	PMUD_ELEMENT_UNREADABLE,
};

/* The next part of a string, a buffer, an array or a list. */
struct pmud_value_chunk {
	__u8 type;
	__u8 slot; /* the index of its value among the kept registers */
	__u16 bytes;
	__u32 element_end;
	__u64 serial;
	char data[PMUD_VALUE_CHUNK_BYTES + 8]; /* reading a string adds a NUL */
};

#endif
