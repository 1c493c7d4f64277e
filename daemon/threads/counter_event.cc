#include "daemon/threads/counter_event.h"

#include <libpmu.h>

#include <optional>
#include <vector>

#include "common/near_matches.h"
#include "daemon/threads/perf_event.h"
#include "daemon/threads/vendor_events.h"

namespace pmud {
namespace {

// The scheduler hooks count time and context switches themselves, without a perf event.
pmud_counter_source SourceOf(const pmu_event& event) {
  if (event.type != PERF_TYPE_SOFTWARE) return PMUD_COUNTER_PERF_EVENT;
  if (event.config == PERF_COUNT_SW_CONTEXT_SWITCHES) return PMUD_COUNTER_SWITCHES;
  const bool is_clock =
      event.config == PERF_COUNT_SW_TASK_CLOCK || event.config == PERF_COUNT_SW_CPU_CLOCK;
  return is_clock ? PMUD_COUNTER_CLOCK : PMUD_COUNTER_PERF_EVENT;
}

Result<Fd> Open(const CounterEvent& event, pid_t pid, int cpu) {
  const uint32_t modes = (event.in_user ? PMU_IN_USER : 0) | (event.in_kernel ? PMU_IN_KERNEL : 0);
  const pmu_event own{event.type, event.config, event.config1, modes};
  const int fd = pmu_open_pinned(&own, pid, cpu);
  if (fd < 0) return Error{pmu_last_error(), -fd};
  return Fd(fd);
}

// An event exists even if no counter is free for it just now.
bool Exists(const Result<Fd>& opened) { return opened.ok() || opened.error().code == ENOSPC; }

// This tries the event for the calling thread in user mode, which needs no privilege.
bool CanCount(CounterEvent event) {
  event.in_kernel = false;
  return event.type == PERF_TYPE_SOFTWARE || Exists(Open(event, 0, -1));
}

const char* KindOf(const CounterEvent& event) {
  if (event.type == PERF_TYPE_SOFTWARE) return "software";
  return event.type == PERF_TYPE_HW_CACHE ? "cache" : "hardware";
}

bool CountsTheSame(const CounterEvent& a, const CounterEvent& b) {
  if (a.source != b.source) return false;
  return a.source != PMUD_COUNTER_PERF_EVENT || (a.type == b.type && a.config == b.config);
}

}  // namespace

bool CounterEvent::counts_user_instructions() const {
  return source == PMUD_COUNTER_PERF_EVENT && type == PERF_TYPE_HARDWARE &&
         config == PERF_COUNT_HW_INSTRUCTIONS && in_user;
}

bool CounterEvent::is_hardware() const {
  return source == PMUD_COUNTER_PERF_EVENT && type != PERF_TYPE_SOFTWARE;
}

Result<CounterEvent> ParseCounterEvent(std::string_view name) {
  const std::string text(name);
  pmu_event event{};
  const int status = pmu_parse_event(text.c_str(), &event);
  if (status == 0) {
    return CounterEvent{.name = text,
                        .source = SourceOf(event),
                        .type = event.type,
                        .config = event.config,
                        .config1 = event.config1,
                        .in_user = event.modes != PMU_IN_KERNEL,
                        .in_kernel = event.modes != PMU_IN_USER};
  }
  if (status != -ENOENT) return Error{pmu_last_error()};
  std::optional<CounterEvent> vendor_event = FindVendorEvent(text);
  if (vendor_event) return *std::move(vendor_event);

  const std::string_view plain = name.substr(0, name.find(':'));
  NearMatches near(plain);
  for (size_t i = 0; pmu_known_event(i) != nullptr; ++i) near.Consider(pmu_known_event(i));
  return Fail("there is no event \"{}\". {}", plain,
              near.Suggestion("Use one that pmuclient events lists, or a raw code such as r01c2."));
}

Result<CounterEvent> WithoutKernel(const CounterEvent& event) {
  constexpr uint64_t kBothHyperthreads = uint64_t{1} << 21;
  if (!event.is_hardware()) return event;
  // An event of another PMU, such as the memory controller's, is not tied to one thread.
  const bool is_outside_core = event.type >= PERF_TYPE_MAX;
  const bool sees_sibling = event.type == PERF_TYPE_RAW && (event.config & kBothHyperthreads) != 0;
  if (!is_outside_core && !sees_sibling) {
    if (!event.in_kernel) return event;
    Result<CounterEvent> user_only = ParseCounterEvent(event.name + ":u");
    if (user_only.ok() && !user_only->in_kernel) return user_only;
  }
  return Fail("only root may count {}, which sees more than your own code. Use an event with :u.",
              event.name);
}

std::vector<KnownEvent> ListEvents() {
  std::vector<KnownEvent> known;
  CounterEvent previous;
  for (size_t i = 0; pmu_known_event(i) != nullptr; ++i) {
    const CounterEvent event = *ParseCounterEvent(pmu_known_event(i));
    if (!CanCount(event)) continue;
    // libpmu lists an event's other names right after its first.
    const bool is_alias = !known.empty() && CountsTheSame(event, previous);
    known.push_back({event.name, KindOf(event), is_alias ? "the same as " + previous.name : ""});
    previous = event;
  }
  if (CanCount({.type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_CPU_CYCLES})) {
    for (KnownEvent& event : VendorEvents()) known.push_back(std::move(event));
  }
  return known;
}

Result<Fd> OpenOnCpu(const CounterEvent& event, int cpu) { return Open(event, -1, cpu); }

bool HaveFreeCounters(const std::vector<std::string>& names) {
  std::vector<Fd> held;
  for (const std::string& name : names) {
    const Result<CounterEvent> event = ParseCounterEvent(name);
    if (!event.ok()) return false;
    Result<Fd> opened = OpenOnCpu(*event, OnlineCpus().front());
    if (!opened.ok()) return false;
    held.push_back(*std::move(opened));
  }
  return true;
}

bool HasHardwareCounters() {
  const auto can_count = [](uint64_t config) {
    return Exists(OpenOnCpu({.type = PERF_TYPE_HARDWARE, .config = config}, OnlineCpus().front()));
  };
  static const bool has =
      can_count(PERF_COUNT_HW_CPU_CYCLES) && can_count(PERF_COUNT_HW_INSTRUCTIONS);
  return has;
}

}  // namespace pmud
