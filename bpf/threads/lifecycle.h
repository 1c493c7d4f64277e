/*
 * Keeps the table of processes in targets.h up to date as they fork, exec and exit. This is done in
 * the kernel, so that a child is known before it runs its first instruction.
 *
 * It also tells the daemon when a process's probes have gone quiet. A probe for one process is tied
 * to its main thread, and stops firing in two cases:
 *
 *  - The main thread exits before the others. An exec by another thread causes that too.
 *  - The process execs a privileged program, at which the kernel drops its perf events.
 *
 * The daemon then attaches the probes again.
 */
#ifndef PMUD_BPF_THREADS_LIFECYCLE_H
#define PMUD_BPF_THREADS_LIFECYCLE_H

#include "bpf/threads/targets.h"

/*
 * A record here only wakes the daemon, which then reads the state. If this ring is full, the daemon
 * finds the news at its next periodic check.
 */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1); /* set by the daemon */
} alarms SEC(".maps");

SEC("raw_tp/sched_process_fork")
int on_fork(struct bpf_raw_tracepoint_args *ctx)
{
	struct task_struct *child = (void *)ctx->args[1];
	bool is_new_thread = BPF_CORE_READ(child, group_leader) != child;
	__u32 parent_role, role, pid;
	long error;

	if (is_new_thread)
		return 0;
	parent_role = role_of(current_pid());
	if (parent_role != PMUD_ROLE_TARGET && parent_role != PMUD_ROLE_UNTRACED_CHILD)
		return 0;
	pid = visible_id(child);
	role = config.follow ? PMUD_ROLE_TARGET : PMUD_ROLE_UNTRACED_CHILD;
	error = bpf_map_update_elem(&roles, &pid, &role, BPF_ANY);
	if (error && config.follow)
		atomic_add(state.unfollowed_children, 1);
	else if (config.follow)
		atomic_add(state.followed_children, 1);
	if (parent_role == PMUD_ROLE_TARGET && !config.follow)
		atomic_add(state.untraced_children, 1);
	return 0;
}

/* Hits are missed until the daemon has attached again, so it is woken at once. */
static __noinline void ask_to_reattach(__u64 cause)
{
	if (!read_once(state.pid_filter_broke))
		state.pid_filter_broke_ns = bpf_ktime_get_ns();
	state.pid_filter_broke |= cause;
	bpf_ringbuf_output(&alarms, &cause, sizeof(cause), BPF_RB_FORCE_WAKEUP);
}

/* Whether the new program gains privileges, or is one that its user may not read. */
static __always_inline bool is_privileged_exec(struct linux_binprm *program)
{
	if (BPF_CORE_READ_BITFIELD_PROBED(program, secureexec))
		return true;
	return BPF_CORE_READ(program, interp_flags) & BINPRM_FLAGS_ENFORCE_NONDUMP;
}

SEC("raw_tp/sched_process_exec")
int on_exec(struct bpf_raw_tracepoint_args *ctx)
{
	struct linux_binprm *program = (void *)ctx->args[2];
	__u32 pid = current_pid();
	__u32 *role = bpf_map_lookup_elem(&roles, &pid);
	struct thread *thread;

	if (!role || *role == PMUD_ROLE_IGNORED)
		return 0;
	/* The breakpoints that it inherited went with its old memory. */
	if (*role == PMUD_ROLE_UNTRACED_CHILD) {
		bpf_map_delete_elem(&roles, &pid);
		return 0;
	}
	/* It was a target already, or this is the exec that it was waiting for. */
	*role = PMUD_ROLE_TARGET;
	if (is_privileged_exec(program)) {
		if (config.is_confined) {
			/* Only root may trace it, so the tracing ends before it runs. */
			bpf_map_delete_elem(&roles, &pid);
			atomic_add(state.roles_epoch, 1);
			atomic_add(state.privileged_execs, 1);
		} else {
			ask_to_reattach(PMUD_FILTER_PRIVILEGED_EXEC);
		}
	}
	thread = current_thread(0);
	if (thread)
		refresh_identity(thread);
	return 0;
}

static __always_inline bool is_main_thread(const struct task_struct *task)
{
	return kernel_field(task, pid) == kernel_field(task, tgid);
}

/*
 * A process that copies its own code copies our breakpoints too. The kernel knows of no probe at
 * the new address, so it sends SIGTRAP. Such deaths are counted, so that the user can be told.
 */
static __noinline void count_death_by_sigtrap(__u32 pid)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!is_main_thread(task))
		return;
	if ((kernel_subfield(task, signal, group_exit_code) & EXIT_SIGNAL_MASK) != SIGTRAP)
		return;
	if (is_traced(pid) || role_of(pid) == PMUD_ROLE_UNTRACED_CHILD)
		atomic_add(state.trap_deaths, 1);
}

/* Runs as any thread exits. */
static __always_inline void note_exit(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 pid = current_pid();
	bool is_last_thread, leaves_others_running;

	count_death_by_sigtrap(pid);
	if (role_of(pid) == PMUD_ROLE_NONE)
		return;
	is_last_thread = kernel_subfield(task, signal, live.counter) == 0;
	if (is_last_thread) {
		bpf_map_delete_elem(&roles, &pid);
		return;
	}
	if (!is_main_thread(task))
		return;
	leaves_others_running = !(kernel_subfield(task, signal, flags) & SIGNAL_GROUP_EXIT);
	if (leaves_others_running && role_of(pid) == PMUD_ROLE_TARGET)
		ask_to_reattach(PMUD_FILTER_MAIN_THREAD_EXIT);
}

#endif
