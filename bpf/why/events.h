/*
 * Sends the scheduler's events of the threads that are in a probed call, for --why.
 *
 *	BLOCKED or STOPPED		WOKEN			RESUMED
 *	-------------------+--- blocked ---+------ runnable ------+--- running, and SAMPLED ---
 *	PREEMPTED	   +-------------- runnable --------------+
 *
 * These programs run with interrupts off, some under the scheduler's own lock. So unlike those on
 * uprobes they cannot be preempted, and must not allocate. They work in per-CPU memory. They cannot
 * look up mappings either, which a walk needs, so they copy a stack and never walk it. The daemon
 * walks a copy only if its call is kept.
 */
#ifndef PMUD_BPF_WHY_EVENTS_H
#define PMUD_BPF_WHY_EVENTS_H

#include "bpf/gate/answers.h"
#include "bpf/stacks/stack_copy.h"
#include "bpf/why/watched_threads.h"

struct event_scratch {
	struct pmud_detailed_event detailed;
	struct call_counts agent_counts;
	struct saved_registers saved;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct event_scratch);
} event_scratches SEC(".maps");

static __always_inline struct event_scratch *event_scratch(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&event_scratches, &zero);
}

/* Whether a call that is in progress now was so at the last event too. */
static __always_inline bool has_lasting_call(const struct call_counts *counts, __u32 last_outermost)
{
	return counts->open_calls && counts->outermost_calls == last_outermost;
}

/* Whether the current thread has a call in progress. If so, it also updates watched->period. */
static __noinline bool is_in_call(struct watched_thread *watched, struct event_scratch *scratch)
{
	const struct call_counts *uprobes = &watched->with_uprobes;
	struct call_counts *agent = &scratch->agent_counts;

	if (watched->exec_id != bpf_get_current_task_btf()->self_exec_id)
		return false;
	*agent = (struct call_counts){};
	/* If the agent's page is not resident, it is safer to take a call for granted. */
	if (watched->agent_counts_address &&
	    bpf_probe_read_user(agent, sizeof(*agent), (void *)watched->agent_counts_address))
		return true;
	if (!agent->open_calls && !uprobes->open_calls)
		return false;
	if (!has_lasting_call(agent, watched->last_outermost_with_agent) &&
	    !has_lasting_call(uprobes, watched->last_outermost_with_uprobes))
		watched->period++;
	watched->last_outermost_with_agent = agent->outermost_calls;
	watched->last_outermost_with_uprobes = uprobes->outermost_calls;
	return true;
}

static __always_inline void begin_event(struct event_scratch *scratch,
					const struct watched_thread *watched, __u8 type)
{
	struct pmud_event *event = &scratch->detailed.event;

	event->type = type;
	event->tid = watched->tid;
	event->time_ns = bpf_ktime_get_ns();
	event->absence = watched->absence;
	event->period = watched->period;
}

/* Tells the code that ends the thread's calls that there has been an event. */
static __noinline void note_event(struct watched_thread *watched, __u64 time_ns, bool is_lost)
{
	struct pmud_gate_answer *answer;

	watched->last_event_ns = time_ns;
	if (is_lost) {
		watched->last_loss_ns = time_ns;
		count_lost_event();
	}
	if (!watched->gate_key)
		return;
	answer = find_answer(watched->gate_key, watched->gate_index);
	if (!answer)
		return;
	answer->lost_events += is_lost;
	answer->events++;
}

/* The daemon looks every 50 ms anyway, so it is woken only if the ring is filling. */
static __noinline void send_event(struct event_scratch *scratch, struct watched_thread *watched,
				  __u64 bytes)
{
	__u64 wakeup = BPF_RB_NO_WAKEUP;
	long error;

	if (!read_once(state.scheduler_reader_woken) &&
	    bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > config.wake_bytes) {
		state.scheduler_reader_woken = 1;
		wakeup = BPF_RB_FORCE_WAKEUP;
	}
	/* This never happens, but the verifier needs a bound. */
	barrier_var(bytes);
	if (bytes > sizeof(scratch->detailed))
		return;
	error = bpf_ringbuf_output(&ring, &scratch->detailed, bytes, wakeup);
	note_event(watched, scratch->detailed.event.time_ns, error != 0);
}

static __always_inline void send_plain_event(struct event_scratch *scratch,
					     struct watched_thread *watched)
{
	send_event(scratch, watched, sizeof(struct pmud_event));
}

static __always_inline void send_detailed_event(struct event_scratch *scratch,
						struct watched_thread *watched)
{
	__u64 frames = scratch->detailed.kernel_frame_count;

	send_event(scratch, watched,
		   __builtin_offsetof(struct pmud_detailed_event, kernel_frames) +
			   frames * sizeof(__u64));
}

static __always_inline void take_kernel_stack(void *ctx, struct pmud_detailed_event *detailed)
{
	long bytes =
		bpf_get_stack(ctx, detailed->kernel_frames, sizeof(detailed->kernel_frames), 0);

	detailed->kernel_frame_count = bytes > 0 ? bytes / sizeof(__u64) : 0;
}

/*
 * Describes the current thread, and copies its stack. A hidden thread is left blank. It is global
 * so that the verifier checks it only once.
 */
__noinline int describe_current_thread(int acquaintance)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct event_scratch *scratch = event_scratch();
	struct pmud_detailed_event *detailed;

	if (!scratch)
		return 0;
	detailed = &scratch->detailed;
	detailed->acquaintance = acquaintance;
	detailed->cpu = bpf_get_smp_processor_id();
	detailed->has_stack = false;
	detailed->syscall = -1;
	if (acquaintance == PMUD_THREAD_HIDDEN)
		return 0;
	detailed->pid = current_pid();
	detailed->tid = current_tid();
	bpf_get_current_comm(detailed->comm, sizeof(detailed->comm));
	detailed->is_in_iowait = BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait);
	/* It is one of the kernel's own threads, or has all but exited. */
	if (!task->mm || task->flags & PF_KTHREAD)
		return 0;

	bpf_probe_read_kernel(&scratch->saved, sizeof(scratch->saved),
			      (void *)bpf_task_pt_regs(task));
	save_registers(user_registers_of(&scratch->saved), detailed->registers);
	restore_link_register(detailed->registers);
	detailed->syscall = syscall_of(&scratch->saved);
	/* The daemon can name no code of a process that it cannot see. */
	if (!config.max_stack || !detailed->pid || !detailed->registers[PMUD_REG_PC])
		return 0;
	detailed->has_stack = true;
	copy_stack(detailed->tid, detailed->event.time_ns, detailed->registers[PMUD_REG_SP]);
	return 0;
}

/* Returns the enum pmud_event_type for the current thread, which is leaving its CPU. */
static __always_inline __u8 reason_for_leaving(const struct bpf_raw_tracepoint_args *ctx)
{
	bool is_preempted = ctx->args[0] & 0xff;
	__u32 state_at_schedule = ctx->args[3];

	/* A signal or an early wakeup has made it runnable again, if its state is 0 by now. */
	if (is_preempted || !state_at_schedule || !bpf_get_current_task_btf()->__state)
		return PMUD_EVENT_PREEMPTED;
	if (state_at_schedule & (TASK_STOPPED_BIT | TASK_TRACED_BIT))
		return PMUD_EVENT_STOPPED;
	return PMUD_EVENT_BLOCKED;
}

static __noinline void note_leaving(struct bpf_raw_tracepoint_args *ctx)
{
	struct watched_thread *watched = find_watched(bpf_get_current_task());
	struct event_scratch *scratch = event_scratch();

	if (!watched || !scratch || !is_in_call(watched, scratch))
		return;
	watched->absence++;
	watched->is_absent = true;
	begin_event(scratch, watched, reason_for_leaving(ctx));
	if (scratch->detailed.event.type == PMUD_EVENT_PREEMPTED) {
		send_plain_event(scratch, watched);
		return;
	}
	take_kernel_stack(ctx, &scratch->detailed);
	describe_current_thread(PMUD_THREAD_TRACED);
	send_detailed_event(scratch, watched);
}

static __noinline void note_resuming(__u64 task)
{
	struct watched_thread *watched = find_watched(task);
	struct event_scratch *scratch = event_scratch();

	if (!watched || !scratch || !watched->is_absent)
		return;
	watched->is_absent = false;
	begin_event(scratch, watched, PMUD_EVENT_RESUMED);
	send_plain_event(scratch, watched);
}

/* Its arguments are whether this is a preemption, the two tasks, and the first one's state. */
SEC("raw_tp/sched_switch")
int why_on_switch(struct bpf_raw_tracepoint_args *ctx)
{
	if (may_be_watched(ctx->args[1]))
		note_leaving(ctx);
	if (may_be_watched(ctx->args[2]))
		note_resuming(ctx->args[2]);
	return 0;
}

static __noinline int acquaintance_of_waker(void)
{
	const struct cred *cred = bpf_get_current_task_btf()->real_cred;

	if (is_traced(current_pid()))
		return PMUD_THREAD_TRACED;
	if (!config.is_confined)
		return PMUD_THREAD_NOT_TRACED;
	if (cred->uid.val != config.member_uid || cred->euid.val != config.member_uid ||
	    cred->suid.val != config.member_uid)
		return PMUD_THREAD_HIDDEN;
	return PMUD_THREAD_NOT_TRACED;
}

/*
 * A waker may come while the thread is still on its way off its CPU, and so before the event that
 * says so. Whether it is in a call cannot be read from here, so the daemon has to sort that out.
 */
static __always_inline bool may_be_leaving(const struct task_struct *task)
{
	return task != (void *)bpf_get_current_task() && BPF_CORE_READ(task, on_cpu);
}

static __noinline void note_waking(struct bpf_raw_tracepoint_args *ctx)
{
	struct watched_thread *watched = find_watched(ctx->args[0]);
	struct event_scratch *scratch = event_scratch();

	if (!watched || !scratch)
		return;
	if (!may_be_leaving((void *)ctx->args[0]) && !read_once(watched->is_absent))
		return;
	begin_event(scratch, watched, PMUD_EVENT_WOKEN);
	/* The kernel stack shows whether an interrupt is the waker, and this thread a bystander. */
	take_kernel_stack(ctx, &scratch->detailed);
	describe_current_thread(acquaintance_of_waker());
	send_detailed_event(scratch, watched);
}

SEC("raw_tp/sched_waking")
int why_on_waking(struct bpf_raw_tracepoint_args *ctx)
{
	if (may_be_watched(ctx->args[0]))
		note_waking(ctx);
	return 0;
}

/* A timer runs this on every CPU. */
SEC("perf_event")
int why_on_timer(void *ctx)
{
	struct watched_thread *watched = find_watched(bpf_get_current_task());
	struct event_scratch *scratch = event_scratch();

	if (!watched || !scratch || !is_in_call(watched, scratch))
		return 0;
	begin_event(scratch, watched, PMUD_EVENT_SAMPLED);
	take_kernel_stack(ctx, &scratch->detailed);
	describe_current_thread(PMUD_THREAD_TRACED);
	send_detailed_event(scratch, watched);
	return 0;
}

/* Interrupts are on here, so the per-CPU memory is not this program's to use. */
SEC("raw_tp/sched_process_exit")
int why_on_exit(void *ctx)
{
	struct watched_thread *watched = find_watched(bpf_get_current_task());
	struct pmud_event event = {.type = PMUD_EVENT_EXITED};

	if (!watched)
		return 0;
	event.tid = watched->tid;
	unwatch_current_thread();
	event.time_ns = bpf_ktime_get_ns();
	bpf_ringbuf_output(&ring, &event, sizeof(event), BPF_RB_NO_WAKEUP);
	return 0;
}

struct kernel_name {
	char text[PMUD_KERNEL_NAME_BYTES];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct kernel_name);
} kernel_name SEC(".maps");

/*
 * The daemon runs this to have the kernel name one of its own return addresses. That is quicker
 * than to read /proc/kallsyms, and works where that file shows no addresses.
 */
SEC("raw_tp")
int name_kernel_address(struct bpf_raw_tracepoint_args *ctx)
{
	static const char format[] = "%ps";
	__u64 inside_call = ctx->args[0] - 1;
	__u32 zero = 0;
	struct kernel_name *name = bpf_map_lookup_elem(&kernel_name, &zero);

	if (!name)
		return 1;
	return bpf_snprintf(name->text, sizeof(name->text), format, &inside_call,
			    sizeof(inside_call)) < 0;
}

#endif
