#include "daemon/threads/vendor_events.h"

// libpfm4 has its own copy of linux/perf_event.h, so this file must not include that one.
#include <perfmon/pfmlib_perf_event.h>

namespace pmud {
namespace {

bool IsReady() {
  static const bool is_ready = pfm_initialize() == PFM_SUCCESS;
  return is_ready;
}

// An event that has unit masks is listed once for each, as EVENT:MASK.
void AddEvent(int index, const char* pmu, std::vector<KnownEvent>& events) {
  pfm_event_info_t event{.size = sizeof event};
  if (pfm_get_event_info(index, PFM_OS_PERF_EVENT, &event) != PFM_SUCCESS) return;
  const size_t before = events.size();
  for (int i = 0; i < event.nattrs; ++i) {
    pfm_event_attr_info_t mask{.size = sizeof mask};
    const int status = pfm_get_event_attr_info(index, i, PFM_OS_PERF_EVENT, &mask);
    if (status != PFM_SUCCESS || mask.type != PFM_ATTR_UMASK) continue;
    events.push_back({fmt::format("{}:{}", event.name, mask.name), pmu, mask.desc});
  }
  if (events.size() == before) events.push_back({event.name, pmu, event.desc});
}

}  // namespace

std::optional<CounterEvent> FindVendorEvent(const std::string& name) {
  perf_event_attr attributes{};
  attributes.size = sizeof attributes;
  pfm_perf_encode_arg_t encoding{.attr = &attributes, .size = sizeof encoding};
  if (!IsReady()) return std::nullopt;
  const int user_and_kernel = PFM_PLM0 | PFM_PLM3;
  const int status =
      pfm_get_os_event_encoding(name.c_str(), user_and_kernel, PFM_OS_PERF_EVENT, &encoding);
  if (status != PFM_SUCCESS) return std::nullopt;
  // libpfm4 also knows perf's generic events, but those are libpmu's to name.
  const bool is_generic = attributes.type != PERF_TYPE_RAW && attributes.type < PERF_TYPE_MAX;
  if (is_generic) return std::nullopt;
  return CounterEvent{.name = name,
                      .type = attributes.type,
                      .config = attributes.config,
                      .config1 = attributes.config1,
                      .in_user = attributes.exclude_user == 0,
                      .in_kernel = attributes.exclude_kernel == 0};
}

std::vector<KnownEvent> VendorEvents() {
  std::vector<KnownEvent> events;
  if (!IsReady()) return events;
  for (int number = PFM_PMU_NONE; number < PFM_PMU_MAX; ++number) {
    pfm_pmu_info_t pmu{.size = sizeof pmu};
    if (pfm_get_pmu_info(static_cast<pfm_pmu_t>(number), &pmu) != PFM_SUCCESS) continue;
    if (pmu.is_present == 0 || pmu.type != PFM_PMU_TYPE_CORE) continue;
    for (int index = pmu.first_event; index != -1; index = pfm_get_event_next(index))
      AddEvent(index, pmu.name, events);
  }
  return events;
}

}  // namespace pmud
