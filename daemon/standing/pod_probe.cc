#include "daemon/standing/pod_probe.h"

#include <algorithm>
#include <set>

#include "daemon/standing/probe_request.h"

namespace pmud {
namespace {

constexpr uint64_t kLookNs = 400 * kNsPerMs;
// Prometheus gets this long to scrape the last counts of a container that is gone.
constexpr uint64_t kKeepTotalsNs = 600 * kNsPerSecond;
// A node runs at most 110 pods, unless it is set up for more.
constexpr size_t kMaxProbedContainers = 256;

constexpr Metric kContainers{"pmud_probe_containers", "gauge",
                             "The containers that a standing probe of pods is attached to."};

}  // namespace

PodProbe::PodProbe(ProbeConfig own_config, LabelSelector selector,
                   std::shared_ptr<Services> own_services, Waiter waiter)
    : StandingProbe(std::move(own_config), std::move(own_services), std::move(waiter)),
      finder_(std::move(selector)) {}

Task<Result<>> PodProbe::AttachWhatIsDue() {
  if (NowNs() < next_look_ns_) co_return state_;
  next_look_ns_ = NowNs() + kLookNs;
  Result<std::vector<MatchingContainer>> matches;
  const std::function<void()> look = [&] { matches = finder_.Look(); };
  co_await services().workers.Run(look);
  if (!matches.ok()) {
    state_ = matches.error();
    co_return state_;
  }
  NoteMatches(*matches);
  for (auto& [cgroup, run] : runs_) {
    if (run.is_attached || NowNs() < run.next_try_ns || is_stopping()) continue;
    const Result<> attached = co_await Attach(run);
    run.error = attached.ok() ? "" : attached.error().message;
  }
  state_ = FirstProblem();
  co_return state_;
}

void PodProbe::NoteMatches(const std::vector<MatchingContainer>& matches) {
  std::set<uint64_t> present;
  for (const MatchingContainer& container : matches) {
    present.insert(container.cgroup);
    runs_.try_emplace(container.cgroup, ContainerRun{container});
  }
  std::erase_if(runs_, [&](const auto& entry) {
    return !present.contains(entry.first) && !entry.second.is_attached;
  });
  const uint64_t now_ns = NowNs();
  for (const auto& [cgroup, run] : runs_) {
    const auto totals = totals_.find(run.container.name);
    if (totals != totals_.end()) totals->second.last_seen_ns = now_ns;
  }
  std::erase_if(totals_, [&](const auto& entry) {
    return now_ns - entry.second.last_seen_ns > kKeepTotalsNs;
  });
}

Task<Result<>> PodProbe::Attach(ContainerRun& run) {
  run.next_try_ns = NowNs() + kScanNs;
  std::optional<FileOfContainer> found;
  const std::function<void()> find = [&] { found = FindFileOf(run.container, config().file); };
  co_await services().workers.Run(find);
  // That is usual for a sidecar.
  if (!found) co_return Ok{};
  run.has_had_file = true;
  if (AttachmentKeys().size() == kMaxProbedContainers)
    co_return Fail("over {} containers match. Narrow the selector.", kMaxProbedContainers);

  run.next_try_ns = NowNs() + kRetryNs;
  const AttachmentKey key{.file = InodeOf(StatusOf(found->inside.file.get())),
                          .cgroup = run.container.cgroup};
  const std::string where =
      fmt::format("{} of {}", found->inside.path, WholeName(run.container.name));
  PMUD_CO_ASSIGN(TracePlan plan, co_await PlanStandingProbeInContainer(
                                     config(), run.container, *std::move(found), services()));
  PMUD_CO_TRY(co_await StartAttachment(key, std::move(plan), TotalsOf(run.container.name), where));
  run.is_attached = IsAttached(key);
  co_return Ok{};
}

ProbeTotals& PodProbe::TotalsOf(const ContainerName& name) {
  const std::string labels = Label("namespace", name.pod_namespace) + Label("pod", name.pod) +
                             Label("container", name.container);
  const auto [kept, is_new] =
      totals_.try_emplace(name, Totals{ProbeTotals(config(), labels), NowNs()});
  return kept->second.totals;
}

// A container that lacks the file is no problem, so long as another in its pod has it.
Result<> PodProbe::FirstProblem() const {
  if (!finder_.problem().empty())
    return Fail("the container runtime could not be asked ({}).", finder_.problem());
  std::map<std::string, bool> pod_has_file;
  for (const auto& [cgroup, run] : runs_) {
    const ContainerName& name = run.container.name;
    if (!run.error.empty()) return Fail("in {}: {}", WholeName(name), run.error);
    pod_has_file[WholeName({"", name.pod, name.pod_namespace})] |= run.has_had_file;
  }
  for (const auto& [pod, has_file] : pod_has_file) {
    if (!has_file) return Fail("no container of {} has {}.", pod, config().file);
  }
  return Ok{};
}

void PodProbe::OnDetached(const AttachmentKey& key) {
  ContainerRun& run = runs_.at(key.cgroup);
  run.is_attached = false;
  run.has_stopped = ProcessesOfCgroup(run.container.cgroup_folder).empty();
  // The session may have ended for going over max_rate, so it is not started again at once.
  run.next_try_ns = NowNs() + kRetryNs;
}

// It is up on a node that has no matching pod, since nothing is missed there.
bool PodProbe::IsUp() const {
  const auto is_left_out = [](const auto& entry) {
    const ContainerRun& run = entry.second;
    return run.has_had_file && !run.is_attached && !run.has_stopped;
  };
  const auto is_paused = [this](const AttachmentKey& key) { return IsPaused(key); };
  return state_.ok() && std::ranges::none_of(runs_, is_left_out) &&
         std::ranges::none_of(AttachmentKeys(), is_paused);
}

void PodProbe::WriteOwn(const std::string& label, Exposition& out) const {
  out.Add(kContainers, label, AttachmentKeys().size());
  for (const auto& [name, kept] : totals_) kept.totals.Write(out);
}

}  // namespace pmud
