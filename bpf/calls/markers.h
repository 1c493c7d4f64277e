/*
 * Times a pair of USDT markers, such as query__start and query__done, like a call. The begin marker
 * is its entry, and the end marker is its exit. With --until any two sites can play those parts,
 * and the code calls them markers too.
 *
 * The two may be in different frames, so the key is the thread and the pair. Pairs can nest, and
 * their end markers all look alike, so only the order says which begin an end belongs to. A begin
 * that gets no call, because it was filtered out, skipped or lost, must therefore still be counted.
 * Otherwise its end marker would close the call around it.
 */
#ifndef PMUD_BPF_CALLS_MARKERS_H
#define PMUD_BPF_CALLS_MARKERS_H

#include "bpf/calls/levels.h"
#include "bpf/throttle.h"

#define MAX_BROKEN_PAIRS 4096

/*
 * The set of pairs that have lost the probe of a begin marker to --max-rate. Their end markers
 * still fire, but the begins can no longer be counted.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_BROKEN_PAIRS);
	__type(key, __u32);
	__type(value, __u32); /* unused */
} broken_pairs SEC(".maps");

static __always_inline void note_broken_pair(const struct pmud_site *site)
{
	bpf_map_update_elem(&broken_pairs, &site->marker_pair, &site->marker_pair, BPF_NOEXIST);
}

static __always_inline bool is_broken_pair(const struct pmud_site *site)
{
	return config.max_rate && bpf_map_lookup_elem(&broken_pairs, &site->marker_pair);
}

/* Counts a begin marker that got no call. */
static __noinline void note_unpaired_begin(struct thread *thread, const struct pmud_site *site,
					   __u32 probe)
{
	struct pmud_call *first;

	if (is_over_rate_limit(probe))
		note_broken_pair(site);
	thread->call_key.level = 0;
	first = find_call(&thread->call_key);
	if (is_open(first))
		add_unpaired_begins(thread, first, 1);
}

/*
 * Returns how many calls end at this end marker. That is the innermost one, or none if the marker
 * belongs to a begin that got no call.
 */
static __noinline int prepare_marker_ending(struct thread *thread, const struct pmud_site *site,
					    struct pmud_call *first)
{
	struct pmud_call *call = innermost_call(thread, first);

	if (call && call->state.unpaired_begins) {
		call->state.unpaired_begins--;
		return 0;
	}
	/* This marker may not be the call's own, so it gives no duration. */
	if (is_broken_pair(site))
		thread->ending.ended = PMUD_ENDED_PENDING;
	first->state.levels--;
	thread->call_key.level = first->state.levels;
	return 1;
}

#endif
