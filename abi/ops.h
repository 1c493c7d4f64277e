/*
 * The small register machine that runs compiled expressions.
 *
 * A filter or a capture is compiled into a list of ops, each of which computes one register:
 *
 *	registers[to] = registers[left] CODE (registers[right] + operand)
 *
 * For example, `arg0 > 4096` is one op with the code PMUD_CODE_GREATER. Its `left` is the register
 * of the first argument, its `right` is PMUD_REGISTER_ZERO and its operand is 4096.
 *
 * A register may be unknown, for instance after a load through a null pointer. Whatever is computed
 * from it is then unknown for the same reason.
 *
 * expr/ops/op_builder.h writes the ops. bpf/values/values.h runs them in the kernel, agent/values.h
 * in a patched process, and expr/ops/op_runner.h in a replay. All of them take the arithmetic from
 * abi/op_arithmetic.h.
 */
#ifndef PMUD_ABI_OPS_H
#define PMUD_ABI_OPS_H

#include <linux/types.h>

#define PMUD_MAX_KEPT_REGISTERS 64
#define PMUD_MAX_REPEATED_OPS (1 << 18)

/* The registers below PMUD_REGISTER_ZERO hold those of the processor, by their DWARF numbers. */
enum pmud_register {
	PMUD_REGISTER_ZERO = 33,
	PMUD_REGISTER_PID,
	PMUD_REGISTER_TID,
	PMUD_REGISTER_CPU,
	/* These three are set only when a call ends. */
	PMUD_REGISTER_RETVAL,
	PMUD_REGISTER_DURATION,
	PMUD_REGISTER_ENDING,
	/* The kept registers go into the hit's record, and last from a call's entry to its end. */
	PMUD_REGISTER_KEPT,
	/* The rest hold the intermediate results of one expression. */
	PMUD_REGISTER_TEMPORARY = PMUD_REGISTER_KEPT + PMUD_MAX_KEPT_REGISTERS,
	PMUD_REGISTER_COUNT = 256,
};

/* The order of the groups matters to the pmud_is_* functions of abi/op_arithmetic.h. */
enum pmud_code {
	/* Arithmetic on integers of 64 bits. */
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

	/* && and ||. They ignore the operand, and are known if one side alone decides them. */
	PMUD_CODE_LOGICAL_AND,
	PMUD_CODE_LOGICAL_OR,

	/* The result is always unknown, because the value does not exist at this site. */
	PMUD_CODE_MISSING,
	/*
	 * Yields left if registers[right] is not 0. Otherwise the operand says why it is unknown.
	 */
	PMUD_CODE_CHECK,
	/*
	 * Yields half of a vector register. The operand is twice the register's number, plus 1 for
	 * its high half. BPF cannot read those, so under a uprobe the result is missing.
	 */
	PMUD_CODE_VECTOR,
	/* Yields the processor's register number `operand`, as it is where the call returns. */
	PMUD_CODE_EXIT_REGISTER,
	/* Yields the address from which the thread's own variables are found. */
	PMUD_CODE_THREAD_POINTER,

	/* Reads the target's memory at the sum of the two sides. */
	PMUD_CODE_LOAD,
	/*
	 * Matches the text at left, of at most registers[right] bytes, against the pattern whose
	 * first entry is at the index `operand` in the table of patterns.
	 */
	PMUD_CODE_MATCH,
	/*
	 * Sends the memory at left, of at most right bytes, to the daemon. Yields how much it sent.
	 */
	PMUD_CODE_SEND,
	/* Yields right, and leaves left for the next op as the address of a list's lengths. */
	PMUD_CODE_LENGTHS,
	/*
	 * Sends what the registers[right] pointers at left point to. If the operand is not 0, each
	 * of them points to that many further pointers instead.
	 */
	PMUD_CODE_SEND_LIST,

	/*
	 * Unless left is known and is not 0, it moves on by `operand` ops, counted from the next.
	 * Once a run has repeated PMUD_MAX_REPEATED_OPS, a jump back is not taken.
	 */
	PMUD_CODE_JUMP,
	/*
	 * These four send a value's contents, piece by piece. trace.proto describes the pieces. The
	 * first and the last have the value's register as `to`, and the last yields what was sent.
	 */
	PMUD_CODE_OPEN,
	/* Adds the right side, or why it is unknown. */
	PMUD_CODE_PUT_NUMBER,
	/* Adds the registers[right] bytes at left, or why they cannot be read. */
	PMUD_CODE_PUT_MEMORY,
	PMUD_CODE_CLOSE,

	/*
	 * An input is a value that is handed to the machine, and has no address in the target. Left
	 * is its number. In the kernel the only one is PMUD_INPUT_COMM, and in a replay there is
	 * one for each value of the sample.
	 */
	/* As PMUD_CODE_MATCH, for an input that is text. */
	PMUD_CODE_INPUT_MATCH,
	/* Yields the element number `right` of an input that is text, a buffer or an array. */
	PMUD_CODE_INPUT_ELEMENT,
	/* The kernel does not run these three, which take the input's number from the operand. */
	PMUD_CODE_INPUT_NUMBER,
	PMUD_CODE_INPUT_NOT_NULL,
	PMUD_CODE_INPUT_LENGTH,

	/* These two convert right to the bits of a double. */
	PMUD_CODE_INTEGER_TO_DOUBLE,
	PMUD_CODE_FLOAT_TO_DOUBLE,
	/* Comparisons of two doubles. Each is false if a side is a NaN. */
	PMUD_CODE_DOUBLE_EQUAL,
	PMUD_CODE_DOUBLE_LESS,
	PMUD_CODE_DOUBLE_AT_MOST,

	PMUD_CODE_COUNT,
};

/* The name of the thread. */
#define PMUD_INPUT_COMM 0

/* Each entry of a pattern is a byte that must match, or one of these. */
enum pmud_wildcard {
	PMUD_WILDCARD_END = 256,
	PMUD_WILDCARD_ANY_BYTE,
	PMUD_WILDCARD_ANY_TEXT,
};

/* Why a register has no value. The numbers are those of ValueState in trace.proto. */
enum pmud_unknown {
	PMUD_VALUE_MISSING = 2,
	PMUD_VALUE_NULL_POINTER,
	PMUD_VALUE_UNREADABLE,
	PMUD_VALUE_NO_ROOM,
	PMUD_VALUE_NO_RETURN,
	PMUD_VALUE_DIVISION_BY_ZERO,
	PMUD_VALUE_OUT_OF_BOUNDS,
	PMUD_VALUE_NEGATIVE_LENGTH,
	PMUD_VALUE_OTHER_VARIANT = 40,
	PMUD_VALUE_NO_END,
	PMUD_VALUE_NO_THREAD_STORAGE,
};

struct pmud_op {
	__u8 code;
	__u8 to;
	__u8 left;
	__u8 right;
	/* The result is cut to 64 - spare_bits bits, and a load reads only that many. */
	__u8 spare_bits;
	/*
	 * This applies to cutting, dividing, shifting right, ordering and converting to a double.
	 */
	__u8 is_signed;
	/* The result, which is 0 or 1, is inverted. */
	__u8 negates : 1;
	/* The hit is rejected unless the result is known and is not 0. */
	__u8 is_required : 1;
	/* The memory or the input is text that ends at its first NUL. */
	__u8 ends_at_nul : 1;
	__s64 operand;
};

#endif
