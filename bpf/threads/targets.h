/*
 * Decides whether a hit comes from a thread that the session traces.
 *
 * The pid that a uprobe is attached with only says where the kernel puts breakpoints. The program
 * can still run in other processes, such as a forked child that has inherited a breakpoint. So the
 * session keeps its own table of processes, and checks every hit. A thread caches the answer.
 * lifecycle.h keeps the table up to date.
 *
 * A program on a probe begins like this:
 *
 *	struct thread *thread = thread_of_hit(bpf_get_attach_cookie(regs));
 *
 *	if (!thread)
 *		return 0;
 */
#ifndef PMUD_BPF_THREADS_TARGETS_H
#define PMUD_BPF_THREADS_TARGETS_H

#include "bpf/session.h"

#define MAX_CGROUP_DEPTH 64

/*
 * What each process is to the session, by its pid in the daemon's namespace. A session that traces
 * every process lists only the exceptions.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PMUD_MAX_PROCESSES);
	__type(key, __u32);
	__type(value, __u32); /* enum pmud_role */
} roles SEC(".maps");

/* The ids of the cgroups that the session traces. The daemon fills it in before any hit counts. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1); /* the daemon sets it */
	__type(key, __u64);
	__type(value, __u8); /* unused */
} target_cgroups SEC(".maps");

/* Returns &pid->numbers[level], with the sizes of the running kernel. */
static __always_inline struct upid *upid_at(struct pid *pid, __u64 level)
{
	return (void *)pid + bpf_core_field_offset(struct pid, numbers) +
	       level * bpf_core_type_size(struct upid);
}

/* Returns the task's id in the daemon's pid namespace, or 0 if it has none there. */
static __noinline __u32 visible_id(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	struct upid *upid = upid_at(pid, state.pid_level);

	if (BPF_CORE_READ(pid, level) < state.pid_level)
		return 0;
	if ((__u64)BPF_CORE_READ(upid, ns) != state.pid_namespace)
		return 0;
	return BPF_CORE_READ(upid, nr);
}

static __always_inline __u32 current_pid(void)
{
	return visible_id(kernel_field(bpf_get_current_task_btf(), group_leader));
}

static __always_inline __u32 current_tid(void)
{
	return visible_id(bpf_get_current_task_btf());
}

static __noinline __u32 role_of(__u32 pid)
{
	__u32 *role = bpf_map_lookup_elem(&roles, &pid);

	return role ? *role : PMUD_ROLE_NONE;
}

/*
 * Whether the current thread is in or below one of the session's cgroups. It is global so that the
 * verifier goes through the loop only once.
 */
__noinline int is_in_cgroup(void)
{
	for (int level = 0; config.has_cgroups && level < MAX_CGROUP_DEPTH; level++) {
		__u64 id = bpf_get_current_ancestor_cgroup_id(level);

		/* The id is 0 past the thread's own cgroup. */
		if (id == 0)
			return false;
		if (bpf_map_lookup_elem(&target_cgroups, &id))
			return true;
	}
	return false;
}

/*
 * A trace of every process must leave out the daemon's symbolizers, because naming their hits would
 * cause more hits. One may start at any time, so they are known by their parent.
 */
static __always_inline bool is_child_of_daemon(void)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!config.every_process || !config.daemon_pid)
		return false;
	return visible_id(kernel_subfield(task, real_parent, group_leader)) == config.daemon_pid;
}

/* Whether the session traces the current process, whose pid the caller passes. */
static __noinline bool is_traced(__u32 pid)
{
	__u32 role, traced_role;

	if (!pid)
		return false;
	if (config.has_cgroups && !is_in_cgroup())
		return false;
	role = role_of(pid);
	traced_role = config.every_process ? PMUD_ROLE_NONE : PMUD_ROLE_TARGET;
	return role == traced_role && !is_child_of_daemon();
}

static __noinline void refresh_identity(struct thread *thread)
{
	thread->roles_epoch = read_once(state.roles_epoch);
	thread->kernel_pid_tgid = bpf_get_current_pid_tgid();
	if (config.has_cgroups)
		thread->cgroup_id = bpf_get_current_cgroup_id();
	thread->pid = current_pid();
	thread->tid = current_tid();
	thread->is_traced = is_traced(thread->pid);
}

static __always_inline bool identity_is_stale(const struct thread *thread,
					      const struct task_struct *task)
{
	if (thread->roles_epoch != read_once(state.roles_epoch))
		return true;
	/* A thread that calls exec takes over the id of the main thread. */
	if ((__u32)thread->kernel_pid_tgid != (__u32)kernel_field(task, pid))
		return true;
	return config.has_cgroups && thread->cgroup_id != bpf_get_current_cgroup_id();
}

/*
 * Returns the current thread's storage, with its ids up to date. Returns NULL if it has none, and
 * either `flags` do not ask to create it or the kernel cannot.
 */
static __always_inline struct thread *current_thread(__u64 flags)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = bpf_task_storage_get(&threads, task, NULL, flags);

	if (thread && identity_is_stale(thread, task))
		refresh_identity(thread);
	return thread;
}

/* Whether the link with this cookie was made for the process, or for all processes. */
static __always_inline bool link_is_for_process(__u64 cookie, __u32 pid)
{
	return PMUD_COOKIE_PID(cookie) == 0 || PMUD_COOKIE_PID(cookie) == pid;
}

static __always_inline bool link_is_current(__u64 cookie)
{
	return PMUD_COOKIE_GENERATION(cookie) == read_once(state.link_generation);
}

/*
 * Returns whether the thread should act on the link with this cookie.
 *
 * While the daemon replaces a session's links, the old and the new one both fire for one hit, the
 * newer first. A new link is ignored until the daemon raises the generation, and a thread that has
 * used a new link ignores the old. So a hit counts once, even if the generation changes in its
 * middle.
 */
static __always_inline bool accept_link(struct thread *thread, __u64 cookie)
{
	__u32 generation = PMUD_COOKIE_GENERATION(cookie);
	__u32 pid = PMUD_COOKIE_PID(cookie);

	if (!thread->is_traced)
		return false;
	if (pid && pid != thread->pid)
		return false;
	if (generation > read_once(state.link_generation) || generation < thread->link_generation)
		return false;
	thread->link_generation = generation;
	return true;
}

/* The kernel may refuse a thread its storage. If the thread is traced, that is a lost hit. */
static __noinline void lose_hit_without_storage(__u64 cookie)
{
	__u32 pid = current_pid();

	if (is_traced(pid) && link_is_for_process(cookie, pid) && link_is_current(cookie))
		count_lost_hit(PMUD_COOKIE_PROBE(cookie));
}

/* Returns the current thread's storage if the session wants this hit, and otherwise NULL. */
static __always_inline struct thread *thread_of_hit(__u64 cookie)
{
	struct thread *thread;

	if (!read_once(state.armed))
		return NULL;
	thread = current_thread(BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!thread) {
		lose_hit_without_storage(cookie);
		return NULL;
	}
	return accept_link(thread, cookie) ? thread : NULL;
}

/* The daemon runs this once, to tell the other programs which pid namespace it is in. */
SEC("raw_tp")
int note_namespace(void *ctx)
{
	struct pid *pid = kernel_field(bpf_get_current_task_btf(), thread_pid);
	struct upid *upid;

	state.pid_level = kernel_field(pid, level);
	/* The verifier allows upid_at's arithmetic only on a pointer that was read as a number. */
	pid = BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), thread_pid);
	upid = upid_at(pid, state.pid_level);
	state.pid_namespace = (__u64)BPF_CORE_READ(upid, ns);
	return 0;
}

#endif
