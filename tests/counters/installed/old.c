// As a program for the older interface: it includes nothing else, and a second file includes it
// too.
#include <pmu_utils.h>

uint64_t old_selector(void) {
  PMU_EVENT event;
  memset(&event, 0, sizeof event);
  event.event_code = 0xc0;
  event.user_mode = event.enable_couters = 1;
  assert(perf_fd == -1 && pmu_get_cpu_vendor() != CPU_VENDER_UNCHECK && getpid() > 0);
  if (puts(PMU_DEVICE_PATH) < 0) abort();
  return pmu_event_to_hexcode(&event);
}
