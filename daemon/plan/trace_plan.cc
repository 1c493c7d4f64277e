#include "daemon/plan/trace_plan.h"

#include <algorithm>
#include <bit>
#include <set>

#include "common/limits.h"
#include "common/os/process.h"
#include "common/text.h"
#include "daemon/plan/origin.h"
#include "daemon/plan/probe_plan.h"
#include "daemon/symbols/site_vetting.h"
#include "trace/model.h"

namespace pmud {
namespace {

// Half a second of hits with stacks, at full speed. Each megabyte delays the start by nearly 1 ms.
constexpr uint64_t kDefaultRingBytes = uint64_t{32} << 20;

Result<> CheckLimits(const pb::TraceRequest& request) {
  struct Limit {
    uint64_t value;
    uint64_t most;
    const char* what;
  };
  if (request.specs().empty()) return Fail("a trace needs a SPEC, such as libc:malloc");
  for (const Limit& limit : std::initializer_list<Limit>{
           {static_cast<uint64_t>(request.specs_size()), kMaxSpecs, "SPECs"},
           {static_cast<uint64_t>(request.targets_size()), kMaxTargets, "target processes"},
           {static_cast<uint64_t>(request.events_size()), kMaxCounters, "events"},
           {request.count_by().slowest(), kMaxSlowest, "slowest calls"},
           {request.max_stack(), kMaxStackFrames, "frames a stack"},
           {request.buffer_bytes(), kMaxBufferBytes, "bytes of buffer"},
           {request.backlog_bytes(), kMaxBufferBytes, "bytes of backlog"},
           {static_cast<uint64_t>(request.expected_files_size()), kMaxDescriptorsPerConnection,
            "expected files"},
           {request.max_value_bytes(), kMaxValueBytes, "bytes a value"},
           {request.duration_ns(), kMaxDurationNs, "nanoseconds"}}) {
    if (limit.value > limit.most) {
      return Fail("{} {} are over the limit of {}. Ask for fewer.", WithCommas(limit.value),
                  limit.what, WithCommas(limit.most));
    }
  }
  // They are kept in the list of sessions.
  if (request.count_by().ByteSizeLong() > kMaxExpressionBytes)
    return Fail("the names to group by are over the limit of {} bytes.", kMaxExpressionBytes);
  if (!request.returns() && (request.slower_than_ns() > 0 || request.count_by().slowest() > 0)) {
    return Fail("only whole calls have a duration. Ask for returns.");
  }
  return Ok{};
}

Result<> PlanCounters(const pb::TraceRequest& request, const Budget& budget, TracePlan& plan) {
  std::vector<std::string> names(request.events().begin(), request.events().end());
  if (names.empty() && request.default_events()) {
    plan.instrumentation.counters_are_optional = true;
    names = {"cycles", "instructions"};
    if (!HasHardwareCounters() || !HaveFreeCounters(names)) {
      names = {"task-clock", "page-faults"};
      plan.notices.push_back(
          fmt::format("this machine has no {}, so the counters are task-clock and page-faults.",
                      HasHardwareCounters() ? "free hardware counters" : "PMU"));
    } else if (!budget.Take(names.size()).ok()) {
      names = {"task-clock", "page-faults"};
      plan.notices.emplace_back(
          "your quota of hardware counters is in use, so the counters are task-clock and "
          "page-faults.");
    }
  }
  std::set<std::string> seen;
  for (const std::string& name : names) {
    PMUD_ASSIGN(CounterEvent event, ParseCounterEvent(name));
    if (plan.instrumentation.rights.is_confined()) {
      PMUD_ASSIGN(event, WithoutKernel(event));
    }
    if (!seen.insert(event.name).second) continue;
    plan.header.add_counters(event.name);
    plan.instrumentation.counters.push_back(std::move(event));
  }
  std::vector<CounterEvent>& counters = plan.instrumentation.counters;
  PMUD_ASSIGN(plan.counter_share,
              budget.Take(std::ranges::count_if(counters, &CounterEvent::is_hardware)));
  if (!request.returns() || counters.empty()) return Ok{};
  const auto clock = std::find_if(counters.begin(), counters.end(), [](const CounterEvent& event) {
    return event.source == PMUD_COUNTER_CLOCK;
  });
  const size_t index = clock - counters.begin();
  if (index < kMaxCounters) plan.clock = index;
  if (index < kMaxCounters && index == counters.size())
    counters.push_back({"task-clock", PMUD_COUNTER_CLOCK});
  return Ok{};
}

Result<> PlanTargets(const pb::TraceRequest& request, const PassedFiles& passed,
                     const Services& services, TracePlan& plan) {
  std::set<pid_t> seen;
  for (const pb::Target& target : request.targets()) {
    PMUD_ASSIGN(Fd pidfd, passed.Descriptor(target.descriptor()));
    PMUD_ASSIGN(const pid_t pid, PidOfPidfd(pidfd.get()));
    PMUD_TRY(services.rights.MayTrace(pid));
    if (pid == getpid() || std::ranges::count(SymbolizerProcess::Running(), pid) > 0) {
      return Fail("process {} is pmud, which cannot trace itself. Use a second pmud.", pid);
    }
    if (!seen.insert(pid).second) continue;
    plan.instrumentation.targets.push_back({pid, target.from_exec()});
    plan.pidfds.push_back(std::move(pidfd));
  }
  if (request.has_cgroup()) {
    if (!seen.empty()) return Fail("a trace has either a cgroup or target processes");
    PMUD_ASSIGN(const Fd folder, passed.Descriptor(request.cgroup()));
    PMUD_ASSIGN(plan.instrumentation.settings.cgroup_id, CgroupIdOf(folder.get()));
    if (!services.rights.is_confined())
      plan.notices.emplace_back(
          "with --cgroup, other processes that run this code pay the trap too. They are not "
          "recorded.");
  }
  plan.instrumentation.settings.follow = static_cast<uint8_t>((request.follow() && !seen.empty()) ||
                                                              plan.instrumentation.finds_targets());
  if (plan.instrumentation.finds_targets()) {
    plan.notices.emplace_back(
        "only the processes that you could ptrace are traced, which may be none.");
  }
  return Ok{};
}

void PlanOutput(const pb::TraceRequest& request, Instrumentation& instrumentation) {
  HitSettings& settings = instrumentation.settings;
  settings.max_stack = request.max_stack();
  settings.sample_every = request.sample_every();
  settings.max_rate = request.max_rate();
  settings.max_value_bytes =
      request.max_value_bytes() > 0 ? request.max_value_bytes() : kDefaultValueBytes;
  settings.returns = static_cast<uint8_t>(request.returns());
  settings.slower_than_ns = request.slower_than_ns();
  // The kernel cannot stop counting at exactly max_samples, so those hits all become records.
  if (request.has_count_by() && request.max_samples() == 0) {
    const pb::Grouping& by = request.count_by();
    settings.by_pid = static_cast<uint8_t>(by.pid());
    settings.by_comm = static_cast<uint8_t>(by.comm());
    settings.by_stack =
        static_cast<uint8_t>(settings.max_stack > 0 && !(by.ignores_stacks() && request.returns()));
    settings.slowest_calls = by.slowest();
    const bool needs_groups = by.pid() || by.comm() || settings.max_stack > 0 ||
                              !instrumentation.counters.empty() || request.returns() ||
                              !by.values().empty() || !by.sum().empty();
    settings.output = needs_groups ? PMUD_OUTPUT_GROUPS : PMUD_OUTPUT_TALLY;
  }
  uint64_t bytes = request.buffer_bytes() > 0
                       ? request.buffer_bytes()
                       : std::max(kDefaultRingBytes, 2 * request.max_value_bytes());
  if (settings.output == PMUD_OUTPUT_TALLY) bytes = 0;
  settings.buffer_bytes = std::bit_ceil(std::max<uint64_t>(bytes, sysconf(_SC_PAGESIZE)));
}

void FillListing(const pb::TraceRequest& request, TracePlan& plan) {
  constexpr int kMaxListedSpecs = 16;
  constexpr size_t kMaxListedBytes = 256;
  pb::SessionInfo& info = plan.listing.info;
  for (int i = 0; i < std::min(request.specs_size(), kMaxListedSpecs); ++i)
    info.add_specs(
        (request.specs(i).label() + ':' + request.specs(i).where()).substr(0, kMaxListedBytes));
  for (const TargetProcess& target : plan.instrumentation.targets) info.add_pids(target.pid);
  if (request.has_count_by()) *info.mutable_count_by() = request.count_by();
  info.set_max_stack(request.max_stack());
}

void FillHeader(const pb::TraceRequest& request, pb::Header& header) {
  header.set_max_stack(request.max_stack());
  header.set_no_inline(request.no_inline());
  header.set_sample_every(request.sample_every());
  if (request.returns()) header.mutable_returns();
  header.set_subject(request.subject());
  pb::Origin& origin = *header.mutable_origin();
  origin = ThisMachine();
  *origin.mutable_command() = request.command();
  *origin.mutable_invocation() = request.invocation();
}

}  // namespace

std::string TracePlan::ProbeName(uint32_t probe) const {
  return NameOf(header.probes(static_cast<int>(probe)));
}

Task<Result<TracePlan>> PlanTrace(const pb::TraceRequest& request, Purpose purpose,
                                  PassedFiles& passed, Services& services) {
  PMUD_CO_TRY(CheckLimits(request));
  TracePlan plan;
  plan.max_samples = request.max_samples();
  plan.duration_ns = request.duration_ns();
  plan.grouping = request.count_by();
  plan.instrumentation.use_uprobe_multi = services.daemon_state.options.use_uprobe_multi;
  plan.instrumentation.rights = services.rights;
  plan.instrumentation.probe_budget = services.quota.probes;
  plan.instrumentation.table_budget = services.quota.tables;
  PMUD_CO_ASSIGN(plan.listing.quota_share, services.quota.sessions.Take(1));
  PMUD_CO_TRY(PlanCounters(request, services.quota.counters, plan));
  PMUD_CO_TRY(PlanTargets(request, passed, services, plan));
  PlanOutput(request, plan.instrumentation);
  if (purpose == Purpose::kTrace) {
    PMUD_CO_ASSIGN(plan.instrumentation.buffer_share,
                   services.quota.memory.Take(plan.instrumentation.settings.buffer_bytes));
  }
  FillHeader(request, plan.header);
  FillListing(request, plan);

  for (const pb::File& named : request.expected_files()) {
    PMUD_CO_ASSIGN(plan.expected_files.emplace_back(), passed.File(named));
  }
  PMUD_CO_TRY(co_await PlanProbes(request, purpose, passed, services, plan));
  if (purpose == Purpose::kTrace) {
    // Refused before the work of loading.
    PMUD_CO_TRY(services.quota.probes.Take(plan.instrumentation.sites.size()));
    PMUD_CO_TRY(co_await VetSites(plan.instrumentation.sites, services.rights));
  }
  co_return plan;
}

}  // namespace pmud
