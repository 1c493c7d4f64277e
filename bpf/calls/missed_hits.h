/*
 * Pairing relies on seeing every entry and every exit. This notes when one may have gone unseen, so
 * that the calls in progress are not given an ending that they did not have.
 */
#ifndef PMUD_BPF_CALL_GAPS_H
#define PMUD_BPF_CALL_GAPS_H

#include "bpf/throttle.h"
#include "bpf/threads/targets.h"

/* Threads share the slots, which can only lose a few more calls. */
#define THREAD_GAP_SLOTS 1024
#define ANY_THREAD_SLOT THREAD_GAP_SLOTS

/* When a thread last missed a hit. It is an array, because a busy kernel refuses all else. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, THREAD_GAP_SLOTS + 1);
	__type(key, __u32);
	__type(value, __u64);
} gap_times SEC(".maps");

static __always_inline __u64 *gap_time(__u32 slot)
{
	return bpf_map_lookup_elem(&gap_times, &slot);
}

static __noinline void note_gap(__u32 slot)
{
	__u64 *time_ns = gap_time(slot);

	if (time_ns)
		*time_ns = bpf_ktime_get_ns();
}

/*
 * For a hit to which thread_of_hit gave no thread. Mostly its process is not traced. But Linux
 * 6.1 also refuses a thread its storage while a thread that it preempted is using its own.
 */
static __noinline void note_missed_hit(__u64 cookie)
{
	const struct thread *thread =
		bpf_task_storage_get(&threads, bpf_get_current_task_btf(), NULL, 0);
	__u32 pid;

	if ((thread && !thread->traced) || !read_once(state.armed) ||
	    PMUD_COOKIE_GENERATION(cookie) != read_once(state.link_generation))
		return;
	pid = current_pid();
	if (!is_traced(pid) || (PMUD_COOKIE_PID(cookie) && PMUD_COOKIE_PID(cookie) != pid))
		return;
	note_gap(visible_id(bpf_get_current_task_btf()) % THREAD_GAP_SLOTS);
	note_gap(ANY_THREAD_SLOT);
}

/*
 * Whether the call that is being ended may have ended earlier, at a hit that was missed. A fiber or
 * a goroutine may have returned on any thread.
 */
static __noinline bool spans_a_gap(const struct thread *thread)
{
	bool saw_exit = thread->ending.ended == PMUD_ENDED_RETURN;
	const __u64 *time_ns =
		gap_time(saw_exit ? thread->hit.tid % THREAD_GAP_SLOTS : ANY_THREAD_SLOT);

	return time_ns && *time_ns >= thread->hit.time_ns;
}

static __always_inline bool is_over_rate(__u32 probe)
{
	const struct pmud_throttle *guard = config.max_rate ? guard_of(probe) : NULL;

	return guard && guard->ran_away;
}

#define MAX_BROKEN_PAIRS 4096

/* The pairs of markers that have lost a begin's probe to --max-rate. Their ends still fire. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_BROKEN_PAIRS);
	__type(key, __u32);
	__type(value, __u32);
} broken_pairs SEC(".maps");

static __always_inline void note_broken_pair(const struct pmud_site *site)
{
	bpf_map_update_elem(&broken_pairs, &site->marker_pair, &site->marker_pair, BPF_NOEXIST);
}

static __always_inline bool is_broken_pair(const struct pmud_site *site)
{
	return config.max_rate && bpf_map_lookup_elem(&broken_pairs, &site->marker_pair);
}

#endif
