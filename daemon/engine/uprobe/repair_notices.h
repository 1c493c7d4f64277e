// Tells the user when probes were out of their place or were removed, since hits are missing then.
// Something that keeps happening is reported only a limited number of times.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "daemon/engine/engine.h"
#include "daemon/engine/uprobe/placement/repairs.h"
#include "daemon/plan/trace_plan.h"

namespace pmud {

class RepairNotices {
 public:
  RepairNotices(const TracePlan& plan, EngineHost& host) : plan_(plan), host_(host) {}

  void NoteRepairs(const Repairs& repairs);
  // Says what no repair has reported yet. Calling it again repeats nothing.
  void NoteEndOfTrace(const std::vector<uint32_t>& over_rate_limit);

 private:
  void NoteQuietProbes(const Repairs& repairs);
  void NoteWrittenFiles(const Repairs& repairs);
  void NoteGap(std::string_view what, std::optional<uint64_t> gap_ns);
  void NoteOverRateLimit(const std::vector<uint32_t>& probes);

  const TracePlan& plan_;
  EngineHost& host_;
  uint64_t gaps_ = 0;
  std::set<uint32_t> told_of_probes_;
  bool told_of_new_process_ = false;
  bool told_of_all_gaps_ = false;
};

}  // namespace pmud
