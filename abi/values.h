/*
 * What the programs and the daemon must agree on about captured values. Program and Step in
 * symbolizer.proto explain the slots and the codes, and have the same numbers.
 */
#ifndef PMUD_BPF_SHARED_VALUES_H
#define PMUD_BPF_SHARED_VALUES_H

#include <linux/types.h>

#define PMUD_MAX_KEPT_REGISTERS 64
#define PMUD_MAX_KEY_VALUES 4
#define PMUD_VALUE_CHUNK_BYTES 1024
#define PMUD_MAX_LIST_ELEMENTS (1 << 20)
#define PMUD_MAX_HELD_VALUE_CHUNKS 16384
/* A length from here on is taken for a negative number, of 32 bits or of 64. */
#define PMUD_ABSURD_BYTES (1ULL << 31)

enum pmud_register {
	PMUD_REGISTER_ZERO = 33,
	PMUD_REGISTER_PID,
	PMUD_REGISTER_TID,
	PMUD_REGISTER_CPU,
	PMUD_REGISTER_RETVAL,
	PMUD_REGISTER_DURATION,
	PMUD_REGISTER_ENDING,
	PMUD_REGISTER_KEPT,
	PMUD_MACHINE_REGISTERS = 256,
};

enum pmud_code {
	PMUD_CODE_ADD,
	PMUD_CODE_SUBTRACT,
	PMUD_CODE_MULTIPLY,
	PMUD_CODE_DIVIDE,
	PMUD_CODE_REMAINDER,
	PMUD_CODE_AND,
	PMUD_CODE_OR,
	PMUD_CODE_XOR,
	PMUD_CODE_SHIFT_LEFT,
	PMUD_CODE_SHIFT_RIGHT,
	PMUD_CODE_EQUAL,
	PMUD_CODE_LESS,
	PMUD_CODE_GREATER,
	PMUD_CODE_BOTH,
	PMUD_CODE_EITHER,
	PMUD_CODE_MISSING,
	PMUD_CODE_LOAD,
	PMUD_CODE_MATCH,
	PMUD_CODE_MATCH_COMM,
	PMUD_CODE_SEND,
	PMUD_CODE_LENGTHS,
	PMUD_CODE_SEND_LIST,
	PMUD_CODE_CHECK,
};

enum pmud_wildcard {
	PMUD_WILDCARD_END = 256,
	PMUD_WILDCARD_ANY_BYTE,
	PMUD_WILDCARD_ANY_TEXT,
};

/* Why a slot has no value. The numbers are those of ValueState in trace.proto. */
enum pmud_unknown {
	PMUD_VALUE_MISSING = 2,
	PMUD_VALUE_NULL_POINTER,
	PMUD_VALUE_UNREADABLE,
	PMUD_VALUE_NO_ROOM,
	PMUD_VALUE_NO_RETURN,
	PMUD_VALUE_DIVISION_BY_ZERO,
	PMUD_VALUE_OUT_OF_BOUNDS,
	PMUD_VALUE_NEGATIVE_LENGTH,
};

/* In the result of PMUD_CODE_SEND: there was more. */
#define PMUD_BLOB_CUT (1ULL << 32)

struct pmud_op {
	__u8 code;
	__u8 to;
	__u8 left;
	__u8 right;
	__u8 spare_bits; /* 64 less the result's */
	__u8 is_signed;
	__u8 negates : 1;
	__u8 is_required : 1;
	__u8 ends_at_nul : 1;
	__s64 operand;
};

struct pmud_op_range {
	__u32 first;
	__u32 count;
};

struct pmud_program {
	struct pmud_op_range filter;
	struct pmud_op_range at_entry;
	struct pmud_op_range at_end;
	/* Indexes of kept slots. */
	__u8 key_values[PMUD_MAX_KEY_VALUES];
	__u8 sum;
	/* If not 0, the return value needs no steps: it goes to this kept slot, counted from 1. */
	__u8 retval_place;
	__u8 retval_spare_bits;
	__u8 retval_is_signed;
	/* Its hits cannot be counted in the kernel. */
	__u8 needs_records;
};

/* A record has only as many slots as the session keeps. */
struct pmud_values {
	__u64 serial;  /* that of the hit's pieces */
	__u64 unknown; /* a bit for each slot, which then holds an enum pmud_unknown */
	__u64 slots[PMUD_MAX_KEPT_REGISTERS];
};

static inline __u64 pmud_detail_words(__u64 counters, __u64 kept_registers)
{
	return counters + (kept_registers ? 2 + kept_registers : 0);
}

/* After each element of a list comes a piece without data, which counts as this many bytes. */
#define PMUD_ELEMENT_HEADER_BYTES 4

enum pmud_element_end {
	PMUD_ELEMENT_GOES_ON,
	PMUD_ELEMENT_ENDS,
	PMUD_ELEMENT_UNREADABLE,
};

/* The next part of a string, a buffer, an array or a list. */
struct pmud_value_chunk {
	__u8 type;
	__u8 slot;
	__u16 bytes;
	__u32 element_end;
	__u64 serial;
	char data[PMUD_VALUE_CHUNK_BYTES + 8]; /* reading a string adds a NUL */
};

#endif
