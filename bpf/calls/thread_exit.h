/*
 * Decides how a thread's open calls ended, when the thread exits or execs.
 *
 * Some of those calls were really in progress, as `main` is when it calls exit(). Others were
 * unwound earlier, unseen, by an exception or longjmp. Only the stack can tell them apart, and this
 * is the last moment at which it can be read. So each call is marked here with its end reason. The
 * daemon finds the marks, and reports the calls.
 */
#ifndef PMUD_BPF_CALLS_THREAD_EXIT_H
#define PMUD_BPF_CALLS_THREAD_EXIT_H

#include "bpf/calls/table.h"
#include "bpf/stacks/uretprobes.h"
#include "bpf/threads/targets.h"

/* What is known of the thread that is exiting. */
struct exiting {
	__u64 now_ns;
	__u64 sp;
	/* The mapping that contains sp. */
	__u64 stack_start;
	__u64 stack_end;
	__u64 goroutine;
	__u64 word; /* the buffer for user_word */
	/* These three are for processors with a link register. See return_address_is_gone. */
	__u64 link;
	__u64 sought_address;
	__u64 searched_to;
	__u32 pid;
	__u32 tid;
	bool ends_process;
	bool is_exec;
	bool has_memory; /* false if the kernel has already released it */
};

WORKING_STORAGE(exiting_threads, struct exiting);

/* Goes one word down the stack. It stops at the return address, or else below the stack pointer. */
static long search_next_word(__u64 index, struct exiting **ref)
{
	struct exiting *exiting = *ref;

	exiting->searched_to -= sizeof(__u64);
	if (exiting->searched_to < exiting->sp)
		return LOOP_STOP;
	exiting->word = without_signature(user_word(&exiting->word, exiting->searched_to));
	if (exiting->word == exiting->sought_address)
		return LOOP_STOP;
	return exiting->word && is_trampoline(exiting->word) ? LOOP_STOP : LOOP_CONTINUE;
}

/*
 * Whether the stack proves that the call is over, because its return address is no longer there.
 *
 * On x86-64 that address is at the frame address. With a link register, it is either in that
 * register or anywhere between the frame and the stack pointer. So there, nothing can be proven of
 * a frame on another stack.
 */
static __always_inline bool return_address_is_gone(struct exiting **ref,
						   struct pmud_call_state *call, __u64 frame)
{
	struct exiting *exiting = *ref;

	if (!exiting->has_memory)
		return false;
	if (!PMUD_HAS_LINK)
		return pmud_frame_is_gone(call, user_word(&exiting->word, frame));
	if (frame - exiting->sp > PMUD_MAX_COPY_BYTES || !pmud_frame_is_gone(call, exiting->link))
		return false;
	/* Under a uretprobe the address is unknown, and only the trampoline can match. */
	exiting->sought_address = call->return_address ? call->return_address : ~0ULL;
	exiting->searched_to = frame;
	bpf_loop(PMUD_MAX_COPY_BYTES / sizeof(__u64) + 1, search_next_word, ref, 0);
	return exiting->searched_to < exiting->sp;
}

static __always_inline void mark_native_call(struct exiting **ref, struct pmud_call_state *call,
					     __u64 frame)
{
	struct exiting *exiting = *ref;
	/* Without memory there is no mapping, and the stack is taken to be the thread's. */
	bool is_on_own_stack = !exiting->has_memory ||
			       (frame >= exiting->stack_start && frame < exiting->stack_end);
	bool is_popped;

	/* A call that may be on a fiber's stack can still continue in another thread. */
	if (!exiting->ends_process && !(is_on_own_stack && exiting->has_memory))
		return;
	call->exit_ns = exiting->now_ns;
	is_popped = is_on_own_stack && frame < exiting->sp;
	if (is_popped || return_address_is_gone(ref, call, frame))
		call->end_reason = pmud_unseen_end(call);
	else
		call->end_reason = PMUD_ENDED_EXIT;
}

/*
 * A thread knows the stack pointer only of the goroutine that it runs. So it marks only the calls
 * that it can prove to be over, and leaves the rest to the other threads and the daemon.
 */
static __always_inline void mark_go_call(struct exiting **ref, struct pmud_call_state *call,
					 const struct pmud_call_key *key)
{
	struct exiting *exiting = *ref;
	__u64 stack_end = user_word(&exiting->word, key->owner + PMUD_GO_STACK_END);
	__u64 frame = stack_end - key->place;
	bool is_popped;

	call->exit_ns = exiting->now_ns;
	/* The last test makes sure that sp is on the goroutine's stack. */
	is_popped = exiting->has_memory && key->owner == exiting->goroutine &&
		    frame < exiting->sp && exiting->sp - frame < key->place;
	if (is_popped || return_address_is_gone(ref, call, frame))
		call->end_reason = pmud_unseen_end(call);
}

static long mark_call(void *map, struct pmud_call_key *key, struct pmud_call *call,
		      struct exiting **ref)
{
	struct exiting *exiting = *ref;

	if (key->pid != exiting->pid || !call->state.serial || call->state.end_reason)
		return LOOP_CONTINUE;
	/* After an exec the old stack is gone, and a marker has no frame to check. */
	if (exiting->is_exec || (key->kind == PMUD_FRAME_MARKER && call->hit.tid == exiting->tid)) {
		call->state.exit_ns = exiting->now_ns;
		call->state.end_reason = PMUD_ENDED_EXIT;
	} else if (key->kind == PMUD_FRAME_NATIVE && call->hit.tid == exiting->tid) {
		mark_native_call(ref, &call->state, key->place);
	} else if (key->kind == PMUD_FRAME_GO && exiting->ends_process) {
		mark_go_call(ref, &call->state, key);
	}
	return LOOP_CONTINUE;
}

static long store_stack_bounds(struct task_struct *task, struct vm_area_struct *vma,
			       struct exiting **ref)
{
	(*ref)->stack_start = vma->vm_start;
	(*ref)->stack_end = vma->vm_end;
	return 0;
}

static __noinline void describe_exit(struct exiting *exiting, struct thread *thread)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pt_regs *regs = (void *)bpf_task_pt_regs(task);
	struct exiting *ref = exiting;

	save_registers(regs, thread->registers);
	exiting->now_ns = bpf_ktime_get_ns();
	exiting->sp = thread->registers[PMUD_REG_SP];
	exiting->goroutine = thread->registers[PMUD_REG_GOROUTINE];
	exiting->link = without_signature(thread->registers[PMUD_REG_LINK]);
	exiting->pid = thread->pid;
	exiting->tid = thread->tid;
	exiting->ends_process = kernel_subfield(task, signal, flags) & SIGNAL_GROUP_EXIT;
	exiting->has_memory = kernel_field(task, mm) != NULL;
	/* These bounds stand if the lookup fails, as it does while another thread maps memory. */
	exiting->stack_start = 0;
	exiting->stack_end = exiting->ends_process ? ~0ULL : 0;
	bpf_find_vma(task, exiting->sp, store_stack_bounds, &ref, 0);
}

static __noinline void mark_open_calls(bool is_exec)
{
	struct thread *thread = current_thread(0);
	struct exiting *exiting, *ref;

	/* A thread that has hit no probe may be running a goroutine that did, on another thread. */
	if (!thread && config.has_goroutines && is_traced(current_pid()))
		thread = current_thread(BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!thread)
		return;
	if (!thread->open_calls && !config.has_goroutines)
		return;
	exiting = own_storage(&exiting_threads);
	ref = exiting;
	if (!exiting)
		return;
	describe_exit(exiting, thread);
	exiting->is_exec = is_exec;
	bpf_for_each_map_elem(&near_calls, mark_call, &ref, 0);
	if (state.has_far_calls)
		bpf_for_each_map_elem(&far_calls, mark_call, &ref, 0);
}

/*
 * Before Linux 6.16, a thread's memory is gone by the time that on_exit runs. So this looks first,
 * if the kernel has kprobes.
 */
SEC("kprobe/do_exit")
int before_exit(void *ctx)
{
	mark_open_calls(/* is_exec= */ false);
	return 0;
}

SEC("raw_tp/sched_process_exec")
int after_exec(void *ctx)
{
	mark_open_calls(/* is_exec= */ true);
	return 0;
}

#endif
