// A copied stack is walked some time after its hit, when the process may have unmapped the code or
// exited. So this keeps a MappingHistory, from the kernel's events for mmap, fork, exec and exit.
// Those have rings of their own, so samples never crowd them out.
#pragma once

#include <linux/perf_event.h>

#include <map>
#include <memory>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "common/result.h"
#include "daemon/stacks/mappings/mapping_history.h"
#include "daemon/stacks/mappings/runtimes.h"
#include "daemon/threads/perf_event.h"
#include "daemon/threads/perf_ring.h"

namespace pmud {

class MappingTracker {
 public:
  // The size of each CPU's ring.
  static constexpr size_t kBufferBytes = size_t{512} << 10;

  // Blocks, to read what is mapped already. If `pids` is empty it tracks every process. With
  // `follow` it tracks their descendants too. `has_strangers` lets LearnOfStranger be called.
  static Result<std::unique_ptr<MappingTracker>> Start(std::vector<pid_t> pids, bool follow,
                                                       bool has_strangers);

  // Makes the history cover a process that is no target, at that time, as far as it still can.
  void LearnOfStranger(pid_t pid, uint64_t time_ns);

  // Each of these signals an edge when Update is due.
  std::vector<int> wake_fds() const;
  void Update();

  // Says that no hit from before this time is still to be read, so older history can be dropped.
  void HitsReadUpTo(uint64_t time_ns);

  const MappingHistory& history() const { return history_; }
  const Runtimes& runtimes() const { return runtimes_; }

  // Whether events came faster than they could be kept, or on a CPU that had just come online.
  // Stacks from around that time are cut short.
  bool fell_behind() const { return fell_behind_; }
  // How often events have been dropped.
  uint64_t overflows() const { return overflows_; }

  // After KeepExecs, each exec that Update sees is kept until it is taken.
  struct Exec {
    pid_t pid = 0;
    uint64_t time_ns = 0;
  };
  void KeepExecs() { keeps_execs_ = true; }
  std::vector<Exec> TakeExecs() { return std::exchange(execs_, {}); }

  // Returns the mappings of files with Python's name that have been seen since the last call. It
  // has one for each such file.
  struct NewMapping {
    pid_t pid = 0;
    Mapping mapping;
  };
  std::vector<NewMapping> TakePythonMappings() { return std::exchange(python_mappings_, {}); }

 private:
  MappingTracker(std::vector<pid_t> pids, bool follow, bool has_strangers)
      : pids_(std::move(pids)), follow_(follow), has_strangers_(has_strangers) {}

  Result<bool> ListenToNewCpus();
  void ReadExistingMappings(uint64_t time_ns);
  bool DrainRings();
  void OnRecord(const perf_event_header& header, std::string_view body);
  void KeepExec(Exec exec);
  enum class Seen { kAsItWasMade, kLater };
  void AddMapping(pid_t pid, uint64_t time_ns, Mapping mapping, Seen seen);
  void ForgetBefore(uint64_t time_ns);

  const std::vector<pid_t> pids_;  // sorted
  const bool follow_;
  const bool has_strangers_;
  // The strangers whose mappings have been read.
  std::set<pid_t> known_strangers_;
  CpuWatch cpus_;
  std::map<int, PerfRing> rings_;  // by CPU
  MappingHistory history_;
  Runtimes runtimes_;
  uint64_t last_forgotten_ns_ = 0;
  bool fell_behind_ = false;
  uint64_t overflows_ = 0;
  bool keeps_execs_ = false;
  std::vector<Exec> execs_;
  std::vector<NewMapping> python_mappings_;
};

}  // namespace pmud
