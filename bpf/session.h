/*
 * What every part of a session's programs shares: its settings, its ring and its threads.
 *
 * A program on a uprobe can be preempted by another thread that runs the same program on the same
 * CPU. So nothing here is per-CPU scratch: a hit works in its own thread's storage, and counts with
 * atomic adds. From Linux 6.13 a function with a frame over 48 bytes gets a per-CPU stack, which
 * has the same fault, so the build refuses such frames. That is why the functions are small and
 * keep their variables in task storage.
 */
#ifndef PMUD_BPF_SESSION_H
#define PMUD_BPF_SESSION_H

#include "kernel.h"

const volatile struct pmud_config config = {};
struct pmud_state state = {};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096); /* the daemon makes its own */
} ring SEC(".maps");

struct thread {
	/* What follows is cached, and holds while these two do. */
	__u64 kernel_ids;
	__u32 roles_epoch;

	__u32 pid;
	__u32 tid;
	__u32 traced;

	__u32 link_generation;

	__u32 records;

	/* Working memory for a hit. The record is built here if it has no stack. */
	struct pmud_group_key group_key;
	struct pmud_hit hit;
	__u64 counts[PMUD_MAX_COUNTERS];
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct thread);
} threads SEC(".maps");

/* The kernel allocates a thread's storage in one piece, with a header, and 8 KiB is a safe size. */
#define MAX_STORAGE_BYTES 7800

static __always_inline void *own_storage(void *map)
{
	return bpf_task_storage_get(map, bpf_get_current_task_btf(), NULL,
				    BPF_LOCAL_STORAGE_GET_F_CREATE);
}

static __always_inline __u64 *counts_of(struct pmud_hit *hit)
{
	return (__u64 *)(hit + 1);
}

static __always_inline void *after_counts(struct pmud_hit *hit)
{
	return counts_of(hit) + config.counter_count;
}

/*
 * Waking the reader costs several hits, so it is done once a sleep, when enough has gathered. Even
 * asking how much has is left to every 16th record of a thread.
 */
static __always_inline __u64 wake_flag(struct thread *thread, bool urgent)
{
	if (!urgent && thread->records++ % 16)
		return BPF_RB_NO_WAKEUP;
	if (read_once(state.reader_woken) ||
	    (!urgent && bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) < config.wake_bytes))
		return BPF_RB_NO_WAKEUP;
	state.reader_woken = 1;
	return BPF_RB_FORCE_WAKEUP;
}

#endif
