#include "daemon/engine/uprobe/placement/placement.h"

#include <algorithm>
#include <atomic>
#include <compare>
#include <utility>

#include "common/clock.h"
#include "common/os/process.h"
#include "daemon/bpf/map_sizes.h"
#include "daemon/engine/uprobe/kernel/call_table.h"
#include "daemon/engine/uprobe/kernel/kernel_totals.h"

namespace pmud {
namespace {

using FileState = OverwriteWatch::State;

// What a repair has taken out of use. The links are destroyed first, so a writer waits for them.
struct Retired {
  std::vector<std::shared_ptr<FileLease>> leases;
  std::vector<UprobeLink> links;
};

// Without uprobe_multi each link takes about 100 ms to close, and all of them may outlast a lease.
void CloseLinks(std::vector<UprobeLink>& links) {
  while (!links.empty()) {
    FileLease::TendAll();
    links.pop_back();
  }
}

// Moves each link whose cookie passes the test from `links` to `retired`.
template <typename Test>
void RetireLinks(std::vector<UprobeLink>& links, std::vector<UprobeLink>& retired, Test test) {
  std::vector<UprobeLink> kept;
  for (UprobeLink& link : links) {
    if (test(link.cookie)) {
      retired.push_back(std::move(link));
    } else {
      kept.push_back(std::move(link));
    }
  }
  links = std::move(kept);
}

void RetireProcesses(std::vector<UprobeLink>& links, std::vector<UprobeLink>& retired,
                     const std::set<pid_t>& pids) {
  if (pids.empty()) return;
  RetireLinks(links, retired,
              [&](uint64_t cookie) { return pids.contains(PMUD_COOKIE_PID(cookie)); });
}

bool HasLostMainThread(const TargetProcess& target) {
  const Result<std::string> state = ReadStatusField(target.pid, "State");
  return !state.ok() || state->starts_with('Z');
}

}  // namespace

Placement::Placement(const Instrumentation& plan, BpfThreadMonitor& threads, Programs& programs)
    : plan_(plan),
      threads_(threads),
      programs_(programs),
      state_(programs.state()),
      probe_count_(plan.CountProbes()),
      sites_(plan.sites),
      linker_(plan, programs, sites_) {
  if (plan.rights.is_confined()) processes_.emplace(plan, threads);
}

Result<std::vector<uint32_t>> Placement::Place(std::span<const uint32_t> probes) {
  if (processes_) {
    processes_->Update();
  } else {
    traps_everyone_ = NeedsEveryProcess();
  }
  KeepOnly(probes);
  PMUD_TRY(RemoveDuplicateSites());
  PMUD_TRY(WatchFiles(sites_));
  PMUD_TRY(programs_.DescribeSites(0, sites_));

  const std::set<uint32_t> never_tried = removed_;
  PMUD_TRY(Relink());
  std::vector<uint32_t> refused;
  std::ranges::set_difference(removed_, never_tried, std::back_inserter(refused));
  return refused;
}

Result<> Placement::AddExits(std::span<const ProbeSite> exits) {
  const uint32_t first = sites_.size();
  if (first + exits.size() > plan_.sites.size() + kMaxLateSites)
    return Fail("the limit of {} more exits is reached", kMaxLateSites);
  PMUD_TRY(programs_.DescribeSites(first, exits));
  PMUD_TRY(WatchFiles(exits));
  sites_.insert(sites_.end(), exits.begin(), exits.end());
  PMUD_TRY(Link(AttachPoints(), PlacedSites(first), state_.link_generation, links_));
  const bool was_any_refused = removed_.lower_bound(first) != removed_.end();
  if (was_any_refused) return Fail("the kernel refuses a probe on one of its exits");
  return Ok{};
}

void Placement::Remove() {
  CloseLinks(links_);
  leases_to_keep_.clear();
  for (auto& [file, watch] : watches_) watch.Release();
}

bool Placement::NeedsRepair() {
  for (auto& [file, watch] : watches_) {
    if (watch.NeedsReview()) return true;
  }
  if (processes_ && processes_->MayHaveChanged()) return true;
  const bool is_over_rate_limit = std::atomic_ref(state_.silenced_probes) != over_rate_limit_seen_;
  return HasPidFilterBroken() || is_over_rate_limit || IsChildCleanupDue();
}

Result<Repairs> Placement::Repair() {
  const bool is_gap_timed = std::atomic_ref(state_.pid_filter_broke) != 0;
  const uint64_t gap_began_ns = std::atomic_ref(state_.pid_filter_broke_ns);
  Repairs repairs{.widened = HasPidFilterBroken()};
  if (repairs.widened) traps_everyone_ = true;

  // A watch lets go of its lease when it finds a writer, who must still wait for the old links.
  const auto retired = std::make_shared<Retired>();
  for (const auto& [file, watch] : watches_) retired->leases.push_back(watch.lease());

  const size_t removed_before = removed_.size();
  repairs.over_rate_limit = RemoveProbesOverRateLimit();
  ReviewFiles(repairs);
  const bool has_fewer_sites = removed_.size() > removed_before || !repairs.paused_files.empty();
  const Result<> updated = UpdateLinks(repairs, has_fewer_sites, retired->links);
  if (!updated.ok()) {
    leases_to_keep_ = retired->leases;
    return updated.error();
  }
  if (processes_) PMUD_TRY(UpdateProcesses(repairs, retired->links));
  if (IsChildCleanupDue()) PMUD_TRY(CleanUpUntracedChildren());

  const bool were_quiet = repairs.widened || repairs.moved;
  if (were_quiet && is_gap_timed) repairs.gap_ns = NowNs() - gap_began_ns;
  if (were_quiet || !repairs.resumed_files.empty() || !repairs.overwritten_files.empty())
    NoteEndOfGap();
  repairs.has_probes_left = HasProbesLeft();
  repairs.clean_up = [retired] { CloseLinks(retired->links); };
  return repairs;
}

Repairs Placement::Unrepaired() const {
  Repairs repairs;
  const bool awaits_move = processes_ && std::atomic_ref(state_.pid_filter_broke) != 0;
  repairs.stayed_quiet = HasPidFilterBroken() || awaits_move;
  if (repairs.stayed_quiet) repairs.gap_ns = NowNs() - std::atomic_ref(state_.pid_filter_broke_ns);
  for (const auto& [file, watch] : watches_) {
    if (watch.state() == FileState::kOpenForWriting && watch.LooksOverwritten())
      repairs.overwritten_files.push_back(file);
  }
  return repairs;
}

// Choosing the sites.

void Placement::KeepOnly(std::span<const uint32_t> probes) {
  std::vector<bool> is_kept(probe_count_);
  for (const uint32_t probe : probes) is_kept[probe] = true;
  for (uint32_t probe = 0; probe < probe_count_; ++probe) {
    if (!is_kept[probe]) removed_.insert(probe);
  }
  RemoveExitsOfRemovedProbes();
}

// Two containers of one image have files that stat tells apart, but that share the inode on which
// probes sit. A site in both would count each hit twice.
Result<> Placement::RemoveDuplicateSites() {
  struct Instruction {
    uint64_t inode;
    uint64_t offset;
    std::strong_ordering operator<=>(const Instruction&) const = default;
  };
  std::map<Instruction, int> first_files;
  for (uint32_t index = 0; index < sites_.size(); ++index) {
    const ProbeSite& site = sites_[index];
    PMUD_ASSIGN(const FileIdentity identity, programs_.files().IdentifyProbed(site.file));
    const auto first = first_files.try_emplace({identity.inode, site.offset}, site.file).first;
    if (first->second != site.file) removed_.insert(index);
  }
  return Ok{};
}

// Returns those that were not removed before.
std::vector<uint32_t> Placement::RemoveProbesOverRateLimit() {
  over_rate_limit_seen_ = std::atomic_ref(state_.silenced_probes);
  std::vector<uint32_t> probes;
  for (const uint32_t probe : ReadProbesOverRateLimit(programs_.object())) {
    const bool is_new = removed_.insert(probe).second;
    if (is_new) probes.push_back(probe);
  }
  RemoveExitsOfRemovedProbes();
  return probes;
}

void Placement::RemoveExitsOfRemovedProbes() {
  for (uint32_t index = probe_count_; index < sites_.size(); ++index) {
    const std::optional<uint32_t>& owner = sites_[index].owner;
    if (owner && removed_.contains(*owner)) removed_.insert(index);
  }
}

bool Placement::HasProbesLeft() const {
  const size_t removed_probes = std::distance(removed_.begin(), removed_.lower_bound(probe_count_));
  return removed_probes < probe_count_;
}

bool Placement::IsPlaced(uint32_t site) const {
  return !removed_.contains(site) &&
         watches_.at(sites_[site].file).state() == FileState::kUnchanged;
}

Placement::SiteIndexes Placement::PlacedSites(uint32_t first) const {
  SiteIndexes sites;
  for (uint32_t index = first; index < sites_.size(); ++index) {
    if (IsPlaced(index)) sites.push_back(index);
  }
  return sites;
}

// Files that may be overwritten.

Result<> Placement::WatchFiles(std::span<const ProbeSite> sites) {
  for (const ProbeSite& site : sites) {
    const bool is_new = watches_.try_emplace(site.file, site.file, plan_.rights).second;
    if (is_new) PMUD_TRY(programs_.files().KeepVersion(site.file));
  }
  return Ok{};
}

void Placement::ReviewFiles(Repairs& repairs) {
  for (auto& [file, watch] : watches_) {
    const FileState before = watch.state();
    const FileState now = watch.Review();
    if (now == before) continue;
    complete_since_ns_ = UINT64_MAX;
    switch (now) {
      case FileState::kUnchanged:
        repairs.resumed_files.push_back(file);
        (void)programs_.files().KeepVersion(file);  // The file is known, so this cannot fail.
        break;
      case FileState::kOpenForWriting:
        repairs.paused_files.push_back(file);
        programs_.files().DropVersion(file);
        break;
      case FileState::kOverwritten:
        repairs.overwritten_files.push_back(file);
        programs_.files().DropVersion(file);
        break;
    }
  }
  if (repairs.overwritten_files.empty()) return;
  for (uint32_t index = 0; index < sites_.size(); ++index) {
    if (watches_.at(sites_[index].file).state() == FileState::kOverwritten) removed_.insert(index);
  }
}

// Ends the calls that were under way in a file while its probes were out. One of them may have
// returned unseen. Another call may have its frame by now, and would end it at the wrong time.
Result<> Placement::AbandonCalls(int file) {
  if (!plan_.settings.returns) return Ok{};
  return VisitCalls(programs_, [&](const pmud_call_key& key, const pmud_call& call) {
    const bool is_under_way = call.state.serial != 0 && call.state.end_reason == 0;
    if (is_under_way && sites_[call.hit.probe].file == file) {
      // If this fails, the call stays, and is reviewed like any other.
      (void)EndCall(programs_, {key, call.state.serial, PMUD_ENDED_UNWOUND});
    }
    return CallEntry::kKeep;
  });
}

Result<> Placement::Resume(int file) {
  SiteIndexes sites = PlacedSites();
  std::erase_if(sites, [&](uint32_t index) { return sites_[index].file != file; });
  return Link(AttachPoints(), sites, state_.link_generation, links_);
}

void Placement::NoteEndOfGap() {
  for (const auto& [file, watch] : watches_) {
    if (watch.state() == FileState::kOpenForWriting) return;
  }
  complete_since_ns_ = NowNs();
}

// Processes that come, go and lose threads.

// The kernel's pid filter does not cover children, and cannot use a main thread that has exited.
bool Placement::NeedsEveryProcess() const {
  return plan_.targets.empty() || plan_.settings.follow ||
         std::ranges::any_of(plan_.targets, HasLostMainThread);
}

// Whether root's probes for single processes have gone quiet.
bool Placement::HasPidFilterBroken() const {
  if (traps_everyone_ || processes_) return false;
  uint64_t causes = std::atomic_ref(state_.pid_filter_broke);
  // At a privileged exec the kernel drops a perf event, but not a uprobe_multi link.
  if (programs_.use_uprobe_multi()) causes &= ~uint64_t{PMUD_FILTER_PRIVILEGED_EXEC};
  return causes != 0;
}

Result<> Placement::UpdateProcesses(Repairs& repairs, Links& retired) {
  const TracedProcesses::Changes changes = processes_->Update();
  RetireProcesses(links_, retired, changes.left);
  repairs.moved = changes.must_move;
  if (changes.must_move) {
    PMUD_ASSIGN(Links old, Relink());
    std::ranges::move(old, std::back_inserter(retired));
    return Ok{};
  }
  for (const AttachPoint& point : changes.joined) {
    const Result<> linked = Link({point}, PlacedSites(), state_.link_generation, links_);
    if (linked.ok()) continue;
    repairs.new_process_error = linked.error().message;
    processes_->GiveUpOn(point.pid);
    RetireProcesses(links_, retired, {point.pid});
  }
  return Ok{};
}

// A child that is not traced inherits its parent's breakpoints. With perf events the kernel removes
// each at its first hit there. With uprobe_multi it does not, so the daemon has to.
bool Placement::IsChildCleanupDue() const {
  if (!programs_.use_uprobe_multi() || traps_everyone_) return false;
  const bool has_new_children =
      std::atomic_ref(state_.untraced_children) != untraced_children_seen_;
  return has_new_children && NowNs() > next_child_cleanup_ns_;
}

// When a link is closed, the kernel takes that link's breakpoints out of every process that no
// other link wants them in. So this makes a set of links that the program ignores, and closes it at
// once.
Result<> Placement::CleanUpUntracedChildren() {
  untraced_children_seen_ = std::atomic_ref(state_.untraced_children);
  next_child_cleanup_ns_ = NowNs() + kNsPerSecond;
  const std::vector<pid_t> children = threads_.ProcessesWith(PMUD_ROLE_UNTRACED_CHILD);
  if (children.empty()) return Ok{};
  for (const pid_t pid : children) threads_.ClearRole(pid);
  Links throwaway;
  return Link(AttachPoints(), PlacedSites(), state_.link_generation + 1, throwaway);
}

std::vector<AttachPoint> Placement::AttachPoints() const {
  if (processes_) return processes_->AttachPoints();
  if (traps_everyone_) return {AttachPoint{.pid = 0}};
  std::vector<AttachPoint> points;
  points.reserve(plan_.targets.size());
  for (const TargetProcess& target : plan_.targets) points.push_back({target.pid, target.pid});
  return points;
}

// Replacing links.

// Brings the links into line with the sites that are to be placed.
Result<> Placement::UpdateLinks(const Repairs& repairs, bool has_fewer_sites, Links& retired) {
  for (const int file : repairs.resumed_files) PMUD_TRY(AbandonCalls(file));
  if (repairs.widened || (has_fewer_sites && programs_.use_uprobe_multi())) {
    PMUD_ASSIGN(retired, Relink());
    return Ok{};
  }
  // A perf event's link has only one probe, so it can be removed without the others.
  if (has_fewer_sites) {
    RetireLinks(links_, retired,
                [&](uint64_t cookie) { return !IsPlaced(PMUD_COOKIE_PROBE(cookie)); });
  }
  for (const int file : repairs.resumed_files) PMUD_TRY(Resume(file));
  return Ok{};
}

// Makes a new generation of links and switches to it. Returns the old links, which may be closed.
Result<Placement::Links> Placement::Relink() {
  Links links;
  // The program ignores the links of a generation that is yet to come.
  PMUD_TRY(Link(AttachPoints(), PlacedSites(), state_.link_generation + 1, links));
  ++std::atomic_ref(state_.link_generation);
  return std::exchange(links_, std::move(links));
}

// Appends to `links`. The sites that the kernel refuses are added to removed_.
Result<> Placement::Link(const std::vector<AttachPoint>& points, const SiteIndexes& sites,
                         uint32_t generation, Links& links) {
  PMUD_ASSIGN(const std::vector<uint64_t> refused, linker_.Link(points, sites, generation, links));
  if (processes_) {
    Links misplaced;
    RetireProcesses(links, misplaced, processes_->Confirm(points));
  }
  for (const uint64_t cookie : refused) removed_.insert(PMUD_COOKIE_PROBE(cookie));
  return Ok{};
}

}  // namespace pmud
