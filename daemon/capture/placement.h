// Keeps a session's probes in place: for the targets alone where that is exact, and otherwise for
// every process, with the BPF program telling the targets from the rest. A confined caller's
// are only ever for single processes, those of a Roster.
//
// Only NeedsRepair and traps_everyone do not block. No two calls may overlap.
#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "daemon/capture/hit_source.h"
#include "daemon/capture/programs.h"
#include "daemon/capture/roster.h"
#include "daemon/capture/uprobe_links.h"
#include "daemon/capture/write_guard.h"

namespace pmud {

class Placement {
 public:
  // Both must outlive it.
  Placement(const CaptureOptions& options, Programs& programs);

  // Returns the sites that the kernel refused.
  Result<std::vector<uint32_t>> Place(bool for_everyone);
  Result<> Add(std::span<const ProbeSite> exits);
  void Remove();

  bool NeedsRepair() const;
  Result<Repairs> Repair();

  bool traps_everyone() const { return traps_everyone_; }
  uint64_t found_late() const { return roster_ ? roster_->found_late() : 0; }

 private:
  bool FilterBroke() const;
  Result<> RemoveTwins();
  std::vector<uint32_t> RemoveRunaways();
  std::vector<int> RemoveOverwritten(std::vector<WriteGuard>& retired);
  bool SweepIsDue() const;
  Result<> SweepHeirs();
  Result<> UpdateRoster(Repairs& repairs, std::vector<UprobeLink>& retired);
  std::vector<Roster::Seat> Seats() const;
  Result<> Link(const std::vector<Roster::Seat>& seats, uint32_t first_site, uint32_t generation,
                std::vector<UprobeLink>& links);
  Result<std::vector<UprobeLink>> Relink();

  const CaptureOptions& options_;
  Programs& programs_;
  pmud_state& state_;
  const size_t probe_count_;
  std::optional<Roster> roster_;
  std::vector<ProbeSite> sites_;
  std::map<int, WriteGuard> guards_;  // by file; they outlive the links
  std::vector<UprobeLink> links_;
  std::set<uint32_t> removed_;
  uint64_t runaways_seen_ = 0;
  uint64_t children_swept_ = 0;
  uint64_t next_sweep_ns_ = 0;
  bool traps_everyone_ = false;
};

}  // namespace pmud
