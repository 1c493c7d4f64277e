/*
 * How the agent finds its memory, its thread and the time, without libc and without a system call.
 */
#ifndef PMUD_AGENT_MEMORY_H
#define PMUD_AGENT_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

#include "abi/agent.h"
#include "abi/hits.h"
#include "agent/arch.h"

#ifndef __always_inline
#define __always_inline inline __attribute__((always_inline))
#endif

/* For what the daemon, another thread or a signal handler may read or write at the same time. */
#define read_shared(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define write_shared(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define add_shared(place, amount) __atomic_fetch_add(&(place), amount, __ATOMIC_RELAXED)
#define keep_order() __atomic_signal_fence(__ATOMIC_SEQ_CST)

static inline const struct pmud_agent_settings *settings(void)
{
	return &agent()->settings;
}

static inline struct pmud_control *control(void)
{
	return (struct pmud_control *)(agent() + 1);
}

static inline void *at_offset(void *base, __u64 offset)
{
	return (char *)base + offset;
}

/* `bytes` must be whole words. The barrier keeps the compiler from making this a call of memcpy. */
static inline void copy_words(void *to, const void *from, __u64 bytes)
{
	for (__u64 i = 0; i < bytes / sizeof(__u64); i++) {
		((__u64 *)to)[i] = ((const __u64 *)from)[i];
		keep_order();
	}
}

static inline __u64 ticks_to_ns(__u64 ticks)
{
	return (unsigned __int128)ticks * settings()->ns_per_tick >> 32;
}

static inline const struct pmud_agent_probe *probe_numbered(__u32 number)
{
	return &agent()->probes[number < PMUD_AGENT_MAX_PROBES ? number : 0];
}

static inline bool daemon_is_alive(void)
{
	return !(read_shared(control()->owner) & PMUD_OWNER_DIED);
}

static inline bool is_armed(void)
{
	return read_shared(control()->state) == PMUD_AGENT_ARMED;
}

#endif
