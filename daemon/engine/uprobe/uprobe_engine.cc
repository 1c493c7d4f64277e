// The source of hits that is made of uprobes.
#include <algorithm>
#include <atomic>

#include <set>

#include "common/os/process.h"
#include "daemon/engine/engine.h"
#include "daemon/engine/uprobe/calls/open_calls.h"
#include "daemon/engine/uprobe/placement/placement.h"
#include "daemon/engine/uprobe/ring/ring_reader.h"

namespace pmud {
namespace {

bool IsZombie(pid_t pid) {
  const Result<std::string> state = ReadStatusField(pid, "State");
  return !state.ok() || state->starts_with('Z');
}

class UprobeSource final : public HitSource {
 public:
  UprobeSource(Instrumentation options, std::unique_ptr<Programs> programs,
               std::unique_ptr<RingReader> ring)
      : options_(std::move(options)),
        programs_(std::move(programs)),
        ring_(std::move(ring)),
        placement_(options_, *programs_) {}

  Result<std::vector<uint32_t>> Attach() override {
    PMUD_TRY(OpenCounters(!options_.counters_are_optional));
    for (const pid_t pid : options_.ignored) Ignore(pid);
    for (const TargetProcess& target : options_.targets) {
      PMUD_TRY(
          GiveRole(target.pid, target.from_exec ? PMUD_ROLE_TARGET_FROM_EXEC : PMUD_ROLE_TARGET));
    }
    if (options_.settings.follow != 0) PMUD_TRY(AddDescendants());
    PMUD_TRY(programs_->AddJumpTargets(options_.jump_targets));
    // A filter cannot hang on a main thread that has exited.
    return placement_.Place(
        options_.targets.empty() || options_.settings.follow != 0 ||
        std::any_of(options_.targets.begin(), options_.targets.end(),
                    [](const TargetProcess& target) { return IsZombie(target.pid); }));
  }

  Result<> Arm() override {
    PMUD_TRY(programs_->StartCounting());
    std::atomic_ref(state().armed) = PMUD_ARMED;
    return Ok{};
  }

  void Mute() override {
    uint32_t armed = PMUD_ARMED;
    std::atomic_ref(state().armed)
        .compare_exchange_strong(armed, options_.settings.returns != 0 ? PMUD_CLOSING : PMUD_MUTED);
  }
  void FreeCounters() override { programs_->FreeCounters(); }
  void Detach() override {
    std::atomic_ref(state().armed) = PMUD_MUTED;
    programs_->FreeCounters();
    placement_.Remove();
    programs_->Unhook();
  }

  bool NeedsRepair() override { return placement_.NeedsRepair() || programs_->HasNewCpus(); }
  Result<Repairs> Repair() override {
    PMUD_ASSIGN(Repairs repairs, placement_.Repair());
    PMUD_TRY(OpenCounters(false));
    return repairs;
  }
  int alarm_fd() const override { return programs_->alarm_map(); }
  Repairs Unrepaired() const override { return placement_.Unrepaired(); }
  std::vector<std::string> TakeNotices() override { return std::exchange(notices_, {}); }
  bool MayHaveMissedExit(uint64_t entry_ns) const override {
    return entry_ns < placement_.whole_since_ns();
  }
  bool traps_everyone() const override { return placement_.traps_everyone(); }

  Result<> Follow(std::span<const ProbeSite> exits, std::span<const JumpTarget> targets) override {
    PMUD_TRY(placement_.Add(exits));
    return programs_->AddJumpTargets(targets);
  }
  void ForgetJump(const pmud_jump& jump) override { programs_->ForgetJumpTarget(jump.key); }

  std::vector<pmud_verdict> ReviewCalls(bool is_last) override {
    std::vector<pmud_verdict> verdicts =
        ReviewOpenCalls(*programs_, options_.rights.is_confined(), is_last);
    if (is_last) std::atomic_ref(state().armed) = PMUD_MUTED;
    return verdicts;
  }

  void EndCalls(std::deque<pmud_verdict>& verdicts) override {
    constexpr int kMaxAtOnce = 4096;
    for (int i = 0; i < kMaxAtOnce && !verdicts.empty(); ++i) {
      const Result<bool> ended = programs_->EndCall(verdicts.front());
      if (ended.ok() && !*ended) return;
      // After a failure the call stays in its table, where the next review finds it, if one comes.
      const uint64_t serial = verdicts.front().serial;
      if (!ended.ok() && std::atomic_ref(state().armed) == PMUD_MUTED) not_ended_.insert(serial);
      if (ended.ok()) not_ended_.erase(serial);
      verdicts.pop_front();
    }
  }

  void SetSlowestFloor(uint64_t ns) override { std::atomic_ref(state().slowest_floor_ns) = ns; }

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

  Result<uint64_t> VersionOf(int file) override {
    PMUD_ASSIGN(const Programs::FileIdentity identity, programs_->Identify(file));
    return identity.stamp;
  }
  void Teach(const pmud_rule& rule) override { programs_->Teach(rule); }

  Totals ReadTotals() const override {
    Totals totals{.groups = programs_->ReadGroups()};
    totals.by_probe = programs_->ReadTallies();  // last, so that it has every hit in the groups
    totals.untraced_children = std::atomic_ref(state().untraced_children);
    totals.unfollowed_children = std::atomic_ref(state().unfollowed_children);
    totals.trap_deaths = std::atomic_ref(state().trap_deaths);
    totals.privileged_execs = std::atomic_ref(state().privileged_execs);
    if (options_.rights.is_confined())
      totals.late_processes = std::atomic_ref(state().followed_children) + placement_.found_late();
    totals.calls_without_room = std::atomic_ref(state().calls_without_room);
    totals.calls_too_deep = std::atomic_ref(state().calls_too_deep);
    totals.calls_not_timed = std::atomic_ref(state().calls_not_timed);
    totals.calls_not_ended = not_ended_.size();
    if (options_.settings.max_rate > 0) totals.runaways = programs_->ReadRunaways();
    return totals;
  }

 private:
  pmud_state& state() const { return programs_->state(); }

  Result<> OpenCounters(bool must_succeed) {
    PMUD_ASSIGN(const std::vector<std::string> notices,
                programs_->OpenCounters(options_.counters, must_succeed));
    notices_.insert(notices_.end(), notices.begin(), notices.end());
    return Ok{};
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
        if (!known.insert(pid).second || !options_.rights.MayTrace(pid).ok()) continue;
        PMUD_TRY(GiveRole(pid, PMUD_ROLE_TARGET));
        found_more = true;
      }
    }
    return Ok{};
  }

  const Instrumentation options_;
  const std::unique_ptr<Programs> programs_;
  const std::unique_ptr<RingReader> ring_;
  Placement placement_;
  std::vector<std::string> notices_;
  std::set<uint64_t> not_ended_;  // the serials of calls
};

}  // namespace

Result<std::unique_ptr<HitSource>> MakeUprobeSource(Instrumentation options) {
  // The kernel drops a perf event, but not a link, when its process gains privileges.
  options.use_uprobe_multi =
      options.use_uprobe_multi && HasUprobeMulti() && !options.rights.is_confined();
  PMUD_ASSIGN(std::unique_ptr<Programs> programs, Programs::Load(options));
  PMUD_ASSIGN(std::unique_ptr<RingReader> ring,
              RingReader::Open(programs->ring_map(), options.counters.size(),
                               options.settings.kept_registers));
  return std::unique_ptr<HitSource>(
      std::make_unique<UprobeSource>(std::move(options), std::move(programs), std::move(ring)));
}

}  // namespace pmud
