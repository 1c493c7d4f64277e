// Opening a perf event, with an error that names what stood in the way.
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>

#include "libpmu.h"

struct perf_event_attr libpmu_attributes(const struct pmu_event* event);

// Returns the descriptor. `name` is for the error.
int libpmu_open_event(struct perf_event_attr* attributes, const char* name, int pid, int cpu,
                      int leader);

// Whether perf knows of one. It leaves the last error alone.
bool libpmu_has_pmu(void);
