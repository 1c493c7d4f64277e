// The codes of pmu_utils.h: x86's event selectors, and the other processors' event numbers.
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

#define SELECTOR_USER (UINT64_C(1) << 16)
#define SELECTOR_KERNEL (UINT64_C(1) << 17)
#define SELECTOR_INTERRUPT (UINT64_C(1) << 20)
#define SELECTOR_ENABLE (UINT64_C(1) << 22)

// The perf event that counts the same. It is `disabled` if the code counts nothing.
struct perf_event_attr libpmu_attributes_of_code(uint64_t code);
