#include "daemon/engine/uprobe/placement/placement.h"

#include <algorithm>
#include <atomic>

#include "common/clock.h"
#include "common/os/process.h"

namespace pmud {
namespace {

// What is no longer in use. The links go first, so that a writer waits until they have.
struct Retired {
  std::vector<std::shared_ptr<FileLease>> leases;
  std::vector<UprobeLink> links;
};

// Without uprobe_multi each takes about 100 ms, and all of them may outlast a lease.
void CloseLinks(std::vector<UprobeLink>& links) {
  for (; !links.empty(); links.pop_back()) FileLease::TendAll();
}

template <typename Test>
void Retire(std::vector<UprobeLink>& links, std::vector<UprobeLink>& retired, Test has_cookie) {
  for (UprobeLink& link : std::exchange(links, {}))
    (has_cookie(link.cookie) ? retired : links).push_back(std::move(link));
}

void RetireProcesses(std::vector<UprobeLink>& links, std::vector<UprobeLink>& retired,
                     const std::set<pid_t>& pids) {
  if (!pids.empty())
    Retire(links, retired, [&](uint64_t cookie) { return pids.contains(PMUD_COOKIE_PID(cookie)); });
}

Result<> CheckUretprobes(const std::vector<TracedProcesses::AttachPoint>& seats) {
  if (!UretprobesTripSeccomp()) return Ok{};
  for (const TracedProcesses::AttachPoint& seat : seats) {
    if (seat.pid != 0 && !IsUnderSeccomp(seat.pid)) continue;
    return Fail(
        "on this kernel a uretprobe kills a process that has a seccomp filter, and {}. Use Linux "
        "6.12.14, 6.13.3 or later, or -r without --uretprobe.",
        seat.pid == 0 ? "these would be placed in every process"
                      : fmt::format("process {} has one", seat.pid));
  }
  return Ok{};
}

}  // namespace

Placement::Placement(const Instrumentation& options, Programs& programs)
    : options_(options),
      programs_(programs),
      state_(programs.state()),
      probe_count_(options.CountProbes()),
      sites_(options.sites) {
  if (options.rights.is_confined()) processes_.emplace(options, programs);
}

Result<std::vector<uint32_t>> Placement::Place(bool for_everyone) {
  traps_everyone_ = for_everyone && !processes_;
  if (processes_) processes_->Update();
  PMUD_TRY(RemoveTwins());
  PMUD_TRY(Guard(sites_));
  const std::set<uint32_t> twins = removed_;
  PMUD_TRY(programs_.DescribeSites(0, sites_));
  PMUD_TRY(Relink());
  std::vector<uint32_t> refused;
  std::set_difference(removed_.begin(), removed_.end(), twins.begin(), twins.end(),
                      std::back_inserter(refused));
  return refused;
}

Result<> Placement::Add(std::span<const ProbeSite> exits) {
  const uint32_t first = sites_.size();
  if (first + exits.size() > options_.sites.size() + kMaxLateSites)
    return Fail("the limit of {} more exits is reached", kMaxLateSites);
  PMUD_TRY(programs_.DescribeSites(first, exits));
  PMUD_TRY(Guard(exits));
  sites_.insert(sites_.end(), exits.begin(), exits.end());
  PMUD_TRY(Link(AttachPoints(), SitesFrom(first), state_.link_generation, links_));
  if (removed_.lower_bound(first) != removed_.end())
    return Fail("the kernel refuses a probe on one of its exits");
  return Ok{};
}

void Placement::Remove() {
  CloseLinks(links_);
  leases_to_keep_.clear();
  for (auto& [file, guard] : guards_) guard.Release();
}

bool Placement::NeedsRepair() {
  const auto needs_review = [](auto& entry) { return entry.second.NeedsReview(); };
  return std::any_of(guards_.begin(), guards_.end(), needs_review) || FilterBroke() ||
         (processes_ && processes_->MayHaveChanged()) ||
         std::atomic_ref(state_.runaways) != runaways_seen_ || SweepIsDue();
}

Result<Repairs> Placement::Repair() {
  const bool is_gap_timed = std::atomic_ref(state_.pid_filter_broke) != 0;
  const uint64_t broke_ns = std::atomic_ref(state_.pid_filter_broke_ns);
  Repairs repairs{.widened = FilterBroke()};
  if (repairs.widened) traps_everyone_ = true;
  const size_t removed_before = removed_.size();
  auto retired = std::make_shared<Retired>();
  for (const auto& [file, guard] : guards_) retired->leases.push_back(guard.lease());
  repairs.runaways = RemoveRunaways();
  ReviewFiles(repairs);

  const bool removed_any = removed_.size() > removed_before || !repairs.paused.empty();
  const bool relinks = repairs.widened || (options_.use_uprobe_multi && removed_any);
  if (relinks) {
    Result<std::vector<UprobeLink>> old = Relink();
    if (!old.ok()) {
      leases_to_keep_ = retired->leases;
      return old.error();
    }
    retired->links = *std::move(old);
  } else if (removed_any) {  // each link has one probe
    Retire(links_, retired->links,
           [&](uint64_t cookie) { return !IsPlaced(PMUD_COOKIE_PROBE(cookie)); });
  }
  if (!relinks) {
    for (const int file : repairs.resumed) PMUD_TRY(Resume(file));
  }
  if (processes_) PMUD_TRY(UpdateRoster(repairs, retired->links));
  if (SweepIsDue()) PMUD_TRY(SweepHeirs());

  const bool had_gap = repairs.widened || repairs.moved;
  if (had_gap && is_gap_timed) repairs.gap_ns = NowNs() - broke_ns;
  if (had_gap || !repairs.resumed.empty() || !repairs.overwritten.empty()) NoteEndOfGap();
  repairs.none_left = static_cast<size_t>(std::distance(
                          removed_.begin(), removed_.lower_bound(probe_count_))) == probe_count_;
  repairs.clean_up = [retired] { CloseLinks(retired->links); };
  return repairs;
}

Repairs Placement::Unrepaired() const {
  Repairs repairs;
  repairs.stayed_quiet =
      FilterBroke() || (processes_ && std::atomic_ref(state_.pid_filter_broke) != 0);
  if (repairs.stayed_quiet) repairs.gap_ns = NowNs() - std::atomic_ref(state_.pid_filter_broke_ns);
  for (const auto& [file, guard] : guards_) {
    if (guard.state() == WriteGuard::State::kOpenForWriting && guard.LooksOverwritten())
      repairs.overwritten.push_back(file);
  }
  return repairs;
}

bool Placement::FilterBroke() const {
  const uint64_t harmless = options_.use_uprobe_multi ? PMUD_FILTER_PRIVILEGED_EXEC : 0;
  return !traps_everyone_ && !processes_ &&
         (std::atomic_ref(state_.pid_filter_broke) & ~harmless) != 0;
}

// Two containers of one image have different files to stat, and one inode to the probes.
Result<> Placement::RemoveTwins() {
  std::map<std::pair<uint64_t, uint64_t>, int> files;  // by inode and offset
  for (uint32_t index = 0; index < sites_.size(); ++index) {
    const ProbeSite& site = sites_[index];
    PMUD_ASSIGN(const Programs::FileIdentity identity, programs_.IdentifyProbed(site.file));
    if (files.try_emplace({identity.inode, site.offset}, site.file).first->second != site.file)
      removed_.insert(index);
  }
  return Ok{};
}

std::vector<uint32_t> Placement::RemoveRunaways() {
  runaways_seen_ = std::atomic_ref(state_.runaways);
  std::vector<uint32_t> probes;
  for (const uint32_t probe : programs_.ReadRunaways()) {
    if (removed_.insert(probe).second) probes.push_back(probe);
  }
  for (uint32_t index = probe_count_; index < sites_.size(); ++index) {
    if (sites_[index].owner && removed_.contains(*sites_[index].owner)) removed_.insert(index);
  }
  return probes;
}

Result<> Placement::Guard(std::span<const ProbeSite> sites) {
  for (const ProbeSite& site : sites) {
    if (guards_.try_emplace(site.file, site.file, options_.rights).second)
      PMUD_TRY(programs_.KeepVersion(site.file));
  }
  return Ok{};
}

void Placement::ReviewFiles(Repairs& repairs) {
  using State = WriteGuard::State;
  for (auto& [file, guard] : guards_) {
    const State before = guard.state();
    const State now = guard.Review();
    if (now == before) continue;
    whole_since_ns_ = UINT64_MAX;
    if (now == State::kUnchanged) {
      repairs.resumed.push_back(file);
      (void)programs_.KeepVersion(file);  // it knows the file by now, so this cannot fail
      AbandonCalls(file);
      continue;
    }
    programs_.DropVersion(file);
    (now == State::kOverwritten ? repairs.overwritten : repairs.paused).push_back(file);
  }
  if (repairs.overwritten.empty()) return;
  for (uint32_t index = 0; index < sites_.size(); ++index) {
    if (guards_.at(sites_[index].file).state() == State::kOverwritten) removed_.insert(index);
  }
}

// One of them may have returned while its probes were out. Another call may have its frame by now,
// and would end it at the wrong time.
void Placement::AbandonCalls(int file) {
  if (options_.settings.returns == 0) return;
  programs_.SiftCalls([&](const pmud_call_key& key, const pmud_call& call) {
    if (call.state.serial != 0 && call.state.fate == 0 && sites_[call.hit.probe].file == file) {
      // If this fails, the call stays, and is reviewed like any other.
      (void)programs_.EndCall({key, call.state.serial, PMUD_ENDED_UNWOUND});
    }
    return true;
  });
}

Result<> Placement::Resume(int file) {
  std::vector<uint32_t> sites = SitesFrom(0);
  std::erase_if(sites, [&](uint32_t index) { return sites_[index].file != file; });
  return Link(AttachPoints(), sites, state_.link_generation, links_);
}

void Placement::NoteEndOfGap() {
  const auto is_paused = [](const auto& entry) {
    return entry.second.state() == WriteGuard::State::kOpenForWriting;
  };
  if (std::none_of(guards_.begin(), guards_.end(), is_paused)) whole_since_ns_ = NowNs();
}

bool Placement::IsPlaced(uint32_t site) const {
  return !removed_.contains(site) &&
         guards_.at(sites_[site].file).state() == WriteGuard::State::kUnchanged;
}

std::vector<uint32_t> Placement::SitesFrom(uint32_t first) const {
  std::vector<uint32_t> sites;
  for (uint32_t index = first; index < sites_.size(); ++index) {
    if (IsPlaced(index)) sites.push_back(index);
  }
  return sites;
}

// A perf event takes its breakpoint out of a process that it is not for at the first hit there. A
// multi link does not, but removing any link makes the kernel do so for all of that link's probes.
bool Placement::SweepIsDue() const {
  return options_.use_uprobe_multi && !traps_everyone_ && NowNs() > next_sweep_ns_ &&
         std::atomic_ref(state_.untraced_children) != children_swept_;
}

Result<> Placement::SweepHeirs() {
  children_swept_ = std::atomic_ref(state_.untraced_children);
  next_sweep_ns_ = NowNs() + kNsPerSecond;
  const std::vector<pid_t> heirs = programs_.ProcessesWith(PMUD_ROLE_UNTRACED_CHILD);
  for (const pid_t pid : heirs) PMUD_TRY(programs_.SetRole(pid, PMUD_ROLE_NONE));
  std::vector<UprobeLink> brief;
  return heirs.empty() ? Ok{}
                       : Link(AttachPoints(), SitesFrom(0), state_.link_generation + 1, brief);
}

Result<> Placement::UpdateRoster(Repairs& repairs, std::vector<UprobeLink>& retired) {
  const TracedProcesses::Changes changes = processes_->Update();
  RetireProcesses(links_, retired, changes.left);
  repairs.moved = changes.has_moved;
  if (changes.has_moved) {
    PMUD_ASSIGN(std::vector<UprobeLink> old, Relink());
    std::ranges::move(old, std::back_inserter(retired));
    return Ok{};
  }
  for (const TracedProcesses::AttachPoint& seat : changes.joined) {
    const Result<> linked = Link({seat}, SitesFrom(0), state_.link_generation, links_);
    if (linked.ok()) continue;
    repairs.refusal = linked.error().message;
    processes_->Dismiss(seat.pid);
    RetireProcesses(links_, retired, {seat.pid});
  }
  return Ok{};
}

std::vector<TracedProcesses::AttachPoint> Placement::AttachPoints() const {
  if (processes_) return processes_->seats();
  if (traps_everyone_) return {{}};
  std::vector<TracedProcesses::AttachPoint> seats;
  seats.reserve(options_.targets.size());
  for (const TargetProcess& target : options_.targets) seats.push_back({target.pid, target.pid});
  return seats;
}

// The program ignores the links of a generation that is yet to come.
Result<> Placement::Link(const std::vector<TracedProcesses::AttachPoint>& seats,
                         const std::vector<uint32_t>& sites, uint32_t generation,
                         std::vector<UprobeLink>& links) {
  const auto may_fault = [this](uint32_t index) { return sites_[index].may_fault; };
  const size_t per_process = sites.size() + std::ranges::count_if(sites, may_fault);
  if (HasUretprobes(options_)) PMUD_TRY(CheckUretprobes(seats));
  // All or none, since those that were placed in vain would be slow to remove.
  PMUD_TRY(options_.probe_budget.Take(per_process * seats.size()));
  std::vector<uint64_t> refused;
  for (const auto& [pid, task] : seats) {
    PMUD_ASSIGN(const Share share, options_.probe_budget.Take(per_process));
    // The kernel runs the newest probe of an instruction first, and touching must come first.
    std::map<std::tuple<bool, int, bool>, std::vector<Uprobe>> batches;
    for (const uint32_t index : sites) {
      const ProbeSite& site = sites_[index];
      const Uprobe probe{site.offset, PMUD_COOKIE(index, pid, generation), site.semaphore};
      const bool is_return = site.action.exit == PMUD_EXIT_URETPROBE;
      batches[{false, site.file, is_return}].push_back(probe);
      if (site.may_fault) batches[{true, site.file, is_return}].push_back(probe);
    }
    for (const auto& [kind, probes] : batches) {
      const auto [touches, file, is_return] = kind;
      const UprobeBatch batch{touches ? programs_.touch_program() : programs_.probe_program(),
                              options_.use_uprobe_multi,
                              file,
                              task,
                              is_return,
                              share};
      Result<> attached = AttachUprobes(batch, probes, links, refused);
      if (!attached.ok() && attached.error().code != ESRCH) return attached;
    }
  }
  if (processes_) {
    std::vector<UprobeLink> misplaced;
    RetireProcesses(links, misplaced, processes_->Confirm(seats));
  }
  for (const uint64_t cookie : refused) removed_.insert(PMUD_COOKIE_PROBE(cookie));
  return Ok{};
}

// Makes new links and switches to them. Returns the old ones, which may now be closed.
Result<std::vector<UprobeLink>> Placement::Relink() {
  std::vector<UprobeLink> links;
  PMUD_TRY(Link(AttachPoints(), SitesFrom(0), state_.link_generation + 1, links));
  ++std::atomic_ref(state_.link_generation);
  return std::exchange(links_, std::move(links));
}

}  // namespace pmud
