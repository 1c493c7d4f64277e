// Gathers what a client needs to relate samples to each other, which is the Progress of
// proto/trace.proto: when hits were lost, which processes have ended, and which globals the samples
// point to.
//
// The engines only count their losses. So the session reads their totals several times a second,
// and a loss is known to lie before the reading that first shows it.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <map>
#include <vector>

#include "daemon/engine/events.h"
#include "daemon/plan/trace_plan.h"
#include "daemon/stacks/unwinder.h"

namespace pmud {

class ProgressTracker {
 public:
  // The arguments must outlive the tracker.
  ProgressTracker(const TracePlan& plan, Unwinder& unwinder, SymbolizerClient& symbolizer);

  void OnHit(const Hit& hit) {
    const HitHeader& header = hit.header;
    if (header.pid != last_pid_) SelectProcess(header.pid);
    has_news_ = true;
    if (plan_.probes[header.probe].names_address) NoteAddress(hit);
  }

  // These two say that hits may have been missed until now, and how many are known to be lost.
  void NoteGap();
  void NoteLosses(uint64_t lost, uint64_t late_processes);

  // Returns nothing if the client has all that it would tell. Every hit that was reported before
  // `complete_until_ns` must have come to OnHit.
  Task<std::optional<pb::Progress>> Take(uint64_t complete_until_ns, bool is_last);

 private:
  struct Process {
    // The addresses that have been looked up since its last exec.
    boost::unordered_flat_set<uint64_t> addresses;
    bool has_exited = false;
  };
  // Addresses that lie past one mapping of code, and so may be in that file's data.
  struct Lookups {
    std::vector<uint64_t> distances;
    std::vector<pb::Progress::Variable> variables;
  };
  using LookupsByMapping = std::map<std::pair<CodeFile*, uint64_t>, Lookups>;

  void SelectProcess(uint32_t pid);
  void NoteAddress(const Hit& hit);
  void NoteProcessEnds();
  void AddProcessEnds(uint64_t until_ns, pb::Progress& progress);
  LookupsByMapping TakeLookups();
  Task<> AddVariables(pb::Progress& progress);

  const TracePlan& plan_;
  Unwinder& unwinder_;
  SymbolizerClient& symbolizer_;

  // Those that have had a hit.
  std::map<uint32_t, Process> processes_;
  uint32_t last_pid_ = UINT32_MAX;
  Process* last_process_ = nullptr;
  // These wait until all the hits before them have come.
  std::vector<pb::Progress::ProcessEnd> ends_;
  std::vector<pb::Progress::Variable> unnamed_;

  uint64_t lost_ = 0;
  uint64_t late_processes_ = 0;
  uint64_t mapping_overflows_ = 0;
  uint64_t losses_until_ns_ = 0;
  bool has_gaps_ = false;
  bool has_news_ = false;
  // The last Progress that had news covers the hits before it only once this time is complete.
  uint64_t news_until_ns_ = 0;
  uint64_t told_until_ns_ = 0;
};

}  // namespace pmud
