/*
 * Decides whose hits count. The kernel's pid filter only says where breakpoints go, so the session
 * keeps its own set of processes, by their pid in the daemon's namespace, and follows forks, execs
 * and exits as they happen.
 */
#ifndef PMUD_BPF_TARGETS_H
#define PMUD_BPF_TARGETS_H

#include "bpf/session.h"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PMUD_MAX_PROCESSES);
	__type(key, __u32);
	__type(value, __u32); /* enum pmud_role */
} roles SEC(".maps");

/* A record here only wakes the daemon. Once it is full, the daemon looks at its own pace. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1); /* set by the daemon */
} alarms SEC(".maps");

static __always_inline struct upid *upid_at(struct pid *pid, __u64 level)
{
	return (void *)pid + bpf_core_field_offset(struct pid, numbers) +
	       level * bpf_core_type_size(struct upid);
}

/* The task's id as the daemon sees it, or 0 if the daemon cannot see it. */
static __noinline __u32 visible_id(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	struct upid *upid = upid_at(pid, state.pid_level);

	if (BPF_CORE_READ(pid, level) < state.pid_level ||
	    (__u64)BPF_CORE_READ(upid, ns) != state.pid_namespace)
		return 0;
	return BPF_CORE_READ(upid, nr);
}

static __always_inline __u32 current_pid(void)
{
	return visible_id(bpf_get_current_task_btf()->group_leader);
}

static __noinline __u32 role_of(__u32 pid)
{
	__u32 *role = bpf_map_lookup_elem(&roles, &pid);

	return role ? *role : PMUD_ROLE_NONE;
}

#define MAX_CGROUP_DEPTH 64

/* Global, so that the verifier goes through the loop once. */
__noinline int is_in_cgroup(void)
{
	for (int level = 0; config.cgroup_id && level < MAX_CGROUP_DEPTH; level++) {
		__u64 id = bpf_get_current_ancestor_cgroup_id(level);

		if (!id || id == config.cgroup_id)
			return !!id;
	}
	return false;
}

/* A symbolizer may start at any time, and its hits would cause more hits. */
static __always_inline bool is_helper(void)
{
	struct task_struct *task = bpf_get_current_task_btf();

	return config.every_process && config.daemon_pid &&
	       visible_id(task->real_parent->group_leader) == config.daemon_pid;
}

/* `pid` is the current process. */
static __noinline bool is_traced(__u32 pid)
{
	return pid && (!config.cgroup_id || is_in_cgroup()) &&
	       role_of(pid) == (config.every_process ? PMUD_ROLE_NONE : PMUD_ROLE_TARGET) &&
	       !is_helper();
}

static __noinline void identify(struct thread *thread)
{
	thread->roles_epoch = read_once(state.roles_epoch);
	thread->kernel_ids = bpf_get_current_pid_tgid();
	if (config.cgroup_id)
		thread->cgroup_id = bpf_get_current_cgroup_id();
	thread->pid = current_pid();
	thread->tid = visible_id(bpf_get_current_task_btf());
	thread->traced = is_traced(thread->pid);
}

/* NULL if the thread has no storage, and `flags` or a busy kernel did not let it be made. */
static __always_inline struct thread *current_thread(__u64 flags)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = bpf_task_storage_get(&threads, task, NULL, flags);

	if (thread && (thread->roles_epoch != read_once(state.roles_epoch) ||
		       (__u32)thread->kernel_ids != (__u32)task->pid ||
		       (config.cgroup_id && thread->cgroup_id != bpf_get_current_cgroup_id())))
		identify(thread);
	return thread;
}

/*
 * While the daemon replaces a session's links, old and new ones both fire, the newer first. A
 * thread that has used a new link ignores the old, so a hit counts once even as the generation
 * changes.
 */
static __always_inline bool is_for_thread(__u64 cookie, struct thread *thread)
{
	__u32 generation = PMUD_COOKIE_GENERATION(cookie);
	__u32 pid = PMUD_COOKIE_PID(cookie);

	if (!thread->traced || (pid && pid != thread->pid) ||
	    generation > read_once(state.link_generation) || generation < thread->link_generation)
		return false;
	thread->link_generation = generation;
	return true;
}

static __always_inline void tally_lost(struct pmud_hit_counts *tally)
{
	if (!tally)
		return;
	atomic_add(tally->hits, 1);
	atomic_add(tally->lost, 1);
}

/* The kernel may refuse a thread its storage. If it is a traced thread, that is a lost hit. */
static __noinline void lose_hit(__u64 cookie)
{
	__u32 pid = current_pid();

	if (is_traced(pid) && (!PMUD_COOKIE_PID(cookie) || PMUD_COOKIE_PID(cookie) == pid) &&
	    PMUD_COOKIE_GENERATION(cookie) == read_once(state.link_generation))
		tally_lost(tally_of(PMUD_COOKIE_PROBE(cookie)));
}

/* NULL unless the session wants this thread's hit. */
static __always_inline struct thread *thread_of_hit(__u64 cookie)
{
	struct thread *thread;

	if (!read_once(state.armed))
		return NULL;
	thread = current_thread(BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!thread)
		lose_hit(cookie);
	return thread && is_for_thread(cookie, thread) ? thread : NULL;
}

/* The daemon runs this once, to tell the other programs which pid namespace it is in. */
SEC("raw_tp")
int note_namespace(void *ctx)
{
	struct pid *pid = bpf_get_current_task_btf()->thread_pid;
	struct upid *upid;

	state.pid_level = pid->level;
	pid = BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), thread_pid);
	upid = upid_at(pid, state.pid_level);
	state.pid_namespace = (__u64)BPF_CORE_READ(upid, ns);
	return 0;
}

SEC("raw_tp/sched_process_fork")
int on_fork(struct bpf_raw_tracepoint_args *ctx)
{
	struct task_struct *child = (void *)ctx->args[1];
	__u32 parent_role, role, pid;

	if (BPF_CORE_READ(child, group_leader) != child)
		return 0;
	parent_role = role_of(current_pid());
	if (parent_role != PMUD_ROLE_TARGET && parent_role != PMUD_ROLE_UNTRACED_CHILD)
		return 0;
	pid = visible_id(child);
	role = config.follow ? PMUD_ROLE_TARGET : PMUD_ROLE_UNTRACED_CHILD;
	if (bpf_map_update_elem(&roles, &pid, &role, BPF_ANY) && config.follow)
		atomic_add(state.unfollowed_children, 1);
	else if (config.follow)
		atomic_add(state.followed_children, 1);
	if (parent_role == PMUD_ROLE_TARGET && !config.follow)
		atomic_add(state.untraced_children, 1);
	return 0;
}

/* Hits are missed until the daemon has acted, so it is woken at once. */
static __noinline void break_filter(__u64 cause)
{
	if (!read_once(state.pid_filter_broke))
		state.pid_filter_broke_ns = bpf_ktime_get_ns();
	state.pid_filter_broke |= cause;
	bpf_ringbuf_output(&alarms, &cause, sizeof(cause), BPF_RB_FORCE_WAKEUP);
}

/*
 * A probe for one process hangs on one task. It goes quiet when that task exits before the others,
 * which an exec by another thread also causes, and a perf event is dropped at a privileged exec.
 * The next two functions report that, and the daemon then attaches again. For a caller other than
 * root, a privileged exec ends the process's tracing, before its first instruction.
 */
SEC("raw_tp/sched_process_exec")
int on_exec(struct bpf_raw_tracepoint_args *ctx)
{
	struct linux_binprm *program = (void *)ctx->args[2];
	__u32 pid = current_pid();
	__u32 *role = bpf_map_lookup_elem(&roles, &pid);
	struct thread *thread;

	if (!role || *role == PMUD_ROLE_IGNORED)
		return 0;
	if (*role == PMUD_ROLE_UNTRACED_CHILD) {
		bpf_map_delete_elem(&roles, &pid);
		return 0;
	}
	*role = PMUD_ROLE_TARGET;
	if (BPF_CORE_READ_BITFIELD_PROBED(program, secureexec) ||
	    BPF_CORE_READ(program, interp_flags) & BINPRM_FLAGS_ENFORCE_NONDUMP) {
		if (config.is_confined) {
			bpf_map_delete_elem(&roles, &pid);
			atomic_add(state.roles_epoch, 1);
			atomic_add(state.privileged_execs, 1);
		} else {
			break_filter(PMUD_FILTER_PRIVILEGED_EXEC);
		}
	}
	thread = current_thread(0);
	if (thread)
		identify(thread);
	return 0;
}

/* A breakpoint that a process has copied is no probe to the kernel, and kills the process. */
static __noinline void note_trap_death(__u32 pid)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (task->pid == task->tgid &&
	    (task->signal->group_exit_code & EXIT_SIGNAL_MASK) == SIGTRAP &&
	    (is_traced(pid) || role_of(pid) == PMUD_ROLE_UNTRACED_CHILD))
		atomic_add(state.trap_deaths, 1);
}

static __always_inline void note_exit(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 pid = current_pid();

	note_trap_death(pid);
	if (role_of(pid) == PMUD_ROLE_NONE)
		return;
	if (task->signal->live.counter == 0)
		bpf_map_delete_elem(&roles, &pid);
	else if (task->pid == task->tgid && !(task->signal->flags & SIGNAL_GROUP_EXIT) &&
		 role_of(pid) == PMUD_ROLE_TARGET)
		break_filter(PMUD_FILTER_MAIN_THREAD_EXIT);
}

#endif
