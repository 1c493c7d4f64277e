/*
 * Leaves hits out to spare the target, in two ways. --sample N keeps one hit of every N, and
 * --max-rate N silences a probe for good once it is hit more than N times in a second.
 *
 * A hit that is left out still counts, as skipped.
 */
#ifndef PMUD_BPF_THROTTLE_H
#define PMUD_BPF_THROTTLE_H

#include "bpf/session.h"

/* One for each probe. All CPUs share it, since both limits are about the probe as a whole. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1); /* set by the daemon */
	__type(key, __u32);
	__type(value, struct pmud_throttle);
} guards SEC(".maps");

static __always_inline struct pmud_throttle *throttle_of(__u32 probe)
{
	return bpf_map_lookup_elem(&guards, &probe);
}

/*
 * Counts a hit against --max-rate. A probe that goes over the limit falls silent at once. The
 * daemon then removes it, which also ends the cost of its traps.
 */
static __always_inline bool passes_rate_limit(struct pmud_throttle *throttle)
{
	__u64 now = bpf_ktime_get_ns();
	__u64 earlier_hits;

	if (throttle->ran_away)
		return false;
	/* The difference is signed, because another CPU may just have stored a later time. */
	if ((__s64)(now - throttle->second_start_ns) >= NS_PER_SECOND) {
		throttle->second_start_ns = now;
		throttle->hits_this_second = 0;
	}
	earlier_hits = fetch_and_add(throttle->hits_this_second, 1);
	/* With the fallback, that is -1 if another CPU has just begun a new second. */
	if ((__s64)earlier_hits < (__s64)config.max_rate)
		return true;
	throttle->ran_away = 1;
	atomic_add(state.silenced_probes, 1);
	return false;
}

/* Counts a hit for --sample. */
static __always_inline bool passes_sampling(struct pmud_throttle *throttle)
{
	return pmud_is_sampled(fetch_and_add(throttle->seen, 1), config.sample_every);
}

static __always_inline bool has_throttle(void)
{
	return config.max_rate || config.sample_every > 1;
}

/* Counts the hit against both limits, so call it once for each hit. */
static __noinline bool passes_throttle(__u32 probe)
{
	struct pmud_throttle *throttle = throttle_of(probe);

	if (!throttle)
		return false;
	if (config.max_rate && !passes_rate_limit(throttle))
		return false;
	return config.sample_every <= 1 || passes_sampling(throttle);
}

/* Whether --max-rate has silenced the probe. */
static __always_inline bool is_over_rate_limit(__u32 probe)
{
	const struct pmud_throttle *throttle = config.max_rate ? throttle_of(probe) : NULL;

	return throttle && throttle->ran_away;
}

#endif
