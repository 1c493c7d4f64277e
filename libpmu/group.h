// What pmu_utils.h's perf mode needs of a group beyond libpmu.h.
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>

#include "libpmu.h"

// A group of one event.
int libpmu_open_single(struct perf_event_attr* attributes, const char* name,
                       struct pmu_group** group);
int libpmu_set_running(const struct pmu_group* group, bool is_running);
// By read(), whatever the group's method.
int libpmu_read_by_syscall(const struct pmu_group* group, size_t index, uint64_t* count);
// 0 if it is unknown.
unsigned libpmu_width(const struct pmu_group* group);
