/*
 * Gives each thread its own counts of cycles, page faults and the like.
 *
 * A perf event for each thread would miss the first hits of a new thread. So the events count whole
 * CPUs instead. A thread's stay on a CPU is a time slice. When one ends, on_switch adds what the
 * CPU has counted during it to the thread. At a hit, therefore:
 *
 *	thread's total = sum of its ended slices + (CPU's count now - CPU's count at slice start)
 *
 * A hit calls take_counts, for the counts since the thread's previous hit. A call uses read_totals
 * at its entry and its exit, and count_between for the difference.
 *
 * The events are pinned: the kernel never multiplexes them, and a read fails when one is not
 * counting. A count over any span that includes a failed read is unknown.
 */
#ifndef PMUD_BPF_THREADS_COUNTERS_H
#define PMUD_BPF_THREADS_COUNTERS_H

#include "bpf/gate/answers.h"
#include "bpf/threads/targets.h"

#define READ_TRIES 4

#define for_each_counter(i)                                                                        \
	for ((i) = 0; (i) < PMUD_MAX_COUNTERS && (i) < config.counter_count; (i)++)

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__type(key, __u32); /* cpu * PMUD_MAX_COUNTERS + counter */
	__type(value, __u32);
} events SEC(".maps");

/* The CPU's counts when the running thread got it. Only context switches write them. */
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
 * This is a preallocated table, not task storage. A context switch holds the run queue's lock, and
 * an allocation there may wake kswapd and so wait for that same lock.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1); /* set by the daemon, as is the size of a value */
	/* The key is the task's address, which unlike its tid survives exec. */
	__uint(key_size, sizeof(__u64));
	__uint(value_size, sizeof(struct pmud_thread_counts));
} thread_counts SEC(".maps");

static const struct pmud_thread_counts no_counts;

static __noinline struct pmud_thread_counts *find_counts(void)
{
	__u64 task = bpf_get_current_task();

	return bpf_map_lookup_elem(&thread_counts, &task);
}

/* Returns NULL if the table is full. */
static __noinline struct pmud_thread_counts *create_counts(void)
{
	__u64 task = bpf_get_current_task();
	struct pmud_thread_counts *thread;
	__u32 i;

	bpf_map_update_elem(&thread_counts, &task, &no_counts, BPF_NOEXIST);
	thread = bpf_map_lookup_elem(&thread_counts, &task);
	if (!thread) {
		state.last_lost_slice_ns = bpf_ktime_get_ns();
	} else if (kernel_field(bpf_get_current_task_btf(), start_time) <
		   state.last_lost_slice_ns) {
		/* The table was full earlier, and the slice that was lost may be this thread's. */
		for_each_counter(i)
			thread->counters[i].failures++;
	}
	return thread;
}

static __always_inline struct pmud_thread_counts *find_or_create_counts(void)
{
	struct pmud_thread_counts *thread = find_counts();

	return thread ? thread : create_counts();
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
 * Returns this CPU's count, or PMUD_UNKNOWN_COUNT.
 *
 * The newer bpf_perf_event_read_value would also give the times that reveal multiplexing. Pinned
 * events have no use for those, and some kernels refuse that helper in a uprobe.
 */
static __always_inline __u64 read_cpu_counter(__u32 i)
{
	__u64 value;

	if (config.counter_sources[i] == PMUD_COUNTER_CLOCK)
		return bpf_ktime_get_ns();
	/* No switch happens within a slice. The one that ends it is counted below. */
	if (config.counter_sources[i] == PMUD_COUNTER_SWITCHES)
		return 0;
	value = bpf_perf_event_read(&events, bpf_get_smp_processor_id() * PMUD_MAX_COUNTERS + i);
	return value >= (__u64)-MAX_ERRNO ? PMUD_UNKNOWN_COUNT : value;
}

static __noinline void end_slice_of_counter(struct slice *slice, struct pmud_thread_counts *thread,
					    __u32 i)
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

/* Starts a new slice on this CPU, and charges the old one to `thread`, unless that is NULL. */
static __noinline void end_slice(struct pmud_thread_counts *thread)
{
	struct slice *slice = current_slice();
	__u32 i;

	if (!slice)
		return;
	for_each_counter(i)
		end_slice_of_counter(slice, thread, i);
	if (thread)
		thread->switches++;
}

static __always_inline bool thread_needs_counts(void)
{
	if (!read_once(state.armed))
		return false;
	/* on_exit may have run already, and then nothing would remove the entry. */
	if (kernel_field(bpf_get_current_task_btf(), flags) & PF_EXITING)
		return false;
	return is_traced(current_pid());
}

/* At this tracepoint, the thread that is leaving the CPU is still the current one. */
SEC("raw_tp/sched_switch")
int on_switch(void *ctx)
{
	struct pmud_thread_counts *thread = find_counts();

	if (!thread && thread_needs_counts())
		thread = create_counts();
	end_slice(thread);
	if (thread && thread->gate_key) {
		struct pmud_gate_answer *answer = find_answer(thread->gate_key, thread->gate_index);

		if (answer)
			answer->switches++;
	}
	return 0;
}

/* The daemon runs this on each CPU as the trace begins, for the threads that are running then. */
SEC("raw_tp")
int start_slice(void *ctx)
{
	end_slice(NULL);
	return 0;
}

static __noinline __u64 try_read_total(struct pmud_thread_counts *thread, struct slice *slice,
				       __u32 i)
{
	__u64 switches = read_once(thread->switches);
	__u64 total = read_once(thread->counters[i].total);
	__u64 start = read_once(slice->start[i]);
	__u64 now = read_cpu_counter(i);
	bool was_preempted = switches != read_once(thread->switches);

	if (was_preempted || start == PMUD_UNKNOWN_COUNT || now == PMUD_UNKNOWN_COUNT)
		return PMUD_UNKNOWN_COUNT;
	return total + now - start;
}

/* Returns the thread's total for one counter, or PMUD_UNKNOWN_COUNT. */
static __noinline __u64 read_total(struct pmud_thread_counts *thread, struct slice *slice, __u32 i)
{
	__u64 total = PMUD_UNKNOWN_COUNT;

	/* A context switch in the middle of a reading spoils it. */
	for (int attempt = 0; attempt < READ_TRIES && total == PMUD_UNKNOWN_COUNT; attempt++)
		total = try_read_total(thread, slice, i);
	return total;
}

static __noinline __u64 take_count(struct pmud_thread_counts *thread, struct slice *slice, __u32 i)
{
	struct pmud_thread_counter *counter = &thread->counters[i];
	__u64 total = read_total(thread, slice, i);
	__u32 failures = read_once(counter->failures);
	__u64 count = total - counter->at_last_hit;

	if (total == PMUD_UNKNOWN_COUNT || counter->at_last_hit == PMUD_UNKNOWN_COUNT ||
	    failures != counter->failures_at_last_hit)
		count = PMUD_UNKNOWN_COUNT;
	counter->at_last_hit = total;
	counter->failures_at_last_hit = failures;
	return count;
}

/* Fills `counts` with what the current thread has counted since it last called this. */
static __noinline void take_counts(__u64 *counts)
{
	struct pmud_thread_counts *thread = find_or_create_counts();
	struct slice *slice = current_slice();
	__u32 i;

	for_each_counter(i)
		counts[i] = thread && slice ? take_count(thread, slice, i) : PMUD_UNKNOWN_COUNT;
}

/* Reads the current thread's totals. It is global so that the verifier checks it only once. */
__noinline int read_totals(struct pmud_reading *reading)
{
	struct pmud_thread_counts *thread;
	struct slice *slice;
	__u32 i;

	if (!reading || !config.counter_count)
		return 0;
	thread = find_or_create_counts();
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

/* Returns what counter `i` counted between two readings of one thread, or PMUD_UNKNOWN_COUNT. */
static __always_inline __u64 count_between(const struct pmud_reading *before,
					   const struct pmud_reading *after, __u32 i)
{
	if (before->totals[i] == PMUD_UNKNOWN_COUNT || after->totals[i] == PMUD_UNKNOWN_COUNT ||
	    before->failures[i] != after->failures[i])
		return PMUD_UNKNOWN_COUNT;
	return after->totals[i] - before->totals[i];
}

#endif
