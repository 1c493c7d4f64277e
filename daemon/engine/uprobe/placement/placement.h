// Places a session's uprobes, and keeps them in place while processes and files change.
//
// Probes go into the targets alone where the kernel can do that exactly. Otherwise they go into
// every process, and the BPF program tells the targets from the rest. A confined caller's probes
// only ever go into single processes: see TracedProcesses.
//
// A link cannot be changed, so most repairs make a new set of links. Each set has a generation
// number in its cookies, by which the program counts a hit once while both sets are attached.
//
// Place, AddExits, Repair and Remove block. Only the two accessors may overlap with another call.
#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "daemon/engine/leases/overwrite_watch.h"
#include "daemon/engine/uprobe/kernel/programs.h"
#include "daemon/engine/uprobe/kernel/uprobe_links.h"
#include "daemon/engine/uprobe/placement/linker.h"
#include "daemon/engine/uprobe/placement/repairs.h"
#include "daemon/engine/uprobe/placement/traced_processes.h"

namespace pmud {

class Placement {
 public:
  // All three must outlive it.
  Placement(const Instrumentation& plan, BpfThreadMonitor& threads, Programs& programs);
  ~Placement() { Remove(); }

  // Places these probes, and their exits. Returns the sites that the kernel refused, in
  // ascending order.
  Result<std::vector<uint32_t>> Place(std::span<const uint32_t> probes);
  // Probes more exits while the trace runs.
  Result<> AddExits(std::span<const ProbeSite> exits);
  void Remove();

  bool NeedsRepair();
  Result<Repairs> Repair();
  // For the end of the trace: says what would have needed a repair.
  Repairs Unrepaired() const;

  // Whether processes other than the targets pay for a trap too.
  bool traps_everyone() const { return traps_everyone_; }
  // No probe has been out of its place since this time. It is UINT64_MAX while one is out.
  uint64_t complete_since_ns() const { return complete_since_ns_; }

 private:
  using Links = std::vector<UprobeLink>;
  using SiteIndexes = std::vector<uint32_t>;

  // Choosing the sites.
  void KeepOnly(std::span<const uint32_t> probes);
  Result<> RemoveDuplicateSites();
  std::vector<uint32_t> RemoveProbesOverRateLimit();
  void RemoveExitsOfRemovedProbes();
  bool HasProbesLeft() const;
  bool IsPlaced(uint32_t site) const;
  SiteIndexes PlacedSites(uint32_t first = 0) const;

  // Files that may be overwritten.
  Result<> WatchFiles(std::span<const ProbeSite> sites);
  void ReviewFiles(Repairs& repairs);
  Result<> AbandonCalls(int file);
  Result<> Resume(int file);
  void NoteEndOfGap();

  // Processes that come, go and lose threads.
  bool NeedsEveryProcess() const;
  bool HasPidFilterBroken() const;
  Result<> UpdateProcesses(Repairs& repairs, Links& retired);
  bool IsChildCleanupDue() const;
  Result<> CleanUpUntracedChildren();
  std::vector<AttachPoint> AttachPoints() const;

  // Replacing links.
  Result<> UpdateLinks(const Repairs& repairs, bool has_fewer_sites, Links& retired);
  Result<Links> Relink();
  Result<> Link(const std::vector<AttachPoint>& points, const SiteIndexes& sites,
                uint32_t generation, Links& links);

  const Instrumentation& plan_;
  BpfThreadMonitor& threads_;
  Programs& programs_;
  pmud_state& state_;
  const size_t probe_count_;

  // The plan's sites, and then the exits that were added later.
  std::vector<ProbeSite> sites_;
  // The sites that are never to be placed again.
  std::set<uint32_t> removed_;
  Linker linker_;
  // Set only for a confined caller.
  std::optional<TracedProcesses> processes_;
  bool traps_everyone_ = false;

  // A writer must wait until the probes are gone, so these two are declared before the links.
  std::map<int, OverwriteWatch> watches_;  // by file
  // Leases that the watches have let go of, although their probes could not be taken out.
  std::vector<std::shared_ptr<FileLease>> leases_to_keep_;
  Links links_;
  std::atomic<uint64_t> complete_since_ns_ = 0;

  // The kernel's counts as they were when the daemon last acted on them.
  uint64_t over_rate_limit_seen_ = 0;
  uint64_t untraced_children_seen_ = 0;
  uint64_t next_child_cleanup_ns_ = 0;
};

}  // namespace pmud
