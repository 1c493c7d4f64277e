/*
 * When a thread exits, tells the calls that it was still in from those that had been unwound
 * earlier, unseen. This is the last moment at which its stack can be read. The daemon reports them.
 */
#ifndef PMUD_BPF_CALL_FATES_H
#define PMUD_BPF_CALL_FATES_H

#include "bpf/calls/table.h"
#include "bpf/threads/targets.h"
#include "bpf/stacks/uretprobes.h"

struct last_look {
	__u64 now_ns;
	__u64 sp;
	__u64 stack_start;
	__u64 stack_end;
	__u64 goroutine;
	__u64 word;
	/* With a link register: its value, and the search for a return address. */
	__u64 link;
	__u64 wanted;
	__u64 searched_to;
	__u32 pid;
	__u32 tid;
	bool ends_process;
	bool is_exec;
	bool has_memory;
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct last_look);
} last_looks SEC(".maps");

static long search_word(__u64 index, struct last_look **ref)
{
	struct last_look *look = *ref;

	look->searched_to -= sizeof(__u64);
	if (look->searched_to < look->sp)
		return 1;
	look->word = without_signature(user_word(&look->word, look->searched_to));
	return look->word == look->wanted || (look->word && is_trampoline(look->word));
}

/*
 * A call that is under way has its return address in the link register, or somewhere between its
 * frame and the stack pointer. That says nothing of a frame on another stack.
 */
static __always_inline bool was_overwritten(struct last_look **ref, struct pmud_call_state *call,
					    __u64 frame)
{
	struct last_look *look = *ref;

	if (!look->has_memory)
		return false;
	if (!PMUD_HAS_LINK)
		return pmud_frame_is_gone(call, user_word(&look->word, frame));
	if (frame - look->sp > PMUD_MAX_COPY_BYTES || !pmud_frame_is_gone(call, look->link))
		return false;
	look->wanted = call->return_address ?: ~0ULL;
	look->searched_to = frame;
	bpf_loop(PMUD_MAX_COPY_BYTES / sizeof(__u64) + 1, search_word, ref, 0);
	return look->searched_to < look->sp;
}

static __always_inline void look_at_native(struct last_look **ref, struct pmud_call_state *call,
					   __u64 frame)
{
	struct last_look *look = *ref;
	/* Without memory there is no mapping, and the stack is taken to be the thread's. */
	bool is_on_own_stack =
		!look->has_memory || (frame >= look->stack_start && frame < look->stack_end);

	/* A fiber may go on in another thread. */
	if (!look->ends_process && !(is_on_own_stack && look->has_memory))
		return;
	call->exit_ns = look->now_ns;
	if ((is_on_own_stack && frame < look->sp) || was_overwritten(ref, call, frame))
		call->fate = pmud_unseen_end(call);
	else
		call->fate = PMUD_ENDED_EXIT;
}

/* Each thread knows the stack pointer of its own goroutine only, so it leaves the rest open. */
static __always_inline void look_at_go(struct last_look **ref, struct pmud_call_state *call,
				       const struct pmud_call_key *key)
{
	struct last_look *look = *ref;
	__u64 frame = user_word(&look->word, key->owner + PMUD_GO_STACK_END) - key->place;

	call->exit_ns = look->now_ns;
	if ((look->has_memory && key->owner == look->goroutine && frame < look->sp &&
	     look->sp - frame < key->place) ||
	    was_overwritten(ref, call, frame))
		call->fate = pmud_unseen_end(call);
}

static long look_at_call(void *map, struct pmud_call_key *key, struct pmud_call *call,
			 struct last_look **ref)
{
	struct last_look *look = *ref;

	if (key->pid != look->pid || !call->state.serial || call->state.fate)
		return 0;
	if (look->is_exec || (key->kind == PMUD_FRAME_MARKER && call->hit.tid == look->tid)) {
		call->state.exit_ns = look->now_ns;
		call->state.fate = PMUD_ENDED_EXIT;
	} else if (key->kind == PMUD_FRAME_NATIVE && call->hit.tid == look->tid) {
		look_at_native(ref, &call->state, key->place);
	} else if (key->kind == PMUD_FRAME_GO && look->ends_process) {
		look_at_go(ref, &call->state, key);
	}
	return 0;
}

static long note_stack(struct task_struct *task, struct vm_area_struct *vma, struct last_look **ref)
{
	(*ref)->stack_start = vma->vm_start;
	(*ref)->stack_end = vma->vm_end;
	return 0;
}

static __noinline void describe_exit(struct last_look *look, struct thread *thread)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pt_regs *regs = (void *)bpf_task_pt_regs(task);
	struct last_look *ref = look;

	save_registers(regs, thread->registers);
	look->now_ns = bpf_ktime_get_ns();
	look->sp = thread->registers[PMUD_REG_SP];
	look->goroutine = thread->registers[PMUD_REG_GOROUTINE];
	look->link = without_signature(thread->registers[PMUD_REG_LINK]);
	look->pid = thread->pid;
	look->tid = thread->tid;
	look->ends_process = task->signal->flags & SIGNAL_GROUP_EXIT;
	look->has_memory = task->mm;
	/* If the mappings are busy. */
	look->stack_start = 0;
	look->stack_end = look->ends_process ? ~0ULL : 0;
	bpf_find_vma(task, look->sp, note_stack, &ref, 0);
}

static __noinline void look_at_calls(bool is_exec)
{
	struct thread *thread = current_thread(0);
	struct last_look *look, *ref;

	if (!thread && config.has_goroutines && is_traced(current_pid()))
		thread = current_thread(BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!thread || (!thread->open_calls && !config.has_goroutines))
		return;
	look = ref = own_storage(&last_looks);
	if (!look)
		return;
	describe_exit(look, thread);
	look->is_exec = is_exec;
	bpf_for_each_map_elem(&near_calls, look_at_call, &ref, 0);
	if (state.has_far_calls)
		bpf_for_each_map_elem(&far_calls, look_at_call, &ref, 0);
}

/* Before Linux 6.16 the stack is gone by the time of the exit's tracepoint. */
SEC("kprobe/do_exit")
int before_exit(void *ctx)
{
	look_at_calls(false);
	return 0;
}

SEC("raw_tp/sched_process_exec")
int after_exec(void *ctx)
{
	look_at_calls(true);
	return 0;
}

#endif
