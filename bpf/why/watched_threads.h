/*
 * For --why, the table of the threads whose scheduler events matter. events.h sends those.
 *
 * A thread enters the table at its first probed call, and leaves it when it exits. Its events are
 * sent only while it has a call in progress. Uprobes count those calls here. The patch engine's
 * agent counts them in the target, without the kernel, so the table has the address of that count.
 *
 * The daemon joins events to calls by their times. A call that had no event needs none of that, and
 * may be added up in the kernel like any other.
 */
#ifndef PMUD_BPF_WHY_WATCHED_THREADS_H
#define PMUD_BPF_WHY_WATCHED_THREADS_H

#include "abi/bpf/why.h"
#include "bpf/threads/targets.h"

#define WATCH_FILTER_BITS 14

/* The same two numbers as in struct pmud_thread, of abi/agent.h. */
struct call_counts {
	__u32 open_calls;
	__u32 outermost_calls;
};

struct watched_thread {
	/* An exec ends all calls, and the new program may be one that the session must not see. */
	__u64 exec_id;
	__u32 tid;
	struct call_counts with_uprobes;

	/* These are 0 unless the agent has asked. See abi/gate.h for the last two. */
	__u64 agent_counts_address;
	__u64 gate_key;
	__u32 gate_index;

	/* What the thread's events carry. */
	__u32 absence;
	__u32 period;
	/* Each engine's count of outermost calls, as it was at the last event. */
	__u32 last_outermost_with_uprobes;
	__u32 last_outermost_with_agent;

	/* It has left its CPU in a call, and is not back yet. */
	bool is_absent;
	__u64 last_event_ns;
	__u64 last_loss_ns;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1); /* set by the daemon */
	__type(key, __u64);	/* the task's address */
	__type(value, struct watched_thread);
} watched_threads SEC(".maps");

/*
 * Every context switch of the machine looks for two threads. This spares most of them the lookup: a
 * thread is in the table only if the entry for its hash is set here.
 */
struct watch_filter {
	__u8 may_be_watched[1 << WATCH_FILTER_BITS];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct watch_filter);
} watch_filter SEC(".maps");

static const struct watched_thread unwatched_thread;

static __always_inline __u8 *filter_entry_of(__u64 task)
{
	__u32 zero = 0;
	struct watch_filter *filter = bpf_map_lookup_elem(&watch_filter, &zero);
	__u64 hash = task * 0x9e3779b97f4a7c15ULL >> (64 - WATCH_FILTER_BITS);

	return filter ? &filter->may_be_watched[hash] : NULL;
}

static __always_inline bool may_be_watched(__u64 task)
{
	const __u8 *entry = filter_entry_of(task);

	return entry && *entry;
}

static __noinline struct watched_thread *find_watched(__u64 task)
{
	return bpf_map_lookup_elem(&watched_threads, &task);
}

static __noinline struct watched_thread *add_current_thread(void)
{
	__u64 task = bpf_get_current_task();
	__u8 *filter_entry = filter_entry_of(task);
	struct watched_thread *watched;

	if (!filter_entry ||
	    bpf_map_update_elem(&watched_threads, &task, &unwatched_thread, BPF_ANY))
		return NULL;
	watched = find_watched(task);
	if (!watched)
		return NULL;
	watched->exec_id = current_exec_id();
	watched->tid = current_tid();
	/* A call that began before this has not been seen whole. */
	watched->last_loss_ns = bpf_ktime_get_ns() - 1;
	*filter_entry = true;
	return watched;
}

/* Returns NULL if the table is full. */
static __always_inline struct watched_thread *watch_current_thread(void)
{
	struct watched_thread *watched = find_watched(bpf_get_current_task());

	if (watched && watched->exec_id == current_exec_id())
		return watched;
	return add_current_thread();
}

static __always_inline void count_lost_event(void)
{
	atomic_add(state.lost_scheduler_events, 1);
	state.last_lost_scheduler_event_ns = bpf_ktime_get_ns();
}

/* Call this as a call begins, before its clock starts. It is global to be verified only once. */
__noinline int watch_new_call(void)
{
	struct watched_thread *watched = watch_current_thread();

	if (!watched) {
		count_lost_event();
		return 0;
	}
	if (!watched->with_uprobes.open_calls)
		watched->with_uprobes.outermost_calls++;
	watched->with_uprobes.open_calls++;
	return 0;
}

/*
 * Call this for the call that `thread` is ending, after its clock has stopped. It sets
 * thread->ending.watched and thread->call_had_events.
 */
__noinline int unwatch_ended_call(struct thread *thread)
{
	FIND_AGAIN(thread);
	struct watched_thread *watched = find_watched(bpf_get_current_task());

	if (!thread)
		return 0;
	thread->call_had_events = true;
	thread->ending.watched = PMUD_WATCHED_ON_ONE_OF_ITS_THREADS;
	if (thread->hit.tid != thread->tid)
		return 0;
	thread->ending.watched = PMUD_WATCHED_WITH_LOSS;
	if (!watched)
		return 0;
	if (watched->with_uprobes.open_calls)
		watched->with_uprobes.open_calls--;
	if (watched->last_loss_ns >= thread->hit.time_ns)
		return 0;
	thread->ending.watched = PMUD_WATCHED_WHOLLY;
	thread->call_had_events = watched->last_event_ns >= thread->hit.time_ns;
	/* Its thread may have run other goroutines in the meantime. */
	if (thread->call_key.kind == PMUD_FRAME_GO || thread->call_key.kind == PMUD_FRAME_GO_PAIR) {
		thread->ending.watched = PMUD_WATCHED_ON_ONE_OF_ITS_THREADS;
		thread->call_had_events = true;
	}
	return 0;
}

static __always_inline void unwatch_current_thread(void)
{
	__u64 task = bpf_get_current_task();

	bpf_map_delete_elem(&watched_threads, &task);
}

#endif
