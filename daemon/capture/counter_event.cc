#include "daemon/capture/counter_event.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <tuple>
#include <vector>

#include "common/near_matches.h"
#include "common/text.h"
#include "daemon/capture/perf_event.h"
#include "daemon/capture/vendor_events.h"

namespace pmud {
namespace {

void AddCacheEvents(std::vector<CounterEvent>& events) {
  // Both in the order of the kernel's numbers.
  constexpr std::array kCaches{"L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"};
  constexpr std::array kOperations{std::pair("load", "loads"), std::pair("store", "stores"),
                                   std::pair("prefetch", "prefetches")};
  for (uint64_t cache = 0; cache < kCaches.size(); ++cache) {
    for (uint64_t operation = 0; operation < kOperations.size(); ++operation) {
      const auto [one, many] = kOperations[operation];
      const uint64_t config = cache | operation << 8;
      events.push_back({fmt::format("{}-{}", kCaches[cache], many), PMUD_COUNTER_PERF_EVENT,
                        PERF_TYPE_HW_CACHE, config});
      events.push_back({fmt::format("{}-{}-misses", kCaches[cache], one), PMUD_COUNTER_PERF_EVENT,
                        PERF_TYPE_HW_CACHE, config | PERF_COUNT_HW_CACHE_RESULT_MISS << 16});
    }
  }
}

std::vector<CounterEvent> NamedEvents() {
  std::vector<CounterEvent> events{
      {"task-clock", PMUD_COUNTER_CLOCK},
      {"cpu-clock", PMUD_COUNTER_CLOCK},
      {"context-switches", PMUD_COUNTER_SWITCHES},
      {"cs", PMUD_COUNTER_SWITCHES},
  };
  const auto add = [&](uint32_t type, uint64_t config, std::initializer_list<const char*> names) {
    for (const char* name : names) events.push_back({name, PMUD_COUNTER_PERF_EVENT, type, config});
  };
  add(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, {"page-faults", "faults"});
  add(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN, {"minor-faults"});
  add(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ, {"major-faults"});
  add(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS, {"cpu-migrations", "migrations"});
  add(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_ALIGNMENT_FAULTS, {"alignment-faults"});
  add(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_EMULATION_FAULTS, {"emulation-faults"});
  add(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, {"cycles", "cpu-cycles"});
  add(PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, {"instructions"});
  add(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES, {"cache-references"});
  add(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES, {"cache-misses"});
  add(PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, {"branches", "branch-instructions"});
  add(PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES, {"branch-misses"});
  add(PERF_TYPE_HARDWARE, PERF_COUNT_HW_BUS_CYCLES, {"bus-cycles"});
  add(PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES, {"ref-cycles"});
  add(PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_FRONTEND,
      {"stalled-cycles-frontend", "idle-cycles-frontend"});
  add(PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_BACKEND,
      {"stalled-cycles-backend", "idle-cycles-backend"});
  AddCacheEvents(events);
  return events;
}

Result<CounterEvent> FindEvent(std::string_view name) {
  NearMatches near(name);
  for (CounterEvent& event : NamedEvents()) {
    if (event.name == name) return std::move(event);
    near.Consider(event.name);
  }
  if (name.starts_with('r')) {
    if (const auto code = ParseNumber<uint64_t>(name.substr(1), 16)) {
      return CounterEvent{.type = PERF_TYPE_RAW, .config = *code};
    }
  }
  return Fail("there is no event \"{}\". {}", name,
              near.Suggestion("Use one that pmuclient events lists, or a raw code such as r01c2."));
}

// For this thread in user mode, which needs no privilege.
bool CanCount(const CounterEvent& event) {
  perf_event_attr attributes{.type = event.type, .config = event.config};
  attributes.exclude_kernel = attributes.exclude_hv = 1;
  return event.source != PMUD_COUNTER_PERF_EVENT || event.type == PERF_TYPE_SOFTWARE ||
         OpenPerfEvent(attributes, 0, -1).ok();
}

}  // namespace

Result<CounterEvent> ParseCounterEvent(std::string_view name) {
  const size_t colon = name.find(':');
  Result<CounterEvent> found = FindEvent(name.substr(0, colon));
  if (!found.ok()) {
    std::optional<CounterEvent> vendors = FindVendorEvent(std::string(name));
    return vendors ? *std::move(vendors) : found;
  }
  CounterEvent event = *std::move(found);
  event.name = name;
  if (colon == std::string_view::npos) return event;

  const std::string_view modes = name.substr(colon + 1);
  if (modes.empty() || modes.find_first_not_of("uk") != std::string_view::npos) {
    return Fail(
        "the event \"{}\" has an unknown modifier. Use :u for user mode or :k for the kernel.",
        name);
  }
  event.in_user = modes.find('u') != std::string_view::npos;
  event.in_kernel = modes.find('k') != std::string_view::npos;
  if (event.source != PMUD_COUNTER_PERF_EVENT && event.in_user != event.in_kernel) {
    return Fail("the event \"{}\" cannot tell user mode from the kernel. Leave out \":{}\".",
                name.substr(0, colon), modes);
  }
  return event;
}

std::vector<KnownEvent> ListEvents() {
  std::vector<KnownEvent> known;
  CounterEvent previous;
  for (const CounterEvent& event : NamedEvents()) {
    if (!CanCount(event)) continue;
    const char* source = event.type == PERF_TYPE_HW_CACHE ? "cache" : "hardware";
    if (event.source != PMUD_COUNTER_PERF_EVENT || event.type == PERF_TYPE_SOFTWARE)
      source = "software";
    const bool is_alias =
        !known.empty() && std::tie(event.source, event.type, event.config) ==
                              std::tie(previous.source, previous.type, previous.config);
    known.push_back({event.name, source, is_alias ? "the same as " + previous.name : ""});
    previous = event;
  }
  if (CanCount({.type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_CPU_CYCLES})) {
    for (KnownEvent& event : VendorEvents()) known.push_back(std::move(event));
  }
  return known;
}

Result<Fd> OpenOnCpu(const CounterEvent& event, int cpu) {
  perf_event_attr attributes{.type = event.type, .config = event.config};
  attributes.config1 = event.config1;
  attributes.pinned = 1;
  attributes.exclude_user = event.in_user ? 0 : 1;
  attributes.exclude_kernel = event.in_kernel ? 0 : 1;
  attributes.exclude_hv = attributes.exclude_user | attributes.exclude_kernel;
  Result<Fd> opened = OpenPerfEvent(attributes, -1, cpu);
  if (!opened.ok()) {
    const int code = opened.error().code;
    if (code != ENOENT && code != EOPNOTSUPP && code != EINVAL) {
      return std::move(opened).Context("cannot count " + event.name);
    }
    return Fail(
        "this machine cannot count {}: {}. Use software events, such as -e task-clock,page-faults.",
        event.name, HasHardwareCounters() ? "its processor has no such event" : "it has no PMU");
  }
  // A pinned event that found no free counter reads as end of file.
  uint64_t value = 0;
  if (read(opened->get(), &value, sizeof value) == 0) {
    return Fail(
        "no hardware counter is free for {}. Ask for fewer events, or stop other profilers.",
        event.name);
  }
  return opened;
}

bool HaveFreeCounters(const std::vector<std::string>& names) {
  std::vector<Result<Fd>> held;
  return std::all_of(names.begin(), names.end(), [&](const std::string& name) {
    const Result<CounterEvent> event = ParseCounterEvent(name);
    return event.ok() && held.emplace_back(OpenOnCpu(*event, OnlineCpus().front())).ok();
  });
}

bool HasHardwareCounters() {
  const auto can_count = [](uint64_t config) {
    return OpenPerfEvent({.type = PERF_TYPE_HARDWARE, .config = config}, -1, OnlineCpus().front())
        .ok();
  };
  static const bool has =
      can_count(PERF_COUNT_HW_CPU_CYCLES) && can_count(PERF_COUNT_HW_INSTRUCTIONS);
  return has;
}

}  // namespace pmud
