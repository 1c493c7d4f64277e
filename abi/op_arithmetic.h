/*
 * What the ops of abi/ops.h compute.
 *
 * An expression must give the same result in the kernel, in a replay and when the compiler folds
 * its constants. So all three run this code, which is therefore plain C that BPF can run: it uses
 * neither floating point nor signed division, which BPF lacks before Linux 6.6.
 */
#ifndef PMUD_ABI_OP_ARITHMETIC_H
#define PMUD_ABI_OP_ARITHMETIC_H

#include <stdbool.h>

#include "abi/ops.h"

#define PMUD_INLINE static inline __attribute__((always_inline))
/*
 * A BPF function may have only a small frame, so the larger computations get frames of their own.
 */
#ifdef __bpf__
#define PMUD_OWN_FRAME static __attribute__((noinline))
#else
#define PMUD_OWN_FRAME static inline
#endif

PMUD_INLINE bool pmud_is_integer_op(const struct pmud_op *op)
{
	return op->code <= PMUD_CODE_GREATER;
}

PMUD_INLINE bool pmud_is_logical_op(const struct pmud_op *op)
{
	return op->code == PMUD_CODE_LOGICAL_AND || op->code == PMUD_CODE_LOGICAL_OR;
}

PMUD_INLINE bool pmud_is_contents_op(const struct pmud_op *op)
{
	return op->code >= PMUD_CODE_JUMP && op->code <= PMUD_CODE_CLOSE;
}

PMUD_INLINE bool pmud_is_float_op(const struct pmud_op *op)
{
	return op->code >= PMUD_CODE_INTEGER_TO_DOUBLE;
}

PMUD_INLINE __u64 pmud_cut_to_width(__u64 value, __u8 spare_bits, bool is_signed)
{
	value <<= spare_bits % 64;
	return is_signed ? (__u64)((__s64)value >> spare_bits % 64) : value >> spare_bits % 64;
}

/* Every op's result goes through this on the way to its register. */
PMUD_INLINE __u64 pmud_finish_result(const struct pmud_op *op, __u64 result)
{
	return pmud_cut_to_width(result, op->spare_bits, op->is_signed) ^ op->negates;
}

/* Returns all ones if the op takes the value for a negative number, and otherwise 0. */
PMUD_INLINE __u64 pmud_sign_mask(const struct pmud_op *op, __u64 value)
{
	return op->is_signed ? (__s64)value >> 63 : 0;
}

PMUD_INLINE __u64 pmud_negate_if(__u64 sign_mask, __u64 value)
{
	return (value ^ sign_mask) - sign_mask;
}

/* The result of such an op is unknown. Only in BPF is it harmless to compute it anyway. */
PMUD_INLINE bool pmud_divides_by_zero(const struct pmud_op *op, __u64 right)
{
	return !right && (op->code == PMUD_CODE_DIVIDE || op->code == PMUD_CODE_REMAINDER);
}

/* As in C, a quotient is rounded toward zero, and a remainder has the sign of the left side. */
PMUD_OWN_FRAME __u64 pmud_divide(const struct pmud_op *op, __u64 left, __u64 right)
{
	__u64 left_sign = pmud_sign_mask(op, left);
	__u64 right_sign = pmud_sign_mask(op, right);

	left = pmud_negate_if(left_sign, left);
	right = pmud_negate_if(right_sign, right);
	if (op->code == PMUD_CODE_REMAINDER)
		return pmud_negate_if(left_sign, left % right);
	return pmud_negate_if(left_sign ^ right_sign, left / right);
}

/* `right` includes the op's operand. */
PMUD_INLINE __u64 pmud_compute_integer_op(const struct pmud_op *op, __u64 left, __u64 right)
{
	switch (op->code) {
	case PMUD_CODE_ADD:
		return left + right;
	case PMUD_CODE_SUBTRACT:
		return left - right;
	case PMUD_CODE_MULTIPLY:
		return left * right;
	case PMUD_CODE_AND:
		return left & right;
	case PMUD_CODE_OR:
		return left | right;
	case PMUD_CODE_XOR:
		return left ^ right;
	case PMUD_CODE_SHIFT_LEFT:
		return left << right % 64;
	case PMUD_CODE_SHIFT_RIGHT:
		return op->is_signed ? (__u64)((__s64)left >> right % 64) : left >> right % 64;
	case PMUD_CODE_EQUAL:
		return left == right;
	case PMUD_CODE_LESS:
		return op->is_signed ? (__s64)left < (__s64)right : left < right;
	case PMUD_CODE_GREATER:
		return op->is_signed ? (__s64)left > (__s64)right : left > right;
	default:
		return pmud_divide(op, left, right);
	}
}

/* A side that is false decides && alone, and one that is true decides ||. */
PMUD_INLINE bool pmud_deciding_truth(const struct pmud_op *op)
{
	return op->code == PMUD_CODE_LOGICAL_OR;
}

PMUD_INLINE bool pmud_side_decides(const struct pmud_op *op, __u64 side, bool is_unknown)
{
	return !is_unknown && (side != 0) == pmud_deciding_truth(op);
}

#define PMUD_DOUBLE_SIGN (1ULL << 63)
#define PMUD_DOUBLE_INFINITY 0x7ff0000000000000ULL

/* Returns the bits of the double that is nearest to magnitude * 2^exponent. */
PMUD_OWN_FRAME __u64 pmud_make_double(__u64 magnitude, __s64 exponent)
{
	__u64 significand, dropped, is_odd;

	if (!magnitude)
		return 0;
	/* Shift the highest bit that is set up to bit 63. */
	for (__u32 bits = 32; bits; bits /= 2) {
		if (magnitude >> (64 - bits))
			continue;
		magnitude <<= bits;
		exponent -= bits;
	}
	/* A double has room for 53 of the 64 bits. A tie is rounded to the even neighbour. */
	significand = magnitude >> 11;
	dropped = magnitude & 0x7ff;
	is_odd = significand & 1;
	significand += (dropped + is_odd + 0x3ff) >> 11;
	/* The exponent's bias is 1023, of which the significand's leading bit adds 1. */
	return ((__u64)(exponent + 63 + 1022) << 52) + significand;
}

PMUD_INLINE __u64 pmud_integer_to_double(const struct pmud_op *op, __u64 value)
{
	__u64 sign = pmud_sign_mask(op, value);

	return (sign & PMUD_DOUBLE_SIGN) | pmud_make_double(pmud_negate_if(sign, value), 0);
}

/* A float has a sign, 8 bits of exponent with a bias of 127, and 23 bits of fraction. */
PMUD_INLINE __u64 pmud_float_to_double(__u64 bits)
{
	__u64 sign = (bits << 32) & PMUD_DOUBLE_SIGN;
	__u64 exponent = (bits >> 23) & 0xff;
	__u64 fraction = bits & 0x7fffff;

	if (exponent == 0xff) /* an infinity or a NaN */
		return sign | PMUD_DOUBLE_INFINITY | fraction << 29;
	if (exponent == 0) /* zero or a subnormal number */
		return sign | pmud_make_double(fraction, -126 - 23);
	return sign | (exponent - 127 + 1023) << 52 | fraction << 29;
}

PMUD_INLINE bool pmud_is_nan(__u64 bits)
{
	return (bits & ~PMUD_DOUBLE_SIGN) > PMUD_DOUBLE_INFINITY;
}

/* Returns an integer that is ordered as the double is. Both zeros give 0. */
PMUD_INLINE __s64 pmud_double_rank(__u64 bits)
{
	return pmud_negate_if((__s64)bits >> 63, bits & ~PMUD_DOUBLE_SIGN);
}

/* `right` includes the op's operand. */
PMUD_OWN_FRAME __u64 pmud_compute_float_op(const struct pmud_op *op, __u64 left, __u64 right)
{
	if (op->code == PMUD_CODE_INTEGER_TO_DOUBLE)
		return pmud_integer_to_double(op, right);
	if (op->code == PMUD_CODE_FLOAT_TO_DOUBLE)
		return pmud_float_to_double(right);
	if (pmud_is_nan(left) || pmud_is_nan(right))
		return 0;
	if (op->code == PMUD_CODE_DOUBLE_EQUAL)
		return pmud_double_rank(left) == pmud_double_rank(right);
	if (op->code == PMUD_CODE_DOUBLE_LESS)
		return pmud_double_rank(left) < pmud_double_rank(right);
	return pmud_double_rank(left) <= pmud_double_rank(right);
}

#endif
