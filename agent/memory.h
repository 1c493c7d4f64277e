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

static inline bool daemon_is_alive(void)
{
	return !(read_shared(control()->owner) & PMUD_OWNER_DIED);
}

static inline bool is_armed(void)
{
	return read_shared(control()->state) == PMUD_AGENT_ARMED;
}

#endif
