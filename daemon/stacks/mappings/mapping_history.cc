#include "daemon/stacks/mappings/mapping_history.h"

#include <algorithm>
#include <map>

namespace pmud {
namespace {

template <typename Events>
auto FirstAfter(Events& events, uint64_t time_ns) {
  return std::partition_point(events.begin(), events.end(),
                              [time_ns](const auto& event) { return event.time_ns <= time_ns; });
}

}  // namespace

void MappingHistory::Add(pid_t pid, uint64_t time_ns, Change change) {
  Process& process = processes_[pid];
  process.has_changed = true;
  if (std::holds_alternative<ThreadExited>(change)) {
    process.may_be_gone = true;
    // Only the time of the last exit matters, so exits in a row share one event.
    if (!process.events.empty() && process.events.back().time_ns <= time_ns &&
        std::holds_alternative<ThreadExited>(process.events.back().change)) {
      process.events.back().time_ns = time_ns;
      return;
    }
  }
  process.events.insert(FirstAfter(process.events, time_ns), {time_ns, std::move(change)});
  ++added_;
}

template <typename Visit>
void MappingHistory::VisitMappings(pid_t pid, uint64_t time_ns, Visit visit) const {
  for (;;) {
    const auto process = processes_.find(pid);
    if (process == processes_.end()) return;
    const std::vector<Event>& events = process->second.events;
    auto event = std::reverse_iterator(FirstAfter(events, time_ns));
    for (; event != events.rend() && !std::holds_alternative<Forked>(event->change); ++event) {
      if (std::holds_alternative<Execed>(event->change)) return;
      const auto* mapping = std::get_if<Mapping>(&event->change);
      if (mapping != nullptr && visit(*mapping)) return;
    }
    if (event == events.rend()) return;
    // The rest is what its parent had just before the fork.
    pid = std::get<Forked>(event->change).parent;
    time_ns = event->time_ns - 1;
  }
}

const Mapping* MappingHistory::Find(pid_t pid, uint64_t time_ns, uint64_t address) const {
  if (time_ns < known_from_ns_) return nullptr;
  const Mapping* found = nullptr;
  VisitMappings(pid, time_ns, [&](const Mapping& mapping) {
    if (mapping.Contains(address)) found = &mapping;
    return found != nullptr;
  });
  return found;
}

const Mapping* MappingHistory::FindFileBelow(pid_t pid, uint64_t time_ns, uint64_t address) const {
  if (time_ns < known_from_ns_) return nullptr;
  const Mapping* found = nullptr;
  VisitMappings(pid, time_ns, [&](const Mapping& mapping) {
    const bool is_nearer = found == nullptr || mapping.start >= found->end;
    if (mapping.inode != 0 && mapping.start <= address && is_nearer) found = &mapping;
    return false;
  });
  return found;
}

MappingHistory::Origin MappingHistory::OriginOf(pid_t pid, uint64_t time_ns) const {
  Origin origin;
  const auto process = processes_.find(pid);
  if (process == processes_.end()) return origin;
  for (const Event& event : process->second.events) {
    const auto* fork = std::get_if<Forked>(&event.change);
    if (fork == nullptr && !std::holds_alternative<Execed>(event.change)) continue;
    if (event.time_ns > time_ns) {
      origin.is_replaced = true;
    } else {
      origin = {.since_ns = event.time_ns,
                .is_complete = fork == nullptr,
                .parent = fork != nullptr ? fork->parent : 0};
    }
  }
  return origin;
}

std::vector<MappingHistory::Event> MappingHistory::Condensed(pid_t pid, uint64_t time_ns) const {
  std::vector<Event> events;
  std::map<uint64_t, uint64_t> newer;  // The end of each mapping that was visited, by its start.
  VisitMappings(pid, time_ns, [&](const Mapping& mapping) {
    const auto next = newer.upper_bound(mapping.start);
    const bool is_covered = next != newer.begin() && std::prev(next)->second >= mapping.end;
    if (!is_covered) {
      newer[mapping.start] = mapping.end;
      events.push_back({0, mapping});
    }
    return false;
  });
  std::reverse(events.begin(), events.end());
  const std::vector<Event>& own = processes_.at(pid).events;
  events.insert(events.end(), FirstAfter(own, time_ns), own.end());
  return events;
}

void MappingHistory::ForgetBefore(uint64_t time_ns, const std::function<bool(pid_t)>& is_alive) {
  if (time_ns < known_from_ns_) return;
  known_from_ns_ = time_ns;
  added_ = 0;

  // Children are condensed from their parents' events, so nothing changes until all are done.
  std::unordered_map<pid_t, std::vector<Event>> condensed;
  std::vector<pid_t> gone;
  for (auto& [pid, process] : processes_) {
    const bool has_later_events = FirstAfter(process.events, time_ns) != process.events.end();
    if (!has_later_events && process.may_be_gone && !is_alive(pid)) {
      gone.push_back(pid);
    } else if (process.has_changed) {
      condensed[pid] = Condensed(pid, time_ns);
      process.has_changed = has_later_events;
    }
  }
  for (const pid_t pid : gone) processes_.erase(pid);
  for (auto& [pid, events] : condensed) processes_[pid].events = std::move(events);
}

}  // namespace pmud
