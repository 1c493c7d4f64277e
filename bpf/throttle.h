/*
 * --max-rate and --sample: the two ways in which a session leaves hits out to spare its target.
 */
#ifndef PMUD_BPF_GUARDS_H
#define PMUD_BPF_GUARDS_H

#include "bpf/session.h"

#define NS_PER_SECOND 1000000000LL

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1); /* set by the daemon */
	__type(key, __u32);
	__type(value, struct pmud_throttle);
} guards SEC(".maps");

/* The probe falls silent at once. The daemon then removes it, which also ends the traps. */
static __always_inline bool within_rate(struct pmud_throttle *guard)
{
	__u64 now = bpf_ktime_get_ns();

	if (guard->ran_away)
		return false;
	if ((__s64)(now - guard->second_start_ns) >= NS_PER_SECOND) {
		guard->second_start_ns = now;
		guard->hits_this_second = 0;
	}
	if (__sync_fetch_and_add(&guard->hits_this_second, 1) < config.max_rate)
		return true;
	guard->ran_away = 1;
	atomic_add(state.runaways, 1);
	return false;
}

/* Exactly one of every N, at a place that varies, so that a program's own period cannot hide. */
static __always_inline bool is_chosen(struct pmud_throttle *guard)
{
	__u64 seen = __sync_fetch_and_add(&guard->seen, 1);
	__u64 n = config.sample_every;

	return seen % n == pmud_mix(0, pmud_mix(0, seen / n)) % n;
}

static __always_inline struct pmud_throttle *guard_of(__u32 probe)
{
	return bpf_map_lookup_elem(&guards, &probe);
}

static __always_inline bool has_guards(void)
{
	return config.max_rate || config.sample_every > 1;
}

static __noinline bool passes_guards(__u32 probe)
{
	struct pmud_throttle *guard = guard_of(probe);

	return guard && (!config.max_rate || within_rate(guard)) &&
	       (config.sample_every <= 1 || is_chosen(guard));
}

#endif
