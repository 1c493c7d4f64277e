#include "daemon/capture/placement.h"

#include <algorithm>
#include <atomic>

#include "common/clock.h"

namespace pmud {
namespace {

// What is no longer in use. The links go first, so that a writer waits until they have.
struct Retired {
  std::vector<WriteGuard> guards;
  std::vector<UprobeLink> links;
};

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

}  // namespace

Placement::Placement(const CaptureOptions& options, Programs& programs)
    : options_(options),
      programs_(programs),
      state_(programs.state()),
      probe_count_(options.CountProbes()),
      sites_(options.sites) {
  if (options.rights.is_confined()) roster_.emplace(options, programs);
}

Result<std::vector<uint32_t>> Placement::Place(bool for_everyone) {
  traps_everyone_ = for_everyone && !roster_;
  if (roster_) roster_->Update();
  PMUD_TRY(RemoveTwins());
  for (const ProbeSite& site : sites_) guards_.try_emplace(site.file, site.file, options_.rights);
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
  sites_.insert(sites_.end(), exits.begin(), exits.end());
  for (const ProbeSite& site : exits) guards_.try_emplace(site.file, site.file, options_.rights);
  PMUD_TRY(Link(Seats(), first, state_.link_generation, links_));
  if (removed_.lower_bound(first) != removed_.end())
    return Fail("the kernel refuses a probe on one of its exits");
  return Ok{};
}

void Placement::Remove() {
  links_.clear();
  guards_.clear();
}

bool Placement::NeedsRepair() const {
  const auto has_writer = [](const auto& entry) { return entry.second.HasWriter(); };
  return FilterBroke() || (roster_ && roster_->MayHaveChanged()) ||
         std::atomic_ref(state_.runaways) != runaways_seen_ || SweepIsDue() ||
         std::any_of(guards_.begin(), guards_.end(), has_writer);
}

Result<Repairs> Placement::Repair() {
  Repairs repairs{.widened = FilterBroke()};
  if (repairs.widened) traps_everyone_ = true;
  const size_t removed_before = removed_.size();
  auto retired = std::make_shared<Retired>();
  repairs.runaways = RemoveRunaways();
  repairs.overwritten = RemoveOverwritten(retired->guards);

  const bool removed_any = removed_.size() > removed_before;
  if (repairs.widened || (options_.use_uprobe_multi && removed_any)) {
    PMUD_ASSIGN(retired->links, Relink());
  } else if (removed_any) {  // each link has one probe
    Retire(links_, retired->links,
           [&](uint64_t cookie) { return removed_.contains(PMUD_COOKIE_PROBE(cookie)); });
  }
  if (roster_) PMUD_TRY(UpdateRoster(repairs, retired->links));
  if (SweepIsDue()) PMUD_TRY(SweepHeirs());
  repairs.none_left = static_cast<size_t>(std::distance(
                          removed_.begin(), removed_.lower_bound(probe_count_))) == probe_count_;
  repairs.clean_up = [retired] { retired->links.clear(); };
  return repairs;
}

bool Placement::FilterBroke() const {
  const uint64_t harmless = options_.use_uprobe_multi ? PMUD_FILTER_PRIVILEGED_EXEC : 0;
  return !traps_everyone_ && !roster_ &&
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

std::vector<int> Placement::RemoveOverwritten(std::vector<WriteGuard>& retired) {
  std::vector<int> files;
  for (const auto& [file, guard] : guards_) {
    if (guard.HasWriter()) files.push_back(file);
  }
  for (const int file : files) retired.push_back(std::move(guards_.extract(file).mapped()));
  for (uint32_t index = 0; index < sites_.size(); ++index) {
    if (!guards_.contains(sites_[index].file)) removed_.insert(index);
  }
  return files;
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
  const std::vector<pid_t> heirs = programs_.ProcessesWith(PMUD_ROLE_HEIR);
  for (const pid_t pid : heirs) PMUD_TRY(programs_.SetRole(pid, PMUD_ROLE_NONE));
  std::vector<UprobeLink> brief;
  return heirs.empty() ? Ok{} : Link(Seats(), 0, state_.link_generation + 1, brief);
}

Result<> Placement::UpdateRoster(Repairs& repairs, std::vector<UprobeLink>& retired) {
  const Roster::Changes changes = roster_->Update();
  RetireProcesses(links_, retired, changes.left);
  repairs.moved = changes.has_moved;
  if (changes.has_moved) {
    PMUD_ASSIGN(std::vector<UprobeLink> old, Relink());
    std::ranges::move(old, std::back_inserter(retired));
    return Ok{};
  }
  for (const Roster::Seat& seat : changes.joined) {
    const Result<> linked = Link({seat}, 0, state_.link_generation, links_);
    if (linked.ok()) continue;
    repairs.refusal = linked.error().message;
    roster_->Dismiss(seat.pid);
    RetireProcesses(links_, retired, {seat.pid});
  }
  return Ok{};
}

std::vector<Roster::Seat> Placement::Seats() const {
  if (roster_) return roster_->seats();
  if (traps_everyone_) return {{}};
  std::vector<Roster::Seat> seats;
  seats.reserve(options_.targets.size());
  for (const TargetProcess& target : options_.targets) seats.push_back({target.pid, target.pid});
  return seats;
}

// The program ignores the links of a generation that is yet to come.
Result<> Placement::Link(const std::vector<Roster::Seat>& seats, uint32_t first_site,
                         uint32_t generation, std::vector<UprobeLink>& links) {
  const size_t per_process = sites_.size() - first_site +
                             std::count_if(sites_.begin() + first_site, sites_.end(),
                                           [](const ProbeSite& site) { return site.may_fault; });
  // All or none, since those that were placed in vain would be slow to remove.
  PMUD_TRY(options_.probe_budget.Take(per_process * seats.size()));
  std::vector<uint64_t> refused;
  for (const auto& [pid, task] : seats) {
    PMUD_ASSIGN(const Share share, options_.probe_budget.Take(per_process));
    // The kernel runs the newest probe of an instruction first, and touching must come first.
    std::map<std::tuple<bool, int, bool>, std::vector<Uprobe>> batches;
    for (uint32_t index = first_site; index < sites_.size(); ++index) {
      if (removed_.contains(index)) continue;
      const ProbeSite& site = sites_[index];
      const Uprobe probe{site.offset, PMUD_COOKIE(index, pid, generation), site.semaphore};
      const bool is_return = site.role.exit == PMUD_EXIT_URETPROBE;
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
  if (roster_) {
    std::vector<UprobeLink> misplaced;
    RetireProcesses(links, misplaced, roster_->Confirm(seats));
  }
  for (const uint64_t cookie : refused) removed_.insert(PMUD_COOKIE_PROBE(cookie));
  return Ok{};
}

// Makes new links and switches to them. Returns the old ones, which may now be closed.
Result<std::vector<UprobeLink>> Placement::Relink() {
  std::vector<UprobeLink> links;
  PMUD_TRY(Link(Seats(), 0, state_.link_generation + 1, links));
  ++std::atomic_ref(state_.link_generation);
  return std::exchange(links_, std::move(links));
}

}  // namespace pmud
