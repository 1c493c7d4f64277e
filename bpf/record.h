/*
 * Builds the record of a hit, and sends it to the daemon through the ring.
 *
 * A record has only the parts that the session asked for, so their offsets depend on the settings:
 *
 *	struct pmud_hit		the thread, the time and the probe
 *	__u64 counts[]		one for each counter	\ together, the
 *	struct pmud_values	if any are captured	/ "details"
 *	...			frames, registers or a pmud_ending, by the record's type
 *
 * Each struct pmud_hit that these functions take is followed by room for the rest.
 */
#ifndef PMUD_BPF_RECORD_H
#define PMUD_BPF_RECORD_H

#include "bpf/session.h"

#define RECORDS_PER_FILL_CHECK 16

enum urgency {
	/* The daemon reads the record when enough have gathered, or when its timer fires. */
	CAN_WAIT,
	WAKE_READER,
};

static __always_inline __u64 *counts_of(struct pmud_hit *hit)
{
	return (__u64 *)(hit + 1);
}

static __always_inline struct pmud_values *values_of(struct pmud_hit *hit)
{
	return (void *)(counts_of(hit) + config.counter_count);
}

static __always_inline __u64 detail_words(void)
{
	return pmud_detail_words(config.counter_count, config.kept_registers);
}

static __always_inline void *after_details(struct pmud_hit *hit)
{
	return counts_of(hit) + detail_words();
}

/* Fills in who hit the probe and where, and leaves the record without a stack. */
static __always_inline void describe_hit(struct pmud_hit *hit, const struct thread *thread,
					 __u64 pc)
{
	hit->stack_end = PMUD_STACK_UNFINISHED;
	hit->frame_count = 0;
	hit->stack_hash = 0;
	hit->pc = pc;
	hit->pid = thread->pid;
	hit->tid = thread->tid;
	hit->cpu = bpf_get_smp_processor_id();
	hit->cgroup = bpf_get_current_cgroup_id();
	copy_comm(hit->comm, bpf_get_current_task_btf());
}

/*
 * Waking the reader costs as much as several hits. So it is done only once each time the reader
 * sleeps, and only when enough has gathered in the ring. Even asking how full the ring is costs
 * something, so a thread does that for only some of its records.
 */
static __always_inline __u64 choose_wakeup(struct thread *thread, enum urgency urgency)
{
	bool is_urgent = urgency == WAKE_READER;

	if (!is_urgent) {
		__u32 number = thread->records_sent++;

		if (number % RECORDS_PER_FILL_CHECK != 0)
			return BPF_RB_NO_WAKEUP;
	}
	if (read_once(state.reader_woken))
		return BPF_RB_NO_WAKEUP;
	if (!is_urgent && bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) < config.wake_bytes)
		return BPF_RB_NO_WAKEUP;
	state.reader_woken = 1;
	return BPF_RB_FORCE_WAKEUP;
}

/* Returns false if the ring has no room. */
static __always_inline bool send_bytes(struct thread *thread, void *record, __u64 bytes,
				       enum urgency urgency)
{
	__u64 wakeup = choose_wakeup(thread, urgency);
	long error = bpf_ringbuf_output(&ring, record, bytes, wakeup);

	if (!error)
		return true;
	/* The reader was not woken after all, so the next record has to try again. */
	if (wakeup == BPF_RB_FORCE_WAKEUP)
		state.reader_woken = 0;
	return false;
}

/* Sends `hit`, its details, and the `trailing_bytes` that follow them. */
static __always_inline bool send_record(struct thread *thread, struct pmud_hit *hit,
					__u64 trailing_bytes, enum urgency urgency)
{
	__u64 bytes = sizeof(*hit) + detail_words() * sizeof(__u64) + trailing_bytes;

	return send_bytes(thread, hit, bytes, urgency);
}

#endif
