/*
 * The registers of the machine that abi/ops.h describes, and the ops that need nothing else.
 *
 * The agent runs ops with these at a hit. The daemon does too, for a call that never reaches an
 * exit.
 */
#ifndef PMUD_ABI_OP_MACHINE_H
#define PMUD_ABI_OP_MACHINE_H

#include "abi/hits.h"
#include "abi/op_arithmetic.h"
#include "abi/values.h"

struct pmud_machine {
	__u64 registers[PMUD_REGISTER_COUNT];
	__u8 unknown[PMUD_REGISTER_COUNT]; /* 0, or an enum pmud_unknown */
};

struct pmud_op_result {
	__u64 value;
	__u8 why_unknown;
};

PMUD_INLINE struct pmud_op_result pmud_known(__u64 value)
{
	struct pmud_op_result result = {value, 0};

	return result;
}

PMUD_INLINE struct pmud_op_result pmud_unknown_because(__u8 why)
{
	struct pmud_op_result result = {0, why};

	return result;
}

PMUD_INLINE __u64 pmud_right_side(const struct pmud_machine *m, const struct pmud_op *op)
{
	return m->registers[op->right] + op->operand;
}

/* Returns false if the result depends on the target's memory, its vector registers or its name. */
PMUD_INLINE bool pmud_run_pure_op(const struct pmud_machine *m, const struct pmud_op *op,
				  struct pmud_op_result *result)
{
	__u8 why_unknown = m->unknown[op->left] ? m->unknown[op->left] : m->unknown[op->right];
	__u64 left = m->registers[op->left];
	__u64 right = pmud_right_side(m, op);

	if (op->code == PMUD_CODE_MISSING) {
		*result = pmud_unknown_because(PMUD_VALUE_MISSING);
	} else if (pmud_is_logical_op(op)) {
		bool is_decided =
			pmud_side_decides(op, left, m->unknown[op->left]) ||
			pmud_side_decides(op, m->registers[op->right], m->unknown[op->right]);

		*result = pmud_known(is_decided == pmud_deciding_truth(op));
		result->why_unknown = is_decided ? 0 : why_unknown;
	} else if (why_unknown) {
		*result = pmud_unknown_because(why_unknown);
	} else if (pmud_divides_by_zero(op, right)) {
		*result = pmud_unknown_because(PMUD_VALUE_DIVISION_BY_ZERO);
	} else if (pmud_is_integer_op(op)) {
		*result = pmud_known(pmud_compute_integer_op(op, left, right));
	} else if (pmud_is_float_op(op)) {
		*result = pmud_known(pmud_compute_float_op(op, left, right));
	} else if (op->code == PMUD_CODE_CHECK) {
		*result = m->registers[op->right] ? pmud_known(left)
						  : pmud_unknown_because(op->operand);
	} else {
		return false;
	}
	return true;
}

/* Returns false if the op rejects the hit. */
PMUD_INLINE bool pmud_store_result(struct pmud_machine *m, const struct pmud_op *op,
				   struct pmud_op_result result)
{
	__u64 value = pmud_finish_result(op, result.value);

	m->registers[op->to] = value;
	m->unknown[op->to] = result.why_unknown;
	return !op->is_required || (value && !result.why_unknown);
}

/* `kept` is how many registers the values have room for. */
PMUD_INLINE void pmud_save_values(const struct pmud_machine *m, struct pmud_values *values,
				  __u32 kept)
{
	values->unknown = 0;
	for (__u32 i = 0; i < kept; i++) {
		__u8 why_unknown = m->unknown[PMUD_REGISTER_KEPT + i];

		values->slots[i] = why_unknown ? why_unknown : m->registers[PMUD_REGISTER_KEPT + i];
		values->unknown |= (__u64)(why_unknown != 0) << i;
	}
}

PMUD_INLINE void pmud_load_values(struct pmud_machine *m, const struct pmud_values *values,
				  __u32 kept)
{
	for (__u32 i = 0; i < kept; i++) {
		bool is_unknown = values->unknown >> i & 1;

		m->registers[PMUD_REGISTER_KEPT + i] = values->slots[i];
		m->unknown[PMUD_REGISTER_KEPT + i] = is_unknown ? values->slots[i] : 0;
	}
}

/* Sets the registers that only the end of a call has. */
PMUD_INLINE void pmud_set_ending(struct pmud_machine *m, enum pmud_ended how, __u64 retval,
				 __u64 duration_ns)
{
	__u8 why_unknown = how == PMUD_ENDED_RETURN ? 0 : PMUD_VALUE_NO_RETURN;

	m->registers[PMUD_REGISTER_RETVAL] = retval;
	m->registers[PMUD_REGISTER_DURATION] = duration_ns;
	m->registers[PMUD_REGISTER_ENDING] = how;
	m->unknown[PMUD_REGISTER_RETVAL] = why_unknown;
	m->unknown[PMUD_REGISTER_DURATION] = why_unknown;
}

/* Does the work of a program that wants nothing at a call's end but its return value. */
PMUD_INLINE void pmud_keep_retval(const struct pmud_program *program, enum pmud_ended how,
				  __u64 retval, struct pmud_values *values)
{
	__u32 index = (program->retval_register_plus_one - 1U) % PMUD_MAX_KEPT_REGISTERS;

	if (how == PMUD_ENDED_RETURN) {
		values->slots[index] = pmud_cut_to_width(retval, program->retval_spare_bits,
							 program->retval_is_signed);
		values->unknown &= ~(1ULL << index);
	} else {
		values->slots[index] = PMUD_VALUE_NO_RETURN;
		values->unknown |= 1ULL << index;
	}
}

#endif
