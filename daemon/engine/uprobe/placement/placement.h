// Keeps a session's probes in place: for the targets alone where that is exact, and otherwise for
// every process, with the BPF program telling the targets from the rest. A confined caller's
// are only ever for single processes, those of a TracedProcesses.
//
// Place, Add, Remove and Repair block. Only the accessors may overlap with another call.
#pragma once

#include <atomic>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "daemon/engine/engine.h"
#include "daemon/engine/leases/overwrite_watch.h"
#include "daemon/engine/uprobe/kernel/programs.h"
#include "daemon/engine/uprobe/placement/traced_processes.h"
#include "daemon/engine/uprobe/kernel/uprobe_links.h"

namespace pmud {

class Placement {
 public:
  // Both must outlive it.
  Placement(const Instrumentation& options, Programs& programs);
  ~Placement() { Remove(); }

  // Returns the sites that the kernel refused.
  Result<std::vector<uint32_t>> Place(bool for_everyone);
  Result<> Add(std::span<const ProbeSite> exits);
  void Remove();

  bool NeedsRepair();
  Result<Repairs> Repair();
  Repairs Unrepaired() const;

  bool traps_everyone() const { return traps_everyone_; }
  // No probe has been out of its place since then. UINT64_MAX while one is.
  uint64_t whole_since_ns() const { return whole_since_ns_; }
  uint64_t found_late() const { return processes_ ? processes_->found_late() : 0; }

 private:
  bool FilterBroke() const;
  Result<> RemoveTwins();
  std::vector<uint32_t> RemoveRunaways();
  Result<> Guard(std::span<const ProbeSite> sites);
  void ReviewFiles(Repairs& repairs);
  void AbandonCalls(int file);
  Result<> Resume(int file);
  void NoteEndOfGap();
  bool IsPlaced(uint32_t site) const;
  std::vector<uint32_t> SitesFrom(uint32_t first) const;
  bool SweepIsDue() const;
  Result<> SweepHeirs();
  Result<> UpdateRoster(Repairs& repairs, std::vector<UprobeLink>& retired);
  std::vector<TracedProcesses::AttachPoint> AttachPoints() const;
  Result<> Link(const std::vector<TracedProcesses::AttachPoint>& seats,
                const std::vector<uint32_t>& sites, uint32_t generation,
                std::vector<UprobeLink>& links);
  Result<std::vector<UprobeLink>> Relink();

  const Instrumentation& options_;
  Programs& programs_;
  pmud_state& state_;
  const size_t probe_count_;
  std::optional<TracedProcesses> processes_;
  std::vector<ProbeSite> sites_;
  std::map<int, WriteGuard> guards_;  // by file; they outlive the links
  // Those that guards have let go of, though their probes could not be taken out of links_.
  std::vector<std::shared_ptr<FileLease>> leases_to_keep_;
  std::vector<UprobeLink> links_;
  std::set<uint32_t> removed_;
  uint64_t runaways_seen_ = 0;
  uint64_t children_swept_ = 0;
  uint64_t next_sweep_ns_ = 0;
  std::atomic<uint64_t> whole_since_ns_ = 0;
  bool traps_everyone_ = false;
};

}  // namespace pmud
