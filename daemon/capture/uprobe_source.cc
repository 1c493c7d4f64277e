// The source of hits that is made of uprobes.
//
// Probes are placed for the targets alone where that is exact, and otherwise for every process,
// with the BPF program telling the targets from the rest.
#include <algorithm>
#include <atomic>
#include <map>
#include <set>

#include "common/clock.h"
#include "common/process.h"
#include "daemon/capture/hit_source.h"
#include "daemon/capture/programs.h"
#include "daemon/capture/ring_reader.h"
#include "daemon/capture/uprobe_links.h"
#include "daemon/capture/write_guard.h"

namespace pmud {
namespace {

bool IsZombie(pid_t pid) {
  const Result<std::string> state = ReadStatusField(pid, "State");
  return !state.ok() || state->starts_with('Z');
}

bool HasExited(pid_t pid) {
  const Result<Fd> pidfd = OpenPidfd(pid);
  return !pidfd.ok() || IsReadable(pidfd->get());
}

// What is no longer in use. The links go first, so that a writer waits until they have.
struct Retired {
  std::vector<WriteGuard> guards;
  std::vector<UprobeLink> links;
};

class UprobeSource final : public HitSource {
 public:
  UprobeSource(CaptureOptions options, std::unique_ptr<Programs> programs,
               std::unique_ptr<RingReader> ring)
      : options_(std::move(options)), programs_(std::move(programs)), ring_(std::move(ring)) {}

  Result<std::vector<uint32_t>> Attach() override {
    for (const pid_t pid : options_.ignored) Ignore(pid);
    for (const TargetProcess& target : options_.targets) {
      PMUD_TRY(
          GiveRole(target.pid, target.from_exec ? PMUD_ROLE_TARGET_FROM_EXEC : PMUD_ROLE_TARGET));
    }
    if (options_.follow) PMUD_TRY(AddDescendants());
    // A filter cannot hang on a main thread that has exited.
    traps_everyone_ = options_.targets.empty() || options_.follow ||
                      std::any_of(options_.targets.begin(), options_.targets.end(),
                                  [](const TargetProcess& target) { return IsZombie(target.pid); });
    PMUD_TRY(RemoveTwins());
    for (const ProbeSite& site : options_.sites) guards_.try_emplace(site.file, site.file);
    const std::set<uint32_t> twins = removed_;
    PMUD_TRY(Relink());
    std::vector<uint32_t> refused;
    std::set_difference(removed_.begin(), removed_.end(), twins.begin(), twins.end(),
                        std::back_inserter(refused));
    return refused;
  }

  Result<> Arm() override {
    PMUD_TRY(programs_->StartCounting());
    std::atomic_ref(state().armed) = 1;
    return Ok{};
  }

  void Mute() override { std::atomic_ref(state().armed) = 0; }
  void Detach() override {
    programs_->Unhook();
    links_.clear();
    guards_.clear();
  }

  bool NeedsRepair() const override {
    const auto has_writer = [](const auto& entry) { return entry.second.HasWriter(); };
    return FilterBroke() || std::atomic_ref(state().runaways) != runaways_seen_ || SweepIsDue() ||
           std::any_of(guards_.begin(), guards_.end(), has_writer);
  }

  Result<Repairs> Repair() override {
    Repairs repairs{.widened = FilterBroke()};
    if (repairs.widened) traps_everyone_ = true;
    runaways_seen_ = std::atomic_ref(state().runaways);
    for (const uint32_t probe : programs_->ReadRunaways()) {
      if (removed_.insert(probe).second) repairs.runaways.push_back(probe);
    }
    auto retired = std::make_shared<Retired>();
    repairs.overwritten = RemoveOverwritten(retired->guards);

    const bool removed_any = !repairs.runaways.empty() || !repairs.overwritten.empty();
    if (repairs.widened || (options_.use_uprobe_multi && removed_any)) {
      PMUD_ASSIGN(retired->links, Relink());
    } else if (removed_any) {  // each link has one probe
      for (UprobeLink& link : std::exchange(links_, {})) {
        (removed_.contains(PMUD_COOKIE_PROBE(link.cookie)) ? retired->links : links_)
            .push_back(std::move(link));
      }
    }
    if (SweepIsDue()) PMUD_TRY(SweepHeirs());
    repairs.none_left = removed_.size() == options_.sites.size();
    repairs.clean_up = [retired] { retired->links.clear(); };
    return repairs;
  }

  bool traps_everyone() const override { return traps_everyone_; }

  void Ignore(pid_t pid) override {
    const auto is_it = [pid](const TargetProcess& target) { return target.pid == pid; };
    if (std::any_of(options_.targets.begin(), options_.targets.end(), is_it)) return;
    // With no room in the table the process is traced, which is wasteful but not wrong.
    (void)GiveRole(pid, PMUD_ROLE_IGNORED);
  }

  size_t CountLiveTargets() const override {
    return programs_->ProcessesWith(PMUD_ROLE_TARGET).size();
  }

  bool Read(HitHandler& handler) override { return ring_->Read(handler); }
  int wake_fd() const override { return programs_->ring_map(); }
  void AskToBeWoken() override { std::atomic_ref(state().reader_woken) = 0; }

  Result<uint64_t> StampOf(int file) override {
    PMUD_ASSIGN(const Programs::FileIdentity identity, programs_->Identify(file));
    return identity.stamp;
  }
  void Teach(const pmud_rule& rule) override { programs_->Teach(rule); }

  Totals ReadTotals() const override {
    Totals totals{.groups = programs_->ReadGroups()};
    totals.by_probe = programs_->ReadTallies();  // last, so that it has every hit in the groups
    totals.untraced_children = std::atomic_ref(state().untraced_children);
    totals.unfollowed_children = std::atomic_ref(state().unfollowed_children);
    if (options_.max_rate > 0) totals.runaways = programs_->ReadRunaways();
    return totals;
  }

 private:
  pmud_state& state() const { return programs_->state(); }

  bool FilterBroke() const {
    const uint64_t harmless = options_.use_uprobe_multi ? PMUD_FILTER_PRIVILEGED_EXEC : 0;
    return !traps_everyone_ && (std::atomic_ref(state().pid_filter_broke) & ~harmless) != 0;
  }

  Result<> GiveRole(pid_t pid, pmud_role role) {
    PMUD_TRY(programs_->SetRole(pid, role));
    // An exit before now went unseen, and the pid must not pass its role on.
    return HasExited(pid) ? programs_->SetRole(pid, PMUD_ROLE_NONE) : Ok{};
  }

  // The kernel adds the children of a known process from the moment it is known. Those born before
  // that are found by the next scan.
  Result<> AddDescendants() {
    constexpr int kMaxScans = 4;  // a family that keeps forking is by now followed by the kernel
    std::vector<pid_t> roots;
    for (const TargetProcess& target : options_.targets) {
      if (!target.from_exec) roots.push_back(target.pid);
    }
    std::set<pid_t> known(options_.ignored.begin(), options_.ignored.end());
    bool found_more = !roots.empty();
    for (int scan = 0; scan < kMaxScans && std::exchange(found_more, false); ++scan) {
      for (const pid_t pid : ListDescendants(roots)) {
        if (!known.insert(pid).second) continue;
        PMUD_TRY(GiveRole(pid, PMUD_ROLE_TARGET));
        found_more = true;
      }
    }
    return Ok{};
  }

  // Two containers of one image have different files to stat, and one inode to the probes.
  Result<> RemoveTwins() {
    std::map<int, uint64_t> inodes;
    std::set<std::pair<uint64_t, uint64_t>> taken;
    for (uint32_t probe = 0; probe < options_.sites.size(); ++probe) {
      const ProbeSite& site = options_.sites[probe];
      if (!inodes.contains(site.file)) {
        PMUD_ASSIGN(const Programs::FileIdentity identity, programs_->Identify(site.file));
        inodes[site.file] = identity.inode;
      }
      if (!taken.emplace(inodes[site.file], site.offset).second) removed_.insert(probe);
    }
    return Ok{};
  }

  std::vector<uint32_t> RemoveOverwritten(std::vector<WriteGuard>& retired) {
    std::vector<uint32_t> firsts;
    for (uint32_t probe = 0; probe < options_.sites.size(); ++probe) {
      const int file = options_.sites[probe].file;
      const auto guard = guards_.find(file);
      const bool is_new_file = probe == 0 || options_.sites[probe - 1].file != file;
      if (is_new_file && guard != guards_.end() && guard->second.HasWriter()) {
        retired.push_back(std::move(guards_.extract(guard).mapped()));
        firsts.push_back(probe);
      }
    }
    for (uint32_t probe = 0; probe < options_.sites.size(); ++probe) {
      if (!guards_.contains(options_.sites[probe].file)) removed_.insert(probe);
    }
    return firsts;
  }

  // A perf event takes its breakpoint out of a process that it is not for at the first hit there. A
  // multi link does not, but removing any link makes the kernel do so for all of that link's
  // probes.
  bool SweepIsDue() const {
    return options_.use_uprobe_multi && !traps_everyone_ && NowNs() > next_sweep_ns_ &&
           std::atomic_ref(state().untraced_children) != children_swept_;
  }

  Result<> SweepHeirs() {
    children_swept_ = std::atomic_ref(state().untraced_children);
    next_sweep_ns_ = NowNs() + kNsPerSecond;
    const std::vector<pid_t> heirs = programs_->ProcessesWith(PMUD_ROLE_HEIR);
    for (const pid_t pid : heirs) PMUD_TRY(programs_->SetRole(pid, PMUD_ROLE_NONE));
    std::vector<UprobeLink> brief;
    return heirs.empty() ? Ok{} : AddNextGeneration(brief);
  }

  // The program ignores these links until the generation is raised.
  Result<> AddNextGeneration(std::vector<UprobeLink>& links) {
    const uint32_t generation = state().link_generation + 1;
    std::vector<pid_t> pids{0};
    if (!traps_everyone_) {
      pids.clear();
      for (const TargetProcess& target : options_.targets) pids.push_back(target.pid);
    }
    std::vector<uint64_t> refused;
    for (const pid_t pid : pids) {
      std::map<int, std::vector<Uprobe>> by_file;
      for (uint32_t probe = 0; probe < options_.sites.size(); ++probe) {
        if (removed_.contains(probe)) continue;
        const ProbeSite& site = options_.sites[probe];
        by_file[site.file].push_back({site.offset, PMUD_COOKIE(probe, pid, generation)});
      }
      for (const auto& [file, probes] : by_file) {
        const UprobeBatch batch{programs_->probe_program(), options_.use_uprobe_multi, file, pid};
        Result<> attached = AttachUprobes(batch, probes, links, refused);
        if (!attached.ok() && attached.error().code != ESRCH) return attached;
      }
    }
    for (const uint64_t cookie : refused) removed_.insert(PMUD_COOKIE_PROBE(cookie));
    return Ok{};
  }

  // Makes new links and switches to them. Returns the old ones, which may now be closed.
  Result<std::vector<UprobeLink>> Relink() {
    std::vector<UprobeLink> links;
    PMUD_TRY(AddNextGeneration(links));
    ++std::atomic_ref(state().link_generation);
    return std::exchange(links_, std::move(links));
  }

  const CaptureOptions options_;
  const std::unique_ptr<Programs> programs_;
  const std::unique_ptr<RingReader> ring_;
  std::map<int, WriteGuard> guards_;  // by file; they outlive the links
  std::vector<UprobeLink> links_;
  std::set<uint32_t> removed_;
  uint64_t runaways_seen_ = 0;
  uint64_t children_swept_ = 0;
  uint64_t next_sweep_ns_ = 0;
  bool traps_everyone_ = false;
};

}  // namespace

Result<std::unique_ptr<HitSource>> MakeUprobeSource(CaptureOptions options) {
  options.use_uprobe_multi = options.use_uprobe_multi && HasUprobeMulti();
  PMUD_ASSIGN(std::unique_ptr<Programs> programs, Programs::Load(options));
  PMUD_ASSIGN(std::unique_ptr<RingReader> ring,
              RingReader::Open(programs->ring_map(), options.counters.size()));
  return std::unique_ptr<HitSource>(
      std::make_unique<UprobeSource>(std::move(options), std::move(programs), std::move(ring)));
}

}  // namespace pmud
