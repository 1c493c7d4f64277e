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
#include "bpf/why/watched_threads.h"

static long store_bounds_of_vma(struct task_struct *task, struct vm_area_struct *vma,
				struct pmud_stack_bounds **ref)
{
	struct pmud_stack_bounds *bounds = *ref;

	bounds->start = vma->vm_start;
	bounds->end = vma->vm_end;
	return 0;
}

/* A thread's descriptor lies within this many bytes of its thread pointer, on one side of it. */
#define THREAD_DESCRIPTOR_BYTES 2560
#define MIN_THREAD_STACK_BYTES 16384

/*
 * The C libraries keep the address and the size of a thread's stack side by side in its descriptor,
 * which is itself in that memory. Where they are differs from release to release, so this tries
 * each place. It raises bounds->start to the stack that such a pair describes.
 */
static long look_for_stack_in_descriptor(__u64 index, struct pmud_stack_bounds **ref)
{
	struct pmud_stack_bounds *bounds = *ref;
	__u64 pointer = thread_pointer(bpf_get_current_task_btf());
	__u64 place =
		pointer - (PMUD_HAS_LINK ? THREAD_DESCRIPTOR_BYTES : 0) + index * sizeof(__u64);
	__u64 pair[2];

	if (bpf_probe_read_user(pair, sizeof(pair), (void *)place))
		return LOOP_CONTINUE;
	if (pair[0] >= pointer || pair[1] < MIN_THREAD_STACK_BYTES ||
	    pair[1] <= pointer - pair[0] || pair[1] > bounds->end - pair[0])
		return LOOP_CONTINUE;
	bounds->is_own = true;
	if (pair[0] > bounds->start)
		bounds->start = pair[0];
	return LOOP_CONTINUE;
}

/*
 * `bounds` are those of the mapping around `sp`. The kernel joins adjacent mappings, so that one
 * may hold fibers' stacks as well as the thread's own. This narrows them to the part that `sp` is
 * in.
 */
static __noinline void narrow_to_thread_stack(struct pmud_stack_bounds *bounds, __u64 sp)
{
	__u64 pointer = thread_pointer(bpf_get_current_task_btf());
	struct pmud_stack_bounds *ref = bounds;
	__u64 mapping_start = bounds->start;

	if (pointer < bounds->start || pointer >= bounds->end)
		return;
	if (sp >= pointer) {
		bounds->start = pointer;
		return;
	}
	bpf_loop(THREAD_DESCRIPTOR_BYTES / sizeof(__u64), look_for_stack_in_descriptor, &ref, 0);
	bounds->end = pointer;
	if (sp < bounds->start) {
		bounds->is_own = false;
		bounds->end = bounds->start;
		bounds->start = mapping_start;
	}
}

/* Whatever a thread runs on besides its own stack, such as a fiber's, may be unmapped later. */
static __noinline bool find_stack_bounds(struct pmud_stack_bounds *bounds, __u64 sp)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pmud_stack_bounds *ref = bounds;
	__u64 top_of_main_stack = kernel_subfield(task, mm, start_stack);

	if (bpf_find_vma(task, sp, store_bounds_of_vma, &ref, 0))
		return false;
	bounds->is_own = sp <= top_of_main_stack && top_of_main_stack < bounds->end;
	if (!bounds->is_own)
		narrow_to_thread_stack(bounds, sp);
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

static __noinline bool watch_for_agent(const struct pt_regs *regs)
{
	struct watched_thread *watched = watch_current_thread();

	if (!watched) {
		count_lost_event();
		return false;
	}
	watched->gate_index = regs_argument_1(regs);
	watched->gate_key = regs_argument_0(regs);
	watched->agent_counts_address = regs_argument_3(regs);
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
	case PMUD_ASK_TO_BE_WATCHED:
		return config.explains_calls && watch_for_agent(regs);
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
