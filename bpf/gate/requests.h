/*
 * Answers the agent's requests, but for those that read memory. Those may sleep, and so are in
 * touch.bpf.c. A target can ask what it likes, and learns only about its own thread.
 */
#ifndef PMUD_BPF_GATE_REQUESTS_H
#define PMUD_BPF_GATE_REQUESTS_H

#include "bpf/gate/answers.h"
#include "bpf/record.h"
#include "bpf/stacks/stack_copy.h"
#include "bpf/threads/counters.h"

static long store_bounds_of_vma(struct task_struct *task, struct vm_area_struct *vma,
				struct pmud_stack_bounds **ref)
{
	struct pmud_stack_bounds *bounds = *ref;

	bounds->start = vma->vm_start;
	bounds->end = vma->vm_end;
	return 0;
}

/*
 * The main stack has argv at its top. The C libraries put any other thread's TLS at the top of that
 * thread's stack. Whatever else a thread runs on, such as a fiber's stack, may be unmapped later.
 */
static __noinline bool find_stack_bounds(struct pmud_stack_bounds *bounds, __u64 sp)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pmud_stack_bounds *ref = bounds;
	__u64 top = task->pid == task->tgid ? task->mm->start_stack : thread_pointer(task);

	if (bpf_find_vma(task, sp, store_bounds_of_vma, &ref, 0))
		return false;
	bounds->is_own = sp <= top && top < bounds->end;
	if (bounds->is_own && task->pid != task->tgid)
		bounds->end = top;
	return true;
}

static __noinline bool copy_stack_for_agent(__u64 registers_address, __u64 id)
{
	struct thread *thread = current_thread(BPF_LOCAL_STORAGE_GET_F_CREATE);
	struct pmud_hit *hit;
	__u64 *registers;

	if (!thread)
		return false;
	hit = &thread->hit;
	registers = after_details(hit);
	if (bpf_probe_read_user(registers, PMUD_REGISTERS * sizeof(__u64),
				(void *)registers_address))
		return false;
	restore_link_register(registers);
	describe_hit(hit, thread, registers[PMUD_REG_PC]);
	hit->type = PMUD_RECORD_COPIED_STACK;
	hit->stack_hash = id;
	hit->time_ns = bpf_ktime_get_ns();
	copy_stack(hit->tid, hit->time_ns, registers[PMUD_REG_SP]);
	return !bpf_ringbuf_output(&ring, hit,
				   sizeof(*hit) + (detail_words() + PMUD_REGISTERS) * sizeof(__u64),
				   BPF_RB_NO_WAKEUP);
}

/* The agent may work out later readings by itself, for as long as the thread keeps its CPU. */
static __noinline bool tell_of_switches(const struct pt_regs *regs)
{
	struct pmud_thread_counts *counts = find_or_create_counts();

	if (!counts)
		return false;
	counts->gate_index = regs_argument_1(regs);
	counts->gate_key = regs_argument_0(regs);
	return true;
}

static __always_inline bool answer_request(const struct pt_regs *regs,
					   struct pmud_gate_answer *answer)
{
	switch (regs_argument_2(regs)) {
	case PMUD_ASK_FOR_STACK_BOUNDS:
		return find_stack_bounds(&answer->stack, regs_argument_3(regs));
	case PMUD_ASK_TO_COPY_STACK_URGENTLY:
		if (bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > config.ring_bytes / 4)
			return false;
		/* fall through */
	case PMUD_ASK_TO_COPY_STACK:
		return config.max_stack &&
		       copy_stack_for_agent(regs_argument_3(regs), regs_argument_4(regs));
	case PMUD_ASK_FOR_COMM:
		/* Older kernels leave the bytes after the NUL as they were. */
		__builtin_memset(__builtin_assume_aligned(answer->comm, 8), 0, PMUD_COMM_BYTES);
		return !bpf_get_current_comm(answer->comm, PMUD_COMM_BYTES);
	case PMUD_ASK_FOR_COUNTS:
		if (!config.counter_count)
			return false;
		take_counts(answer->reading.totals);
		return true;
	case PMUD_ASK_FOR_READING:
		if (!config.counter_count || !tell_of_switches(regs))
			return false;
		read_totals(&answer->reading);
		return true;
	default:
		return false;
	}
}

SEC("uprobe")
int on_gate(struct pt_regs *regs)
{
	struct pmud_gate_answer *answer = answer_for_caller(regs);

	if (answer && answer_request(regs, answer))
		answer->successes++;
	return 0;
}

#endif
