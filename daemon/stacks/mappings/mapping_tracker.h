// Keeps a MappingHistory from the kernel's mmap, fork, exec and exit events. They have buffers of
// their own, so samples never crowd them out.
#pragma once

#include <linux/perf_event.h>

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/os/fd.h"
#include "common/os/memory_map.h"
#include "common/result.h"
#include "daemon/stacks/mappings/mapping_history.h"
#include "daemon/threads/perf_event.h"

namespace pmud {

class MappingTracker {
 public:
  // For each CPU.
  static constexpr size_t kBufferBytes = size_t{512} << 10;

  // Blocks, to read what is mapped already. `pids` may be empty, for every process. With `follow`
  // their descendants are tracked too.
  static Result<std::unique_ptr<MappingTracker>> Start(std::vector<pid_t> pids, bool follow);

  // Each signals an edge when Update is due.
  std::vector<int> wake_fds() const;
  void Update();

  // No hit from before this time is still to be read.
  void HitsReadUpTo(uint64_t time_ns);

  const MappingHistory& history() const { return history_; }

  // Whether events came faster than they could be kept, or on a CPU that had just come online.
  // Stacks from around then are cut.
  bool fell_behind() const { return fell_behind_; }

 private:
  struct Buffer {
    Fd event;
    MemoryMap<perf_event_mmap_page> memory;
  };

  MappingTracker(std::vector<pid_t> pids, bool follow) : pids_(std::move(pids)), follow_(follow) {}

  // Returns whether there were any.
  Result<bool> ListenToNewCpus();
  void ReadExistingMappings(uint64_t time_ns);
  // Returns false if the kernel lost events.
  bool Drain(const Buffer& buffer);
  void Apply(const perf_event_header& header, std::string_view body);
  void ForgetBefore(uint64_t time_ns);

  std::vector<pid_t> pids_;  // sorted
  const bool follow_;
  CpuWatch cpus_;
  std::map<int, Buffer> buffers_;  // by CPU
  std::string record_;
  MappingHistory history_;
  uint64_t last_forgotten_ns_ = 0;
  bool fell_behind_ = false;
};

}  // namespace pmud
