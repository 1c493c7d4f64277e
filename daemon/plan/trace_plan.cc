#include "daemon/plan/trace_plan.h"

#include <algorithm>
#include <bit>
#include <set>

#include "common/limits.h"
#include "common/os/cgroups.h"
#include "common/text.h"
#include "daemon/plan/origin.h"
#include "daemon/plan/pair_plan.h"
#include "daemon/plan/probe_plan.h"
#include "daemon/plan/target_plan.h"
#include "daemon/symbols/site_vetting.h"
#include "trace/model.h"
#include "trace/why.h"

namespace pmud {
namespace {

// This holds half a second of hits with stacks, at full speed. Each megabyte delays the start of a
// trace by nearly 1 ms.
constexpr uint64_t kDefaultBufferBytes = uint64_t{32} << 20;

bool GroupsByContainer(const pb::Grouping& by) {
  return by.container() || by.pod() || by.pod_namespace();
}

Result<> CheckLimits(const pb::TraceRequest& request) {
  struct Limit {
    uint64_t value;
    uint64_t most;
    const char* what;
  };
  if (request.specs().empty()) return Fail("a trace needs a SPEC, such as libc:malloc");
  const std::vector<Limit> limits{
      {static_cast<uint64_t>(request.specs_size()), kMaxSpecs, "SPECs"},
      {static_cast<uint64_t>(request.under_size()), kMaxSpecs, "SPECs for --under"},
      {static_cast<uint64_t>(request.targets_size()), kMaxTargets, "target processes"},
      {static_cast<uint64_t>(request.cgroups_size()), kMaxTargetCgroups, "containers and pods"},
      {static_cast<uint64_t>(request.events_size()), kMaxCounters, "events"},
      {request.count_by().slowest(), kMaxSlowest, "slowest calls"},
      {request.max_stack(), kMaxStackFrames, "frames a stack"},
      {request.why().max_stack(), kMaxStackFrames, "frames a stack"},
      {request.buffer_bytes(), kMaxBufferBytes, "bytes of buffer"},
      {request.backlog_bytes(), kMaxBufferBytes, "bytes of backlog"},
      {static_cast<uint64_t>(request.expected_files_size()), kMaxDescriptorsPerConnection,
       "expected files"},
      {request.max_value_bytes(), kMaxValueBytes, "bytes a value"},
      {request.duration_ns(), kMaxDurationNs, "nanoseconds"}};
  for (const Limit& limit : limits) {
    if (limit.value > limit.most) {
      return Fail("{} {} are over the limit of {}. Ask for fewer.", WithCommas(limit.value),
                  limit.what, WithCommas(limit.most));
    }
  }
  // The names to group by are kept in the list of sessions, so they need a limit too.
  if (request.count_by().ByteSizeLong() > kMaxExpressionBytes)
    return Fail("the names to group by are over the limit of {} bytes.", kMaxExpressionBytes);
  if (!pb::Engine_IsValid(request.engine()))
    return Fail("this pmud does not have that engine. Is the client newer?");
  const bool needs_durations =
      request.slower_than_ns() > 0 || request.count_by().slowest() > 0 || request.has_why();
  if (needs_durations && !request.returns()) {
    return Fail("only whole calls have a duration. Ask for returns.");
  }
  if (request.progress() && (request.max_stack() == 0 || request.has_count_by()))
    return Fail("progress is reported only for single samples with stacks.");
  if (GroupsByContainer(request.count_by())) PMUD_TRY(CgroupRoot());
  return CheckPairsAndUnder(request);
}

// Cycles and instructions if they can be had, and otherwise two software counters.
std::vector<std::string> DefaultCounters(const Budget& budget, pb::Header& header) {
  std::vector<std::string> hardware{"cycles", "instructions"};
  if (!HasHardwareCounters() || !HaveFreeCounters(hardware)) {
    header.set_why_software_counters(HasHardwareCounters() ? "no free hardware counter" : "no PMU");
  } else if (!budget.Take(hardware.size()).ok()) {
    header.set_why_software_counters("your quota of hardware counters is in use");
  } else {
    return hardware;
  }
  return {"task-clock", "page-faults"};
}

// A call that has counters also gets its time on a CPU, for which a clock is added if there is
// room.
void PlanClock(TracePlan& plan) {
  std::vector<CounterEvent>& counters = plan.instrumentation.counters;
  const auto clock = std::ranges::find(counters, PMUD_COUNTER_CLOCK, &CounterEvent::source);
  if (clock != counters.end()) {
    plan.clock = clock - counters.begin();
  } else if (counters.size() < kMaxCounters) {
    plan.clock = counters.size();
    counters.push_back({"task-clock", PMUD_COUNTER_CLOCK});
  }
}

Result<> PlanCounters(const pb::TraceRequest& request, const Budget& budget, TracePlan& plan) {
  Instrumentation& instrumentation = plan.instrumentation;
  std::vector<std::string> names(request.events().begin(), request.events().end());
  if (names.empty() && request.default_events() && !PairsByKey(request)) {
    instrumentation.counters_are_optional = true;
    names = DefaultCounters(budget, plan.header);
  }
  std::set<std::string> seen;
  for (const std::string& name : names) {
    PMUD_ASSIGN(CounterEvent event, ParseCounterEvent(name));
    if (instrumentation.rights.is_confined()) {
      PMUD_ASSIGN(event, WithoutKernel(event));
    }
    const bool is_new = seen.insert(event.name).second;
    if (!is_new) continue;
    plan.header.add_counters(event.name);
    instrumentation.counters.push_back(std::move(event));
  }
  const size_t hardware_counters =
      std::ranges::count_if(instrumentation.counters, &CounterEvent::is_hardware);
  PMUD_ASSIGN(plan.counter_share, budget.Take(hardware_counters));
  if (request.returns() && !instrumentation.counters.empty()) PlanClock(plan);
  return Ok{};
}

// Has the engines add hits up where they happen, and send only the totals.
void PlanGrouping(const pb::TraceRequest& request, Instrumentation& instrumentation) {
  const pb::Grouping& by = request.count_by();
  HitSettings& settings = instrumentation.settings;
  const bool has_stacks = settings.max_stack > 0;
  settings.by_pid = by.pid() || by.tid();
  settings.by_tid = by.tid();
  settings.by_comm = by.comm();
  settings.by_cgroup = GroupsByContainer(by);
  settings.by_stack = has_stacks && !(by.ignores_stacks() && request.returns());
  settings.slowest_calls = by.slowest();

  const bool has_keys =
      settings.by_pid || by.comm() || settings.by_cgroup || has_stacks || !by.values().empty();
  const bool has_sums = !instrumentation.counters.empty() || request.returns() || !by.sum().empty();
  settings.output = has_keys || has_sums ? PMUD_OUTPUT_GROUPS : PMUD_OUTPUT_TALLY;
}

// The size is a power of two, and at least a page.
uint64_t BufferBytes(const pb::TraceRequest& request, pmud_output output) {
  const uint64_t page_bytes = sysconf(_SC_PAGESIZE);
  if (output == PMUD_OUTPUT_TALLY) return page_bytes;  // No hit is ever sent.
  uint64_t bytes = request.buffer_bytes();
  if (bytes == 0) bytes = std::max(kDefaultBufferBytes, 2 * request.max_value_bytes());
  return std::bit_ceil(std::max(bytes, page_bytes));
}

void PlanOutput(const pb::TraceRequest& request, Instrumentation& instrumentation) {
  HitSettings& settings = instrumentation.settings;
  settings.prefers_patches = request.engine() == pb::ENGINE_PATCH;
  settings.max_stack = request.max_stack();
  settings.takes_python = request.max_stack() > 0 && !request.native();
  settings.max_rate = request.max_rate();
  settings.max_value_bytes =
      request.max_value_bytes() > 0 ? request.max_value_bytes() : kDefaultValueBytes;
  settings.explains_calls = request.has_why();
  settings.why_max_stack = request.why().max_stack();
  // The session pairs hits by their keys, and for that it needs every one.
  if (!PairsByKey(request)) {
    settings.sample_every = request.sample_every();
    settings.returns = request.returns();
    settings.slower_than_ns = request.slower_than_ns();
    // An engine cannot stop counting at exactly max_samples, so with that limit it sends every hit.
    if (request.has_count_by() && request.max_samples() == 0)
      PlanGrouping(request, instrumentation);
  }
  settings.buffer_bytes = BufferBytes(request, settings.output);
  settings.buffer_is_default = request.buffer_bytes() == 0;
}

void FillListing(const pb::TraceRequest& request, TracePlan& plan) {
  constexpr int kMaxListedSpecs = 16;
  constexpr size_t kMaxListedBytes = 256;
  pb::SessionInfo& info = plan.listing.info;
  for (int i = 0; i < std::min(request.specs_size(), kMaxListedSpecs); ++i) {
    const std::string spec = request.specs(i).label() + ':' + request.specs(i).where();
    info.add_specs(spec.substr(0, kMaxListedBytes));
  }
  for (const TargetProcess& target : plan.instrumentation.targets) info.add_pids(target.pid);
  if (request.has_count_by()) *info.mutable_count_by() = request.count_by();
  info.set_max_stack(request.max_stack());
}

void FillHeader(const pb::TraceRequest& request, pb::Header& header) {
  header.set_max_stack(request.max_stack());
  header.set_no_inline(request.no_inline());
  header.set_sample_every(request.sample_every());
  if (request.returns()) header.mutable_returns();
  if (request.has_why()) {
    header.mutable_why()->set_max_stack(request.why().max_stack());
    header.mutable_why()->set_sample_period_ns(kWhySamplePeriodNs);
  }
  header.set_subject(request.subject());
  for (const pb::Spec& spec : request.under()) header.add_under(spec.label() + ':' + spec.where());
  header.set_engine(request.engine());
  header.set_reports_progress(request.progress());
  header.set_names_containers(CgroupRoot().ok());
  pb::Origin& origin = *header.mutable_origin();
  origin = ThisMachine();
  *origin.mutable_command() = request.command();
  *origin.mutable_invocation() = request.invocation();
}

}  // namespace

std::string TracePlan::ProbeName(uint32_t probe) const {
  return NameOf(header.probes(static_cast<int>(probe)));
}

std::shared_ptr<CodeFile> TracePlan::FileOf(int file) const {
  const auto found = files.find(file);
  if (found != files.end()) return found->second;
  // A tail jump has led there since the trace began.
  return exits->FileOf(file);
}

Task<Result<TracePlan>> PlanTrace(const pb::TraceRequest& request, Purpose purpose,
                                  PassedFiles& passed, Services& services) {
  PMUD_CO_TRY(CheckLimits(request));
  TracePlan plan;
  plan.max_samples = request.max_samples();
  plan.duration_ns = request.duration_ns();
  plan.grouping = request.count_by();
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
    PMUD_CO_ASSIGN(std::shared_ptr<CodeFile> file, passed.File(named));
    plan.expected_files.push_back(std::move(file));
  }
  PMUD_CO_TRY(co_await PlanProbes(request, purpose, passed, services, plan));
  if (purpose == Purpose::kTrace) {
    // This only checks the quota, to refuse before the work of loading. Engines take their share
    // later.
    PMUD_CO_TRY(services.quota.probes.Take(plan.instrumentation.sites.size()));
    PMUD_CO_TRY(co_await VetSites(plan.instrumentation.sites, services.rights));
  }
  co_return plan;
}

}  // namespace pmud
