// Functions on a pmu_group that are not public. The perf mode of pmu_utils.h is built on them.
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>

#include "libpmu.h"

// Opens a group of one event, which is not running yet.
int libpmu_open_single(struct perf_event_attr* attributes, const char* name,
                       struct pmu_group** group);
int libpmu_set_running(const struct pmu_group* group, bool is_running);
// Reads with read(), even if the group could be read in user mode.
int libpmu_read_by_syscall(const struct pmu_group* group, size_t index, uint64_t* count);
// Returns the width of the group's first counter in bits, or 0 if that is unknown.
unsigned libpmu_width(const struct pmu_group* group);
