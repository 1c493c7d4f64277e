// One session's copy of the BPF programs and maps, loaded and hooked to the scheduler, but not yet
// on any probe.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "bpf/shared.h"
#include "common/fd.h"
#include "common/memory_map.h"
#include "common/result.h"
#include "daemon/capture/bpf_object.h"
#include "daemon/capture/hit_source.h"

namespace pmud {

class Programs {
 public:
  static Result<std::unique_ptr<Programs>> Load(const CaptureOptions& options);

  // Shared with running programs: read and write its fields atomically.
  pmud_state& state() const;

  int probe_program() const { return bpf_.probe_program.get(); }
  int ring_map() const { return bpf_.ring.get(); }

  Result<> SetRole(pid_t pid, pmud_role role);
  std::vector<pid_t> ProcessesWith(pmud_role role) const;

  // Counters count from here for the threads that are running now.
  Result<> StartCounting() const;

  // Frees the hardware counters and the scheduler, for which other sessions may be waiting.
  void Unhook();

  struct FileIdentity {
    uint64_t stamp;
    uint64_t inode;  // the same for all mounts of one layer of an overlay
  };
  Result<FileIdentity> Identify(int file) const;
  void Teach(const pmud_rule& rule);

  std::vector<pmud_tally> ReadTallies() const;
  std::vector<Group> ReadGroups() const;
  std::vector<uint32_t> ReadRunaways() const;

 private:
  explicit Programs(LoadedBpf bpf) : bpf_(std::move(bpf)) {}
  Result<> OpenCounters(const std::vector<CounterEvent>& counters);

  LoadedBpf bpf_;
  MemoryMap<pmud_rule> rules_;
  std::map<uint32_t, Fd> events_;  // by their slot in the BPF map
};

}  // namespace pmud
