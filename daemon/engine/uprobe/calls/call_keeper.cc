#include "daemon/engine/uprobe/calls/call_keeper.h"

#include <algorithm>

#include "common/clock.h"
#include "common/os/process.h"
#include "common/text.h"
#include "daemon/engine/uprobe/calibration.h"
#include "daemon/symbols/site_vetting.h"

namespace pmud {
namespace {

constexpr uint64_t kReviewNs = 500 * kNsPerMs;
constexpr int kMaxNotices = 20;

}  // namespace

Task<> CallKeeper::Tend() {
  for (const pmud_jump& jump : std::exchange(stream_.jumps(), {})) {
    const Result<> followed = co_await Follow(jump);
    if (!followed.ok() && notices_++ < kMaxNotices) {
      stream_.AddNotice(fmt::format("some calls end as tail-call, because pmud cannot follow {}.",
                                    followed.error().message));
    }
  }
  if (verdicts_.empty() && NowNs() > next_review_ns_) co_await Review(false);
}

Task<> CallKeeper::Close() {
  if (!stream_.has_enough()) co_await Review(true);
  is_closed_ = true;
}

bool CallKeeper::EndCalls() {
  source_.EndCalls(verdicts_);
  return verdicts_.empty();
}

Task<> CallKeeper::Review(bool is_last) {
  constexpr uint64_t kIdleForEachBusy = 20;
  const uint64_t began_ns = NowNs();
  std::vector<pmud_verdict> found;
  const std::function<void()> job = [&] { found = source_.ReviewCalls(is_last); };
  co_await services_.workers.Run(job);
  verdicts_.insert(verdicts_.end(), found.begin(), found.end());
  next_review_ns_ = NowNs() + std::max(kReviewNs, kIdleForEachBusy * (NowNs() - began_ns));
}

Task<Result<>> CallKeeper::Follow(pmud_jump jump) {
  const auto pid = static_cast<pid_t>(jump.pid);
  Result<std::vector<Mapping>> mappings = ReadCodeMappings(pid);
  if (!mappings.ok()) mappings = std::vector<Mapping>();
  const auto mapping = std::find_if(mappings->begin(), mappings->end(),
                                    [&](const Mapping& own) { return own.Contains(jump.address); });
  Result<Fd> descriptor = mapping != mappings->end()
                              ? services_.rights.As([&] { return OpenMappedFile(pid, *mapping); })
                              : Result<Fd>();
  const Result<uint64_t> stamp =
      descriptor.ok() ? source_.VersionOf(descriptor->get()) : Result<uint64_t>();
  const uint64_t offset = stamp.ok() ? jump.address - mapping->start + mapping->file_offset : 0;
  // The process is gone, or has other code there by now. Another may make the same jump.
  if (!stamp.ok() || pmud_target_key(*stamp, offset) != jump.key) {
    source_.ForgetJump(jump);
    co_return Ok{};
  }
  PMUD_CO_ASSIGN(const std::shared_ptr<CodeFile> file,
                 CodeFile::Adopt(*std::move(descriptor), mapping->path));
  PMUD_CO_ASSIGN(const ExitPlanner::Plan plan, co_await exits_.PlanJump(file, offset));
  PMUD_CO_TRY((co_await VetSites(plan.sites, services_.rights)).Context(Several(plan.followed)));
  Result<> outcome;
  const std::function<void()> job = [&] { outcome = source_.Follow(plan.sites, plan.targets); };
  co_await services_.workers.Run(job);
  if (!outcome.ok()) co_return std::move(outcome).Context(Several(plan.followed));
  if (!plan.followed.empty() && notices_++ < kMaxNotices) {
    stream_.AddNotice(fmt::format(
        "now following tail jumps to {}. Calls that jumped there earlier ended as tail-call.",
        Several(plan.followed)));
  }
  co_return Ok{};
}

Task<Result<pb::Returns>> CostOfProbes(const Instrumentation& capture, Services& services) {
  const bool with_uretprobes = capture.sites.front().action.has_uretprobe != 0;
  std::string key = with_uretprobes ? "uretprobes" : "exits";
  for (const CounterEvent& event : capture.counters) key += ' ' + event.name;
  if (const auto known = services.daemon_state.costs.find(key);
      known != services.daemon_state.costs.end())
    co_return known->second;

  Result<Overhead> overhead;
  const std::function<void()> job = [&] {
    overhead = MeasureOverhead(
        {.counters = capture.counters, .use_uprobe_multi = capture.use_uprobe_multi},
        with_uretprobes);
  };
  co_await services.workers.Run(job);
  if (!overhead.ok()) co_return overhead.error();
  services.workers.RunLater(std::move(overhead->clean_up));
  pb::Returns costs;
  const auto fill = [](const std::vector<uint64_t>& quantities, pb::Cost& cost) {
    cost.set_ns(quantities.front());
    cost.mutable_counters()->Add(quantities.begin() + 1, quantities.end());
  };
  fill(overhead->trap, *costs.mutable_trap());
  fill(overhead->step, *costs.mutable_step());
  // The trial's function is two instructions, and a probe on the exit sees only the first go by.
  for (const CounterEvent& event : capture.counters) {
    const uint64_t one = event.counts_user_instructions() ? 1 : 0;
    costs.mutable_missed_by_trap()->add_counters(with_uretprobes ? 2 * one : one);
    costs.mutable_missed_by_call()->add_counters(with_uretprobes ? 0 : one);
  }
  constexpr size_t kMaxKept = 256;
  if (services.daemon_state.costs.size() == kMaxKept) services.daemon_state.costs.clear();
  co_return services.daemon_state.costs[key] = costs;
}

}  // namespace pmud
