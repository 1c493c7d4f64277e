/*
 * Pairing relies on seeing every entry and every exit. If an exit is missed, its call could later
 * be paired with another call's exit, or be taken for unwound. So this notes when a thread misses a
 * hit, and a call that was in progress at that time is counted as lost.
 */
#ifndef PMUD_BPF_CALLS_MISSED_HITS_H
#define PMUD_BPF_CALLS_MISSED_HITS_H

#include "bpf/threads/targets.h"

/* Threads share buckets by their id. A collision only makes a few more calls count as lost. */
#define THREAD_BUCKETS 1024
#define ANY_THREAD_BUCKET THREAD_BUCKETS

/* When a hit was last missed. It is an array, because at such a time nothing can be allocated. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, THREAD_BUCKETS + 1);
	__type(key, __u32);
	__type(value, __u64);
} miss_times SEC(".maps");

static __always_inline __u64 *last_miss_ns(__u32 bucket)
{
	return bpf_map_lookup_elem(&miss_times, &bucket);
}

static __noinline void note_miss(__u32 bucket)
{
	__u64 *time_ns = last_miss_ns(bucket);

	if (time_ns)
		*time_ns = bpf_ktime_get_ns();
}

/*
 * Call this when thread_of_hit has returned NULL. Mostly that means that the process is not traced.
 * But Linux 6.1 also refuses a thread its storage while a thread that it preempted is using its
 * own, and then a wanted hit is missed.
 */
static __noinline void note_if_missed(__u64 cookie)
{
	const struct thread *thread =
		bpf_task_storage_get(&threads, bpf_get_current_task_btf(), NULL, 0);
	__u32 pid;

	if (thread && !thread->is_traced)
		return;
	if (!read_once(state.armed) || !link_is_current(cookie))
		return;
	pid = current_pid();
	if (!is_traced(pid) || !link_is_for_process(cookie, pid))
		return;
	note_miss(current_tid() % THREAD_BUCKETS);
	note_miss(ANY_THREAD_BUCKET);
}

/*
 * Whether the call that is being ended may really have ended earlier, at a hit that was missed. If
 * no return was seen, a miss on any thread counts, since a fiber or a goroutine can change threads.
 */
static __noinline bool may_have_missed_exit(const struct thread *thread)
{
	bool saw_return = thread->ending.ended == PMUD_ENDED_RETURN;
	__u32 bucket = saw_return ? thread->hit.tid % THREAD_BUCKETS : ANY_THREAD_BUCKET;
	const __u64 *time_ns = last_miss_ns(bucket);

	return time_ns && *time_ns >= thread->hit.time_ns;
}

#endif
