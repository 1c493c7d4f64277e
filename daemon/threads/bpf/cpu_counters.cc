#include "daemon/threads/bpf/cpu_counters.h"

#include <bpf/bpf.h>

#include <utility>

#include "common/limits.h"
#include "common/text.h"

namespace pmud {

CpuCounters::CpuCounters(std::vector<CounterEvent> counters, int event_map)
    : counters_(std::move(counters)), event_map_(event_map) {
  if (!counters_.empty()) new_cpus_ = cpus_.TakeNewCpus();
}

Result<> CpuCounters::Open(size_t counter, int cpu) {
  PMUD_ASSIGN(Fd event, OpenOnCpu(counters_[counter], cpu));
  const uint32_t key = cpu * kMaxCounters + counter;
  const int fd = event.get();
  if (bpf_map_update_elem(event_map_, &key, &fd, BPF_ANY) != 0)
    return FailErrno("cannot count {}", counters_[counter].name);
  events_[key] = std::move(event);
  return Ok{};
}

Result<std::vector<std::string>> CpuCounters::OpenOnNewCpus(bool must_succeed) {
  std::vector<std::string> notices;
  const std::vector<int> cpus = std::exchange(new_cpus_, {});
  for (size_t counter = 0; counter < counters_.size(); ++counter) {
    if (counters_[counter].source != PMUD_COUNTER_PERF_EVENT) continue;
    std::vector<std::string> failed_cpus;
    Error cause;
    for (const int cpu : cpus) {
      Result<> opened = Open(counter, cpu);
      if (opened.ok()) continue;
      cause = opened.error();
      failed_cpus.push_back(std::to_string(cpu));
      // On a hybrid processor only some cores may have the event.
      const bool cpu_lacks_event = cause.code == ENOENT || cause.code == ENODEV;
      if (must_succeed && !cpu_lacks_event)
        return std::move(opened).Context(fmt::format("on CPU {}", cpu)).error();
    }
    if (failed_cpus.empty()) continue;
    if (must_succeed && failed_cpus.size() == cpus.size()) return cause;
    notices.push_back(fmt::format("{} is unknown wherever a thread has run on CPU {}: {}",
                                  counters_[counter].name, Several(failed_cpus), cause.message));
  }
  return notices;
}

bool CpuCounters::HasNewCpus() {
  if (!events_.empty() && new_cpus_.empty() && cpus_.IsDue()) new_cpus_ = cpus_.TakeNewCpus();
  return !new_cpus_.empty();
}

void CpuCounters::Close() {
  for (const auto& [key, event] : events_) bpf_map_delete_elem(event_map_, &key);
  events_.clear();
}

}  // namespace pmud
