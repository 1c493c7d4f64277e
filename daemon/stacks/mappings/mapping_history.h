// Which code a process had mapped at a moment in the past.
//
// A stack is walked some time after its hit. By then the process may have loaded another library at
// the same address, or be gone. So events are kept with their times, in any order of arrival, until
// the hits that could need them have been read.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <unordered_map>
#include <variant>
#include <vector>

#include "common/os/process.h"

namespace pmud {

class MappingHistory {
 public:
  struct Forked {
    pid_t parent;
  };
  struct Execed {};
  struct ThreadExited {};
  using Change = std::variant<Mapping, Forked, Execed, ThreadExited>;

  void Add(pid_t pid, uint64_t time_ns, Change change);

  // Null if unknown. Valid until the history changes.
  const Mapping* Find(pid_t pid, uint64_t time_ns, uint64_t address) const;

  // Drops what only earlier times need, and answers for those times no more.
  void ForgetBefore(uint64_t time_ns, const std::function<bool(pid_t)>& is_alive);

  size_t added_since_forgetting() const { return added_; }
  size_t process_count() const { return processes_.size(); }

 private:
  struct Event {
    uint64_t time_ns;
    Change change;
  };
  struct Process {
    std::vector<Event> events;  // by time
    bool has_changed = false;
    bool may_be_gone = false;
  };

  // Newest first, and on through the parent's. Stops when `visit` returns true.
  template <typename Visit>
  void VisitMappings(pid_t pid, uint64_t time_ns, Visit visit) const;

  // The process's events, with those up to `time_ns` replaced by the mappings that they left.
  std::vector<Event> Condensed(pid_t pid, uint64_t time_ns) const;

  std::unordered_map<pid_t, Process> processes_;
  uint64_t known_from_ns_ = 0;
  size_t added_ = 0;
};

}  // namespace pmud
