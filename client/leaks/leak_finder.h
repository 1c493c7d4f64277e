// Follows the heaps of a trace's processes, and adds up by stack the blocks that remain.
//
// A lost hit may have been the free of a block that seems to remain. So a block counts as a leak
// only if it was allocated after the last loss, or if its stack has more such blocks than there
// were lost hits. The others are only possible leaks.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "client/leaks/heap.h"

namespace pmud {

struct Blocks {
  uint64_t count = 0;
  uint64_t bytes = 0;

  void Add(const Blocks& more) {
    count += more.count;
    bytes += more.bytes;
  }
};

struct Leak {
  StackNumber stack = 0;
  Blocks blocks;
  // How old the oldest of them was when its process or the trace ended. It is unknown if it is not
  // known which of the stack's blocks these are.
  std::optional<uint64_t> oldest_ns;
};

struct LeakReport {
  // Each has the largest first.
  std::vector<Leak> leaks;
  std::vector<Leak> possible_leaks;
  Blocks leaked;
  Blocks possibly_leaked;
  // These remained too, but are not reported.
  Blocks too_young;
  Blocks gone_at_exec;
  // A process ran another program, in which no allocation was seen.
  bool has_unseen_program = false;
};

class LeakFinder {
 public:
  // Blocks that are younger than this at the end are left out.
  explicit LeakFinder(uint64_t older_than_ns) : older_than_ns_(older_than_ns) {}

  Heap& HeapOf(uint32_t pid) {
    if (last_heap_ == nullptr || pid != last_pid_) {
      last_pid_ = pid;
      last_heap_ = &heaps_[pid];
    }
    return *last_heap_;
  }

  void OnProgress(const pb::Progress& progress);
  // Says that a block was freed at this time, but not which.
  void OnUnknownFree(uint64_t time_ns);

  // `summary` is null if the trace was cut short.
  LeakReport Finish(const pb::Summary* summary);

  uint64_t lost() const { return progress_.lost() + unknown_frees_; }
  // Whether more than those may be missing.
  bool has_gaps() const { return progress_.has_gaps(); }

 private:
  // What remains of the blocks that one stack allocated.
  struct Remains {
    Blocks sure;
    uint64_t oldest_sure_ns = 0;
    Blocks unsure;
    uint64_t smallest_unsure_bytes = UINT64_MAX;
    uint64_t largest_unsure_bytes = 0;
  };

  void EndProcess(const pb::Progress::ProcessEnd& end);
  void NoteUnseenProgram(const Heap& heap);
  void AddRemaining(const Heap::Block& block, uint64_t end_ns);
  Blocks LeastLeaked(const Remains& remains) const;

  const uint64_t older_than_ns_;
  std::map<uint32_t, Heap> heaps_;  // By pid.
  uint32_t last_pid_ = 0;
  Heap* last_heap_ = nullptr;

  // The latest, without its lists.
  pb::Progress progress_;
  uint64_t unknown_frees_ = 0;
  uint64_t unknown_frees_until_ns_ = 0;

  std::map<StackNumber, Remains> remains_;
  LeakReport report_;
};

}  // namespace pmud
