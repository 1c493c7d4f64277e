/*
 * Gives each thread counts of its own, from events that count whole CPUs. At every context switch
 * the CPU's advance is added to the thread that leaves it, so a thread has counts from its first
 * instruction, wherever it runs.
 *
 * The events are pinned: the kernel never multiplexes them, and a read fails when one is not
 * counting. Any failure since a thread's last hit makes that counter unknown.
 */
#ifndef PMUD_BPF_COUNTERS_H
#define PMUD_BPF_COUNTERS_H

#include "bpf/threads/targets.h"

#define MAX_ERRNO 4095
#define READ_TRIES 4

#define for_each_counter(i)                                                                        \
	for ((i) = 0; (i) < PMUD_MAX_COUNTERS && (i) < config.counter_count; (i)++)

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__type(key, __u32); /* cpu * PMUD_MAX_COUNTERS + counter */
	__type(value, __u32);
} events SEC(".maps");

/* The readings when the running thread got this CPU. Only context switches write them. */
struct slice {
	__u64 start[PMUD_MAX_COUNTERS];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct slice);
} slices SEC(".maps");

/*
 * Preallocated, unlike task storage. A context switch holds the run queue's lock, and an allocation
 * there may wake kswapd and so wait for that same lock.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1); /* set by the daemon, as is the size of a value */
	/* The task's address, which unlike its tid survives exec. */
	__uint(key_size, sizeof(__u64));
	__uint(value_size, sizeof(struct pmud_thread_counts));
} thread_counts SEC(".maps");

static const struct pmud_thread_counts no_counts;

static __noinline struct pmud_thread_counts *find_counts(void)
{
	__u64 task = bpf_get_current_task();

	return bpf_map_lookup_elem(&thread_counts, &task);
}

static __noinline struct pmud_thread_counts *add_counts(void)
{
	__u64 task = bpf_get_current_task();
	struct pmud_thread_counts *thread;
	__u32 i;

	bpf_map_update_elem(&thread_counts, &task, &no_counts, BPF_NOEXIST);
	thread = bpf_map_lookup_elem(&thread_counts, &task);
	if (!thread) {
		state.last_lost_slice_ns = bpf_ktime_get_ns();
	} else if (bpf_get_current_task_btf()->start_time < state.last_lost_slice_ns) {
		/* The table was full earlier, and the slice that was lost may be this thread's. */
		for_each_counter(i)
			thread->counters[i].failures++;
	}
	return thread;
}

static __always_inline void forget_counts(void)
{
	__u64 task = bpf_get_current_task();

	bpf_map_delete_elem(&thread_counts, &task);
}

static __always_inline struct slice *current_slice(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&slices, &zero);
}

/*
 * bpf_perf_event_read_value would add the times that reveal multiplexing. Pinned events have no use
 * for them, and some kernels refuse that helper in a uprobe.
 */
static __always_inline __u64 read_cpu_counter(__u32 i)
{
	__u64 value;

	if (config.counter_sources[i] == PMUD_COUNTER_CLOCK)
		return bpf_ktime_get_ns();
	if (config.counter_sources[i] == PMUD_COUNTER_SWITCHES)
		return 0;
	value = bpf_perf_event_read(&events, bpf_get_smp_processor_id() * PMUD_MAX_COUNTERS + i);
	return value >= (__u64)-MAX_ERRNO ? PMUD_UNKNOWN_COUNT : value;
}

static __noinline void end_slice(struct slice *slice, struct pmud_thread_counts *thread, __u32 i)
{
	__u64 start = slice->start[i];
	__u64 now = read_cpu_counter(i);

	slice->start[i] = now;
	if (!thread)
		return;
	if (start == PMUD_UNKNOWN_COUNT || now == PMUD_UNKNOWN_COUNT)
		thread->counters[i].failures++;
	else if (config.counter_sources[i] == PMUD_COUNTER_SWITCHES)
		thread->counters[i].total++;
	else
		thread->counters[i].total += now - start;
}

static __noinline void end_slices(struct pmud_thread_counts *thread)
{
	struct slice *slice = current_slice();
	__u32 i;

	if (!slice)
		return;
	for_each_counter(i)
		end_slice(slice, thread, i);
	if (thread)
		thread->switches++;
}

/* The thread that is leaving is still the current one. */
SEC("raw_tp/sched_switch")
int on_switch(void *ctx)
{
	struct pmud_thread_counts *thread = find_counts();

	if (!thread && read_once(state.armed) &&
	    !(bpf_get_current_task_btf()->flags & PF_EXITING) && is_traced(current_pid()))
		thread = add_counts();
	end_slices(thread);
	return 0;
}

/* The daemon runs this on each CPU as the trace begins, for the threads that are running then. */
SEC("raw_tp")
int start_slice(void *ctx)
{
	end_slices(NULL);
	return 0;
}

static __noinline __u64 read_thread_total(struct pmud_thread_counts *thread, struct slice *slice,
					  __u32 i)
{
	__u64 switches = read_once(thread->switches);
	__u64 total = read_once(thread->counters[i].total);
	__u64 start = read_once(slice->start[i]);
	__u64 now = read_cpu_counter(i);

	if (switches != read_once(thread->switches) || start == PMUD_UNKNOWN_COUNT ||
	    now == PMUD_UNKNOWN_COUNT)
		return PMUD_UNKNOWN_COUNT;
	return total + now - start;
}

static __noinline __u64 read_total(struct pmud_thread_counts *thread, struct slice *slice, __u32 i)
{
	__u64 total = PMUD_UNKNOWN_COUNT;

	/* A context switch in the middle of a reading spoils it. */
	for (int attempt = 0; attempt < READ_TRIES && total == PMUD_UNKNOWN_COUNT; attempt++)
		total = read_thread_total(thread, slice, i);
	return total;
}

/* What the thread has counted since its last hit. */
static __noinline __u64 take_count(struct pmud_thread_counts *thread, struct slice *slice, __u32 i)
{
	struct pmud_thread_counter *counter = &thread->counters[i];
	__u64 total = read_total(thread, slice, i);
	__u64 count;
	__u32 failures;

	failures = read_once(counter->failures);
	count = total - counter->at_last_hit;
	if (total == PMUD_UNKNOWN_COUNT || counter->at_last_hit == PMUD_UNKNOWN_COUNT ||
	    failures != counter->failures_at_last_hit)
		count = PMUD_UNKNOWN_COUNT;
	counter->at_last_hit = total;
	counter->failures_at_last_hit = failures;
	return count;
}

static __noinline void take_counts(__u64 *counts)
{
	struct pmud_thread_counts *thread = find_counts() ?: add_counts();
	struct slice *slice = current_slice();
	__u32 i;

	for_each_counter(i)
		counts[i] = thread && slice ? take_count(thread, slice, i) : PMUD_UNKNOWN_COUNT;
}

/* Global, so that the verifier checks it once. */
__noinline int read_totals(struct pmud_reading *reading)
{
	struct pmud_thread_counts *thread;
	struct slice *slice;
	__u32 i;

	if (!reading || !config.counter_count)
		return 0;
	thread = find_counts() ?: add_counts();
	slice = current_slice();
	for_each_counter(i) {
		reading->totals[i] = PMUD_UNKNOWN_COUNT;
		if (thread && slice) {
			reading->totals[i] = read_total(thread, slice, i);
			reading->failures[i] = read_once(thread->counters[i].failures);
		}
	}
	return 0;
}

static __always_inline __u64 count_between(const struct pmud_reading *before,
					   const struct pmud_reading *after, __u32 i)
{
	if (before->totals[i] == PMUD_UNKNOWN_COUNT || after->totals[i] == PMUD_UNKNOWN_COUNT ||
	    before->failures[i] != after->failures[i])
		return PMUD_UNKNOWN_COUNT;
	return after->totals[i] - before->totals[i];
}

#endif
