/*
 * Filters a hit and captures its values, by running the same ops as bpf/values/values.h does.
 *
 *	if (!passes_filter(thread, hook, saved))
 *		return;
 *	take_values(thread, hook, details);
 *
 * When a call ends, finish_values() adds what is known only then.
 */
#ifndef PMUD_AGENT_VALUES_H
#define PMUD_AGENT_VALUES_H

#include "agent/contents.h"
#include "agent/texts.h"

/* How and when the calls of one frame ended. */
struct ending {
	enum pmud_ended how;
	__u64 tsc;
	__u64 result;
	/* These are NULL unless the thread is at the exit at which the calls ended. */
	const struct pmud_hook *exit;
	const struct saved_thread *saved;
};

/* One run through some ops. */
struct run {
	struct pmud_thread *thread;
	/* The hit that chunks belong to. A filter sends none, and so needs none. */
	struct pmud_agent_details *details;
	/* The call has ended without a return, so the memory that it used may be gone. */
	bool has_not_returned;
	__u64 list_lengths;
	const struct ending *ending; /* NULL at an entry */
};

/* What the ops of contents keep from one to the next. */
struct contents {
	struct blob blob;
	__u64 repeated_ops;
};

static inline struct pmud_op_result run_comm_op(const struct pmud_thread *thread,
						const struct pmud_op *op, __u64 right)
{
	const struct pmud_gate_answer *answer = ask_gate(thread, PMUD_ASK_FOR_COMM, 0, 0);
	struct text comm;

	if (!answer)
		return pmud_unknown_because(PMUD_VALUE_UNREADABLE);
	comm = (struct text){(__u64)answer->comm, PMUD_COMM_BYTES, op->ends_at_nul};
	if (op->code == PMUD_CODE_INPUT_MATCH)
		return match_text(NULL, &comm, &agent()->patterns[op->operand]);
	/* The NUL at the end of the name counts as one of its elements. */
	if (right >= PMUD_COMM_BYTES || (right > 0 && !answer->comm[right - 1]))
		return pmud_unknown_because(PMUD_VALUE_OUT_OF_BOUNDS);
	return pmud_known((__u8)answer->comm[right]);
}

static inline struct pmud_op_result run_send_op(const struct run *run, const struct pmud_op *op,
						struct text *text)
{
	struct blob blob = {run->thread, run->details, op->to - PMUD_REGISTER_KEPT, 0};
	__u8 why_unknown;

	if (!run->details)
		return pmud_unknown_because(PMUD_VALUE_MISSING);
	if (op->code == PMUD_CODE_SEND) {
		text->limit += op->operand;
		why_unknown = send_text(&blob, text);
	} else {
		struct list list = {.address = text->address,
				    .count = text->limit * (op->operand ? op->operand : 1),
				    .lengths = run->list_lengths,
				    .row_length = op->operand,
				    .has_strings = op->ends_at_nul};

		why_unknown = send_list(&blob, &list);
	}
	return why_unknown ? pmud_unknown_because(why_unknown) : pmud_known(blob.length);
}

static __attribute__((noinline)) struct pmud_op_result run_target_op(struct run *run,
								     const struct pmud_op *op)
{
	struct workspace *work = workspace_of(run->thread);
	const struct pmud_machine *m = &work->machine;
	struct text text = {m->registers[op->left], m->registers[op->right], op->ends_at_nul};
	__u64 right = pmud_right_side(m, op);
	__u64 value;

	if (run->has_not_returned)
		return pmud_unknown_because(PMUD_VALUE_NO_RETURN);
	switch (op->code) {
	case PMUD_CODE_VECTOR:
		return pmud_known(vector_register_value(op->operand / 2, op->operand % 2));
	case PMUD_CODE_EXIT_REGISTER:
		if (!run->ending || !run->ending->exit)
			return pmud_unknown_because(PMUD_VALUE_NO_RETURN);
		return pmud_known(
			register_value(run->ending->exit, run->ending->saved, op->operand));
	case PMUD_CODE_THREAD_POINTER:
		return pmud_known(own_thread_pointer());
	case PMUD_CODE_LOAD:
		if (!read_integer(&work->memory, text.address + right, 8 - op->spare_bits / 8 % 8,
				  &value))
			return pmud_unknown_because(why_unreadable(text.address + right));
		return pmud_known(value);
	case PMUD_CODE_MATCH:
		return match_text(&work->memory, &text, &agent()->patterns[op->operand]);
	case PMUD_CODE_LENGTHS:
		run->list_lengths = text.address;
		return pmud_known(right);
	case PMUD_CODE_SEND:
	case PMUD_CODE_SEND_LIST:
		return run_send_op(run, op, &text);
	default:
		return run_comm_op(run->thread, op, right);
	}
}

/* Returns how many ops to move on by, counted from the next. */
static inline __s64 run_jump(const struct run *run, struct contents *contents,
			     const struct pmud_machine *m, const struct pmud_op *op)
{
	if (run->has_not_returned || (!m->unknown[op->left] && m->registers[op->left]))
		return 0;
	if (op->operand >= 0)
		return op->operand;
	contents->repeated_ops -= op->operand;
	if (contents->repeated_ops <= PMUD_MAX_REPEATED_OPS)
		return op->operand;
	contents->blob.length |= PMUD_BLOB_CUT;
	return 0;
}

static __attribute__((noinline)) struct pmud_op_result
run_contents_op(const struct run *run, struct blob *blob, const struct pmud_op *op)
{
	const struct pmud_machine *m = &workspace_of(run->thread)->machine;
	__u8 why_unknown = m->unknown[op->left] ? m->unknown[op->left] : m->unknown[op->right];
	struct text text = {m->registers[op->left], m->registers[op->right], false};

	if (run->has_not_returned)
		return pmud_unknown_because(PMUD_VALUE_NO_RETURN);
	if (op->code == PMUD_CODE_OPEN)
		*blob = (struct blob){run->thread, run->details, op->to - PMUD_REGISTER_KEPT, 0};
	if (!blob->details)
		return pmud_unknown_because(PMUD_VALUE_MISSING);
	if (op->code == PMUD_CODE_PUT_NUMBER)
		put_number(blob, why_unknown, pmud_right_side(m, op), 8 - op->spare_bits / 8 % 8);
	if (op->code == PMUD_CODE_PUT_MEMORY)
		put_memory(blob, why_unknown, &text);
	return pmud_known(blob->length);
}

/* Returns whether the hit passes. */
static bool run_ops(struct run *run, struct pmud_op_range range)
{
	struct pmud_machine *m = &workspace_of(run->thread)->machine;
	struct contents contents;

	contents.blob.details = NULL;
	contents.blob.length = 0;
	contents.repeated_ops = 0;
	for (__u32 i = 0; i < range.count; i++) {
		const struct pmud_op *op = &agent()->ops[range.first + i];
		struct pmud_op_result result;

		if (op->code == PMUD_CODE_JUMP) {
			i += run_jump(run, &contents, m, op);
			continue;
		}
		if (pmud_is_contents_op(op))
			result = run_contents_op(run, &contents.blob, op);
		else if (!pmud_run_pure_op(m, op, &result))
			result = run_target_op(run, op);
		if (!pmud_store_result(m, op, result))
			return false;
	}
	return true;
}

static inline void set_thread_registers(struct pmud_machine *m, const struct pmud_thread *thread)
{
	__u16 cpu = read_cpu();

	m->registers[PMUD_REGISTER_PID] = thread->pid;
	m->registers[PMUD_REGISTER_TID] = thread->tid;
	m->registers[PMUD_REGISTER_CPU] = cpu;
	m->unknown[PMUD_REGISTER_CPU] = cpu == PMUD_UNKNOWN_CPU ? PMUD_VALUE_MISSING : 0;
}

static inline bool passes_filter(struct pmud_thread *thread, const struct pmud_hook *hook,
				 const struct saved_thread *saved)
{
	const struct pmud_agent_probe *probe = probe_numbered(hook->probe);
	struct pmud_machine *m = &workspace_of(thread)->machine;
	struct run run = {.thread = thread};

	if (!settings()->has_programs)
		return true;
#pragma GCC unroll 64
	for (__u8 number = 0; number < PMUD_REGISTERS; number++)
		m->registers[number] = register_value(hook, saved, number);
	m->registers[PMUD_REG_PC] += probe->moved_by;
	m->registers[PMUD_REG_SP] -= probe->stack_growth;
	set_thread_registers(m, thread);
	return run_ops(&run, probe->program.filter);
}

/* This comes after passes_filter(), since it uses the registers that that has set. */
static inline void take_values(struct pmud_thread *thread, const struct pmud_hook *hook,
			       struct pmud_agent_details *details)
{
	struct pmud_values *values = pmud_agent_values(settings(), details);
	struct run run = {.thread = thread, .details = details};

	if (!settings()->kept_registers)
		return;
	values->serial = next_serial(thread);
	run_ops(&run, probe_numbered(hook->probe)->program.at_entry);
	pmud_save_values(&workspace_of(thread)->machine, values, settings()->kept_registers);
}

/* Returns whether the call passes the filter on its end. */
static inline bool finish_values(struct pmud_thread *thread, const struct pmud_program *program,
				 struct pmud_agent_details *details, const struct ending *ending,
				 __u64 duration_ns)
{
	struct pmud_values *values = pmud_agent_values(settings(), details);
	struct pmud_machine *m = &workspace_of(thread)->machine;
	struct run run = {.thread = thread,
			  .details = details,
			  .has_not_returned = ending->how != PMUD_ENDED_RETURN,
			  .ending = ending};
	__u32 kept = settings()->kept_registers;
	bool passes;

	if (program->retval_register_plus_one && kept)
		pmud_keep_retval(program, ending->how, ending->result, values);
	if (!program->at_end.count)
		return true;
	pmud_load_values(m, values, kept);
	pmud_set_ending(m, ending->how, ending->result, duration_ns);
	set_thread_registers(m, thread);
	passes = run_ops(&run, program->at_end);
	if (kept)
		pmud_save_values(m, values, kept);
	return passes;
}

/* Tells the daemon that no record will come for the hit's chunks. */
static inline void drop_values(struct pmud_thread *thread, struct pmud_agent_details *details)
{
	if (details->has_value_chunks)
		send_reference(thread, PMUD_AGENT_UNUSED_CHUNKS,
			       pmud_agent_values(settings(), details)->serial);
}

#endif
