/*
 * Filters a hit and captures its values, by interpreting the ops that were compiled for its site.
 * abi/ops.h describes them.
 *
 * With an interpreter, a trace loads the same BPF code for one site as for 100,000, and no
 * expression can fail the verifier. The verifier has checked the interpreter, so no list of ops can
 * do more than read the target's memory. A hit goes through it like this:
 *
 *	save_registers(regs, m->registers);
 *	if (!passes_filter(m, thread, program))
 *		return;
 *	take_values(m, thread, program);
 *	save_values(m, values_of(hit));
 *
 * When a call ends, load_values(), run_at_end() and save_values() add what is known only then.
 */
#ifndef PMUD_BPF_VALUES_H
#define PMUD_BPF_VALUES_H

#include "abi/op_arithmetic.h"
#include "bpf/values/contents.h"
#include "bpf/values/lists.h"
#include "bpf/values/patterns.h"

/* The ops of all the session's sites. A struct pmud_program names ranges of them. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1); /* set by the daemon */
	__type(key, __u32);
	__type(value, struct pmud_op);
} steps SEC(".maps");

static __always_inline __u64 right_side(const struct machine *m, const struct pmud_op *op)
{
	return m->registers[op->right] + op->operand;
}

static __always_inline void run_logical_op(struct machine *m, const struct pmud_op *op)
{
	m->result = !pmud_deciding_truth(op);
	if (pmud_side_decides(op, m->registers[op->left], m->unknown[op->left]) ||
	    pmud_side_decides(op, m->registers[op->right], m->unknown[op->right])) {
		m->result = pmud_deciding_truth(op);
		m->why_unknown = 0;
	}
}

/* This may put more than `bytes` into the result, which is cut to its width later. */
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

static __noinline void run_load(struct machine *m, const struct pmud_op *op)
{
	__u64 address = m->registers[op->left] + right_side(m, op);
	__u64 bytes = 8 - op->spare_bits / 8 % 8;

	if (!load(m, address, bytes))
		fail_read(m, address);
}

/* The NUL at the end of the thread's name counts as one of its elements. */
static __noinline void load_comm_byte(struct machine *m, __u64 index)
{
	__u8 *comm = m->text.window;

	/* Older kernels leave the bytes after the NUL as they were. */
	__builtin_memset(comm, 0, PMUD_COMM_BYTES);
	bpf_get_current_comm(comm, PMUD_COMM_BYTES);
	if (index >= PMUD_COMM_BYTES)
		fail_op(m, PMUD_VALUE_OUT_OF_BOUNDS);
	barrier_var(index);
	if (index && !comm[(index - 1) % PMUD_COMM_BYTES])
		fail_op(m, PMUD_VALUE_OUT_OF_BOUNDS);
	m->result = comm[index % PMUD_COMM_BYTES];
}

static __always_inline void run_memory_op(struct machine **ref, struct machine *m,
					  const struct pmud_op *op)
{
	struct text *text = &m->text;

	text->address = m->registers[op->left];
	text->limit = m->registers[op->right];
	text->at = 0;
	text->ends_at_nul = op->ends_at_nul;
	if (m->has_not_returned) {
		fail_op(m, PMUD_VALUE_NO_RETURN);
	} else if (op->code == PMUD_CODE_SEND) {
		text->limit += op->operand;
		take_blob(ref, m, op->to - PMUD_REGISTER_KEPT);
	} else if (config.has_lists && op->code == PMUD_CODE_LENGTHS) {
		m->list.lengths = text->address;
		m->result = text->limit + op->operand;
	} else if (config.has_lists && op->code == PMUD_CODE_SEND_LIST) {
		take_list(ref, m, op);
	} else {
		text->pattern_at = op->operand;
		match_text(ref, m, op->code == PMUD_CODE_INPUT_MATCH);
	}
}

static __always_inline void run_check(struct machine *m, const struct pmud_op *op)
{
	m->result = m->registers[op->left];
	if (!m->registers[op->right])
		m->why_unknown = m->why_unknown ?: op->operand;
}

static __always_inline void read_thread_state(struct machine *m, const struct pmud_op *op)
{
	__u64 number = op->operand;

	if (m->has_not_returned)
		fail_op(m, PMUD_VALUE_NO_RETURN);
	else if (op->code == PMUD_CODE_THREAD_POINTER)
		m->result = thread_pointer(bpf_get_current_task_btf());
	else if (number < PMUD_REGISTERS)
		m->result = m->exit_registers[number];
}

/* Runs all but the most common ops. It is global so that the verifier checks it only once. */
__noinline_if_room int run_rare_op(const struct pmud_op *op)
{
	struct machine *m = own_storage(&machines);
	struct machine *ref = m;

	if (!m || !op || !config.has_programs)
		return 0;
	if (op->code == PMUD_CODE_MISSING || op->code == PMUD_CODE_VECTOR)
		fail_op(m, PMUD_VALUE_MISSING);
	else if (pmud_is_logical_op(op))
		run_logical_op(m, op);
	else if (op->code == PMUD_CODE_CHECK)
		run_check(m, op);
	else if (config.has_contents && pmud_is_contents_op(op))
		run_contents_op(&ref, m, op);
	else if (m->why_unknown)
		return 0;
	else if (op->code == PMUD_CODE_EXIT_REGISTER || op->code == PMUD_CODE_THREAD_POINTER)
		read_thread_state(m, op);
	else if (pmud_is_float_op(op))
		m->result = pmud_compute_float_op(op, m->registers[op->left], right_side(m, op));
	else if (op->code == PMUD_CODE_INPUT_ELEMENT)
		load_comm_byte(m, right_side(m, op));
	else
		run_memory_op(&ref, m, op);
	return 0;
}

/* The callback of bpf_loop. Returns 1 to stop, once the hit is rejected. */
static long run_op(__u64 index, struct machine **ref)
{
	struct machine *m = *ref;
	__u32 number = m->first_op + index;
	const struct pmud_op *op = bpf_map_lookup_elem(&steps, &number);
	__u64 result;

	if (!op || (config.has_contents && number >= m->end_op))
		return 1;

	m->why_unknown = m->unknown[op->left] ?: m->unknown[op->right];
	if (pmud_is_integer_op(op)) {
		__u64 right = right_side(m, op);

		if (pmud_divides_by_zero(op, right))
			m->why_unknown = m->why_unknown ?: PMUD_VALUE_DIVISION_BY_ZERO;
		m->result = pmud_compute_integer_op(op, m->registers[op->left], right);
	} else if (op->code == PMUD_CODE_LOAD && !m->has_not_returned && !m->why_unknown) {
		run_load(m, op);
	} else {
		run_rare_op(op);
	}
	result = pmud_finish_result(op, read_once(m->result));
	m->registers[op->to] = result;
	m->unknown[op->to] = m->why_unknown;
	if (!op->is_required || (result && !m->why_unknown))
		return 0;
	m->is_rejected = true;
	return 1;
}

/* Returns whether the hit passes. */
__noinline int run_ops(struct machine *m, __u32 first, __u32 count)
{
	FIND_AGAIN(m);
	struct machine *ref = m;

	if (!m || !config.has_programs)
		return true;
	m->first_op = first;
	m->is_rejected = false;
	m->block_at = 0;
	if (config.has_contents) {
		m->end_op = first + count;
		m->repeated_ops = 0;
		count += PMUD_MAX_REPEATED_OPS;
	}
	bpf_loop(count, run_op, &ref, 0);
	return !m->is_rejected;
}

/* The caller has copied the processor's registers into the machine's. */
static __always_inline bool passes_filter(struct machine *m, const struct thread *thread,
					  const struct pmud_program *program)
{
	m->registers[PMUD_REGISTER_PID] = thread->pid;
	m->registers[PMUD_REGISTER_TID] = thread->tid;
	m->registers[PMUD_REGISTER_CPU] = bpf_get_smp_processor_id();
	m->has_not_returned = false;
	if (!program->filter.count)
		return true;
	return run_ops(m, program->filter.first, program->filter.count);
}

/* This comes after passes_filter(), since it may use the registers that that has set. */
static __always_inline void take_values(struct machine *m, struct thread *thread,
					const struct pmud_program *program)
{
	m->held_value_chunks = 0;
	m->chunk.serial = next_serial(thread);
	if (program->at_entry.count)
		run_ops(m, program->at_entry.first, program->at_entry.count);
}

/*
 * Saves the register's value, or why it has none. Returns its bit of pmud_values.unknown. It is
 * global, because otherwise the verifier would try every combination of those bits.
 */
__noinline int save_kept_register(const struct machine *m, __u64 number, __u64 *saved)
{
	if (!m || !saved || number >= PMUD_REGISTER_COUNT)
		return 0;
	*saved = m->unknown[number] ?: m->registers[number];
	return !!m->unknown[number];
}

/* Copies the kept registers into a record. */
static __noinline void save_values(const struct machine *m, struct pmud_values *values)
{
	if (!config.kept_registers)
		return;
	values->serial = m->chunk.serial;
	values->unknown = 0;
	for (__u64 i = 0; i < PMUD_MAX_KEPT_REGISTERS && i < config.kept_registers; i++) {
		__u64 is_unknown = save_kept_register(m, PMUD_REGISTER_KEPT + i, &values->slots[i]);

		values->unknown |= (is_unknown & 1) << i;
	}
}

/* Copies the kept registers back from the record of a call's entry. */
static __noinline void load_values(struct machine *m, const struct pmud_values *values)
{
	for (__u64 i = 0; i < PMUD_MAX_KEPT_REGISTERS && i < config.kept_registers; i++) {
		__u64 is_unknown = values->unknown >> i & 1;

		m->registers[PMUD_REGISTER_KEPT + i] = values->slots[i];
		/* A branch here would make the verifier try every combination. */
		m->unknown[PMUD_REGISTER_KEPT + i] = values->slots[i] * is_unknown;
	}
}

/* Returns whether the call passes. The caller has loaded the values that were kept at its entry. */
static __always_inline bool run_at_end(struct machine *m, const struct thread *thread,
				       const struct pmud_program *program)
{
	m->has_not_returned = thread->ending.ended != PMUD_ENDED_RETURN;
	m->registers[PMUD_REGISTER_RETVAL] = thread->registers[PMUD_REG_RESULT];
	if (config.reads_exit_registers)
		__builtin_memcpy(m->exit_registers, thread->registers, sizeof(m->exit_registers));
	m->registers[PMUD_REGISTER_DURATION] = thread->ending.duration_ns;
	m->registers[PMUD_REGISTER_ENDING] = thread->ending.ended;
	/* This is a product, not a branch, so that the verifier has only one path to follow. */
	m->unknown[PMUD_REGISTER_RETVAL] = m->has_not_returned * PMUD_VALUE_NO_RETURN;
	m->unknown[PMUD_REGISTER_DURATION] = m->unknown[PMUD_REGISTER_RETVAL];
	return run_ops(m, program->at_end.first, program->at_end.count);
}

#endif
