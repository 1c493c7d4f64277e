#include "selectors.h"

#include "events.h"
#include "pmu_utils.h"

// A value that is too wide does not spill into the next field.
static uint64_t field(uint64_t value, unsigned first_bit, unsigned bits) {
  return (value & ((UINT64_C(1) << bits) - 1)) << first_bit;
}

uint64_t pmu_event_to_hexcode(PMU_EVENT* event) {
  return field(event->event_code, 0, 8) | field(event->umask, 8, 8) |
         field(event->user_mode, 16, 1) | field(event->os, 17, 1) |
         field(event->edge_detect, 18, 1) | field(event->pc, 19, 1) |
         field(event->int_enable, 20, 1) | field(event->enable_couters, 22, 1) |
         field(event->invert, 23, 1) | field(event->counter_mask, 24, 8);
}

uint64_t pmu_amd_event_to_hexcode(PMU_EVENT_AMD* event) {
  PMU_EVENT common = {event->event_select & 0xff,
                      event->unit_mask,
                      event->user_mode,
                      event->os_mode,
                      event->edge_detect,
                      0,
                      event->interrupt_enable,
                      event->counter_enable,
                      event->invert,
                      event->counter_mask};
  return pmu_event_to_hexcode(&common) | field(event->event_select >> 8, 32, 4) |
         field(event->hg_only, 40, 2);
}

struct perf_event_attr libpmu_attributes_of_code(uint64_t code) {
  struct pmu_event event = {PERF_TYPE_RAW, code};
#if defined(__x86_64__)
  const uint64_t host_or_guest = pmu_get_cpu_vendor() == CPU_VENDOR_AMD ? code >> 40 & 3 : 0;
  event.config &= ~(SELECTOR_USER | SELECTOR_KERNEL | SELECTOR_INTERRUPT | SELECTOR_ENABLE |
                    host_or_guest << 40);
  event.modes =
      (code & SELECTOR_USER ? PMU_IN_USER : 0) | (code & SELECTOR_KERNEL ? PMU_IN_KERNEL : 0);
  struct perf_event_attr attributes = libpmu_attributes(&event);
  attributes.exclude_host = host_or_guest == 1;
  attributes.exclude_guest = host_or_guest == 2;
  attributes.disabled = !event.modes || !(code & SELECTOR_ENABLE);
  return attributes;
#else
#ifdef __riscv
  // As the firmware numbers them.
  if (code == 1 || code == 2)
    event = (struct pmu_event){PERF_TYPE_HARDWARE,
                               code == 1 ? PERF_COUNT_HW_CPU_CYCLES : PERF_COUNT_HW_INSTRUCTIONS};
#endif
  return libpmu_attributes(&event);
#endif
}
