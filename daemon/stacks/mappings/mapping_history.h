// Tells which code a process had mapped at a moment in the past.
//
// A stack is walked some time after its hit. By then the process may have loaded another library at
// the same address, or be gone. So each mmap, fork, exec and exit is kept with its time, until
// the hits that could need it have been read. MappingTracker supplies those events.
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

  // Events may be added in any order, since each CPU has its own buffer.
  void Add(pid_t pid, uint64_t time_ns, Change change);

  // Returns null if no mapping is known there. The pointer is valid until the history changes.
  const Mapping* Find(pid_t pid, uint64_t time_ns, uint64_t address) const;

  // The same for the mapping of a file that is nearest below the address.
  const Mapping* FindFileBelow(pid_t pid, uint64_t time_ns, uint64_t address) const;

  // Since when a process has had the memory that it had at some time.
  struct Origin {
    // It is 0 if that was before the history begins.
    uint64_t since_ns = 0;
    // It began with an exec, so that the history has all of its mappings.
    bool is_complete = false;
    // It began as a copy of this process's.
    pid_t parent = 0;
    // The process has other memory by now.
    bool is_replaced = false;
  };
  Origin OriginOf(pid_t pid, uint64_t time_ns) const;

  // Frees what only earlier times need. From then on, Find returns null for those times.
  void ForgetBefore(uint64_t time_ns, const std::function<bool(pid_t)>& is_alive);

  bool Has(pid_t pid) const { return processes_.contains(pid); }
  size_t added_since_forgetting() const { return added_; }
  size_t process_count() const { return processes_.size(); }

 private:
  struct Event {
    uint64_t time_ns;
    Change change;
  };
  struct Process {
    std::vector<Event> events;  // Sorted by time.
    bool has_changed = false;   // It has events that have not been condensed yet.
    bool may_be_gone = false;   // One of its threads has exited.
  };

  // Visits the mappings that were made up to that time, newest first, and then those that the
  // process inherited at its fork. It stops when `visit` returns true.
  template <typename Visit>
  void VisitMappings(pid_t pid, uint64_t time_ns, Visit visit) const;

  // Returns the process's events, with those up to `time_ns` replaced by the mappings that
  // remained.
  std::vector<Event> Condensed(pid_t pid, uint64_t time_ns) const;

  std::unordered_map<pid_t, Process> processes_;
  uint64_t known_from_ns_ = 0;
  size_t added_ = 0;
};

}  // namespace pmud
