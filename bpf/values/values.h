/*
 * Filters a hit and takes its values, by running the steps that the symbolizer compiled for its
 * site. A step computes one slot from two others. A slot may be unknown, and then so is all that is
 * computed from it. The verifier has checked this interpreter, so no list of steps can do more
 * than read the target's memory.
 */
#ifndef PMUD_BPF_VALUES_H
#define PMUD_BPF_VALUES_H

#include "bpf/values/lists.h"
#include "bpf/values/patterns.h"

#define for_each_kept_slot(i)                                                                      \
	for ((i) = 0; (i) < PMUD_MAX_KEPT_REGISTERS && (i) < config.kept_registers; (i)++)

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1); /* set by the daemon */
	__type(key, __u32);
	__type(value, struct pmud_op);
} steps SEC(".maps");

/* BPF has no signed division before Linux 6.6. */
static __noinline __u64 divide(const struct pmud_op *step, __u64 left, __u64 right)
{
	__u64 left_sign = step->is_signed ? (__s64)left >> 63 : 0;
	__u64 right_sign = step->is_signed ? (__s64)right >> 63 : 0;

	left = (left ^ left_sign) - left_sign;
	right = (right ^ right_sign) - right_sign;
	if (step->code == PMUD_CODE_REMAINDER)
		return (left % right ^ left_sign) - left_sign;
	return (left / right ^ left_sign ^ right_sign) - (left_sign ^ right_sign);
}

static __always_inline __u64 compute(const struct pmud_op *step, __u64 left, __u64 right)
{
	switch (step->code) {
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
		return step->is_signed ? (__u64)((__s64)left >> right % 64) : left >> right % 64;
	case PMUD_CODE_EQUAL:
		return left == right;
	case PMUD_CODE_LESS:
		return step->is_signed ? (__s64)left < (__s64)right : left < right;
	case PMUD_CODE_GREATER:
		return step->is_signed ? (__s64)left > (__s64)right : left > right;
	default:
		return divide(step, left, right);
	}
}

/* A side that is known and false settles "both", and one that is true settles "either". */
static __always_inline void combine(struct machine *m, const struct pmud_op *step)
{
	bool settling = step->code == PMUD_CODE_EITHER;

	m->result = !settling;
	if ((!m->unknown[step->left] && !!m->slots[step->left] == settling) ||
	    (!m->unknown[step->right] && !!m->slots[step->right] == settling)) {
		m->result = settling;
		m->why_unknown = 0;
	}
}

/* The result may have more bytes, which are cut off later. */
static __always_inline bool load(struct machine *m, __u64 address, __u64 bytes)
{
	__u64 offset = address % BLOCK_BYTES;

	if (offset + bytes > BLOCK_BYTES)
		return read_target(&m->result, bytes, address);
	if (!m->block_at || m->block_at != address - offset) {
		m->block_at = 0;
		if (!read_target(m->block, BLOCK_BYTES, address - offset))
			return false;
		m->block_at = address - offset;
	}
	m->result = *(__u64 *)&m->block[offset];
	return true;
}

static __noinline void run_load(struct machine *m, const struct pmud_op *step)
{
	__u64 address = m->slots[step->left] + m->slots[step->right] + step->operand;

	if (!load(m, address, 8 - step->spare_bits / 8 % 8))
		fail_read(m, address);
}

static __always_inline void use_memory(struct machine **ref, struct machine *m,
				       const struct pmud_op *step)
{
	struct text *text = &m->text;

	text->address = m->slots[step->left];
	text->limit = m->slots[step->right];
	text->at = 0;
	text->ends_at_nul = step->ends_at_nul;
	if (m->is_blind) {
		fail_step(m, PMUD_VALUE_NO_RETURN);
	} else if (step->code == PMUD_CODE_SEND) {
		text->limit += step->operand;
		take_blob(ref, m, step->to - PMUD_REGISTER_KEPT);
	} else if (config.has_lists && step->code == PMUD_CODE_LENGTHS) {
		m->list.lengths = text->address;
		m->result = text->limit + step->operand;
	} else if (config.has_lists && step->code == PMUD_CODE_SEND_LIST) {
		take_list(ref, m, step);
	} else {
		text->pattern_at = step->operand;
		match_text(ref, m, step->code == PMUD_CODE_MATCH_COMM);
	}
}

static __always_inline void run_check(struct machine *m, const struct pmud_op *step)
{
	m->result = m->slots[step->left];
	if (!m->slots[step->right])
		m->why_unknown = m->why_unknown ?: step->operand;
}

/* Global, so that the verifier checks it once. */
__noinline int run_rare_step(const struct pmud_op *step)
{
	struct machine *m = own_storage(&machines);
	struct machine *ref = m;

	if (!m || !step || !config.has_programs)
		return 0;
	if (step->code == PMUD_CODE_MISSING)
		fail_step(m, PMUD_VALUE_MISSING);
	else if (step->code < PMUD_CODE_MISSING)
		combine(m, step);
	else if (step->code == PMUD_CODE_CHECK)
		run_check(m, step);
	else if (!m->why_unknown)
		use_memory(&ref, m, step);
	return 0;
}

static __always_inline __u64 cut_to_width(__u64 value, __u8 spare_bits, bool is_signed)
{
	value <<= spare_bits % 64;
	return is_signed ? (__u64)((__s64)value >> spare_bits % 64) : value >> spare_bits % 64;
}

static long run_step(__u64 index, struct machine **ref)
{
	struct machine *m = *ref;
	__u32 number = m->first_op + index;
	const struct pmud_op *step = bpf_map_lookup_elem(&steps, &number);
	__u64 result;

	if (!step)
		return 1;

	m->why_unknown = m->unknown[step->left] ?: m->unknown[step->right];
	if (step->code < PMUD_CODE_BOTH) {
		__u64 right = m->slots[step->right] + step->operand;

		if (!right && (step->code == PMUD_CODE_DIVIDE || step->code == PMUD_CODE_REMAINDER))
			m->why_unknown = m->why_unknown ?: PMUD_VALUE_DIVISION_BY_ZERO;
		m->result = compute(step, m->slots[step->left], right);
	} else if (step->code == PMUD_CODE_LOAD && !m->is_blind && !m->why_unknown) {
		run_load(m, step);
	} else {
		run_rare_step(step);
	}
	result = cut_to_width(read_once(m->result), step->spare_bits, step->is_signed) ^
		 step->negates;
	m->slots[step->to] = result;
	m->unknown[step->to] = m->why_unknown;
	if (!step->is_required || (result && !m->why_unknown))
		return 0;
	m->is_rejected = true;
	return 1;
}

/* Returns whether the hit passes. */
__noinline int run_steps(struct machine *m, __u32 first, __u32 count)
{
	struct machine *ref = m;

	if (!m || !config.has_programs)
		return true;
	m->first_op = first;
	m->is_rejected = false;
	m->block_at = 0;
	bpf_loop(count, run_step, &ref, 0);
	return !m->is_rejected;
}

/* The caller has put the registers into their slots. */
static __always_inline bool passes_filter(struct machine *m, const struct thread *thread,
					  const struct pmud_program *program)
{
	m->slots[PMUD_REGISTER_PID] = thread->pid;
	m->slots[PMUD_REGISTER_TID] = thread->tid;
	m->slots[PMUD_REGISTER_CPU] = bpf_get_smp_processor_id();
	m->is_blind = false;
	return !program->filter.count || run_steps(m, program->filter.first, program->filter.count);
}

/* After the filter, whose slots it may use. */
static __always_inline void take_values(struct machine *m, struct thread *thread,
					const struct pmud_program *program)
{
	m->held_value_chunks = 0;
	m->piece.serial = next_serial(thread);
	if (program->at_entry.count)
		run_steps(m, program->at_entry.first, program->at_entry.count);
}

/* Returns the slot's bit for pmud_values.unknown. Global, or the verifier tries each set of bits.
 */
__noinline int save_slot(const struct machine *m, __u64 slot, __u64 *saved)
{
	if (!m || !saved || slot >= PMUD_MACHINE_REGISTERS)
		return 0;
	*saved = m->unknown[slot] ?: m->slots[slot];
	return !!m->unknown[slot];
}

static __noinline void save_values(const struct machine *m, struct pmud_values *values)
{
	__u64 i;

	if (!config.kept_registers)
		return;
	values->serial = m->piece.serial;
	values->unknown = 0;
	for_each_kept_slot(i) values->unknown |=
		(__u64)(save_slot(m, PMUD_REGISTER_KEPT + i, &values->slots[i]) & 1) << i;
}

static __noinline void load_values(struct machine *m, const struct pmud_values *values)
{
	__u64 i;

	for_each_kept_slot(i)
	{
		m->slots[PMUD_REGISTER_KEPT + i] = values->slots[i];
		m->unknown[PMUD_REGISTER_KEPT + i] = values->slots[i] * (values->unknown >> i & 1);
	}
}

/* The caller has loaded the values that were kept at the entry. */
static __always_inline bool run_at_end(struct machine *m, const struct thread *thread,
				       const struct pmud_program *program)
{
	m->is_blind = thread->ending.ended != PMUD_ENDED_RETURN;
	m->slots[PMUD_REGISTER_RETVAL] = thread->registers[PMUD_REG_RESULT];
	m->slots[PMUD_REGISTER_DURATION] = thread->ending.duration_ns;
	m->slots[PMUD_REGISTER_ENDING] = thread->ending.ended;
	m->unknown[PMUD_REGISTER_RETVAL] = m->is_blind * PMUD_VALUE_NO_RETURN;
	m->unknown[PMUD_REGISTER_DURATION] = m->unknown[PMUD_REGISTER_RETVAL];
	return run_steps(m, program->at_end.first, program->at_end.count);
}

#endif
