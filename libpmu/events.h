// Opens perf events, with an error that names what stood in the way.
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>

#include "libpmu.h"

struct perf_event_attr libpmu_attributes(const struct pmu_event* event);

// Returns the descriptor. `name` is for the error.
int libpmu_open_event(struct perf_event_attr* attributes, const char* name, int pid, int cpu,
                      int leader);

// Whether the processor has several kinds of core, each with a PMU of its own. perf then gives a
// thread's event to one of them, and it counts only while the thread is on a core of that kind.
bool libpmu_is_hybrid(void);
#define LIBPMU_WHY_PARTIAL                                                                    \
  "this processor has several kinds of core, and an event counts on only one kind. Keep the " \
  "thread on those with taskset. /sys/bus/event_source/devices/*/cpus lists the kinds."

// Whether perf knows of a hardware PMU. It leaves the last error alone.
bool libpmu_has_pmu(void);
