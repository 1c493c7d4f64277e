#include "daemon/session/trace_plan.h"

#include <sys/utsname.h>

#include <algorithm>
#include <bit>
#include <set>

#include "common/limits.h"
#include "common/process.h"
#include "common/text.h"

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
           {request.max_stack(), kMaxStackFrames, "frames a stack"},
           {request.buffer_bytes(), kMaxBufferBytes, "bytes of buffer"},
           {request.duration_ns(), kMaxDurationNs, "nanoseconds"}}) {
    if (limit.value > limit.most) {
      return Fail("{} {} are over the limit of {}. Ask for fewer.", WithCommas(limit.value),
                  limit.what, WithCommas(limit.most));
    }
  }
  return Ok{};
}

Result<> PlanCounters(const pb::TraceRequest& request, TracePlan& plan) {
  std::vector<std::string> names(request.events().begin(), request.events().end());
  if (names.empty() && request.default_events()) {
    names = {"cycles", "instructions"};
    if (!HasHardwareCounters() || !HaveFreeCounters(names)) {
      names = {"task-clock", "page-faults"};
      plan.notices.push_back(
          fmt::format("this machine has no {}, so the counters are task-clock and page-faults.",
                      HasHardwareCounters() ? "free hardware counters" : "PMU"));
    }
  }
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    if (!seen.insert(name).second) continue;
    PMUD_ASSIGN(plan.capture.counters.emplace_back(), ParseCounterEvent(name));
    plan.header.add_counters(name);
  }
  return Ok{};
}

Result<> PlanTargets(const pb::TraceRequest& request, const PassedFiles& passed,
                     const Services& services, TracePlan& plan) {
  std::set<pid_t> seen;
  for (const pb::Target& target : request.targets()) {
    PMUD_ASSIGN(Fd pidfd, passed.Descriptor(target.descriptor()));
    PMUD_ASSIGN(const pid_t pid, PidOfPidfd(pidfd.get()));
    if (pid == getpid() || pid == services.symbolizer.pid()) {
      return Fail("process {} is pmud, which cannot trace itself. Use a second pmud.", pid);
    }
    if (!seen.insert(pid).second) continue;
    plan.capture.targets.push_back({pid, target.from_exec()});
    plan.pidfds.push_back(std::move(pidfd));
  }
  plan.capture.follow = request.follow() && !seen.empty();
  return Ok{};
}

void PlanOutput(const pb::TraceRequest& request, CaptureOptions& capture) {
  capture.max_stack = request.max_stack();
  capture.sample_every = request.sample_every();
  capture.max_rate = request.max_rate();
  // The kernel cannot stop counting at exactly max_samples, so those hits all become records.
  if (request.has_count_by() && request.max_samples() == 0) {
    capture.by_pid = request.count_by().pid();
    capture.by_comm = request.count_by().comm();
    const bool needs_groups =
        capture.by_pid || capture.by_comm || capture.max_stack > 0 || !capture.counters.empty();
    capture.output = needs_groups ? PMUD_OUTPUT_GROUPS : PMUD_OUTPUT_TALLY;
  }
  uint64_t bytes = request.buffer_bytes() > 0 ? request.buffer_bytes() : kDefaultRingBytes;
  if (capture.output == PMUD_OUTPUT_TALLY) bytes = 0;
  capture.ring_bytes = std::bit_ceil(std::max<uint64_t>(bytes, sysconf(_SC_PAGESIZE)));
}

void FillHeader(const pb::TraceRequest& request, pb::Header& header) {
  header.set_max_stack(request.max_stack());
  header.set_no_inline(request.no_inline());
  header.set_sample_every(request.sample_every());
  utsname system{};
  uname(&system);
  pb::Origin& origin = *header.mutable_origin();
  origin.set_host(system.nodename);
  origin.set_kernel(system.release);
  origin.set_pmud_version(PMUD_VERSION);
  *origin.mutable_command() = request.command();
}

// The file's id and the offset. Names of one site are one probe, so that a call counts once.
using SiteSet = std::set<std::pair<uint64_t, uint64_t>>;

Result<> AddProbes(const pb::Spec& spec, const std::shared_ptr<CodeFile>& file,
                   const sym::Sites& sites, SiteSet& taken, TracePlan& plan) {
  for (const sym::Site& site : sites.sites()) {
    if (!taken.emplace(file->id(), site.offset()).second) continue;
    if (plan.probes.size() == kMaxProbes) {
      return Fail("the SPECs match more than the limit of {} functions. Narrow them.",
                  WithCommas(kMaxProbes));
    }
    plan.probes.push_back({file, site.moved_by()});
    plan.capture.sites.push_back({file->fd(), site.offset()});
    pb::Probe& probe = *plan.header.add_probes();
    probe.set_file(spec.label());
    probe.set_function(site.function());
    probe.set_path(file->path());
  }
  plan.notices.insert(plan.notices.end(), sites.notices().begin(), sites.notices().end());
  return Ok{};
}

}  // namespace

std::string TracePlan::ProbeName(uint32_t probe) const {
  const pb::Probe& named = header.probes(static_cast<int>(probe));
  return fmt::format("{}:{}", named.file(), named.function());
}

Task<Result<sym::Answer>> AskAboutSpec(const pb::Spec& spec, CodeFile& file, SpecQuestion kind,
                                       SymbolizerClient& symbolizer) {
  if (spec.where().size() > kMaxWhereBytes || spec.label().size() > kMaxNameBytes) {
    co_return Fail("a SPEC is too long: the limits are {} bytes for FILE and {} for WHERE",
                   kMaxNameBytes, kMaxWhereBytes);
  }
  sym::Question question;
  sym::Match& match =
      *(kind == SpecQuestion::kList ? question.mutable_list() : question.mutable_resolve());
  match.set_where(spec.where());
  match.set_label(spec.label());
  co_return co_await symbolizer.Ask(file, std::move(question));
}

Task<Result<TracePlan>> PlanTrace(const pb::TraceRequest& request, PassedFiles& passed,
                                  Services& services) {
  PMUD_CO_TRY(CheckLimits(request));
  TracePlan plan;
  plan.max_samples = request.max_samples();
  plan.duration_ns = request.duration_ns();
  plan.capture.use_uprobe_multi = services.options.use_uprobe_multi;
  PMUD_CO_TRY(PlanCounters(request, plan));
  PMUD_CO_TRY(PlanTargets(request, passed, services, plan));
  PlanOutput(request, plan.capture);
  FillHeader(request, plan.header);

  SiteSet taken;
  for (const pb::Spec& spec : request.specs()) {
    if (spec.files().empty()) co_return Fail("the SPEC for {} has no file", spec.label());
    for (const pb::File& named : spec.files()) {
      PMUD_CO_ASSIGN(const std::shared_ptr<CodeFile> file, passed.File(named));
      PMUD_CO_ASSIGN(
          const sym::Answer answer,
          co_await AskAboutSpec(spec, *file, SpecQuestion::kResolve, services.symbolizer));
      PMUD_CO_TRY(AddProbes(spec, file, answer.sites(), taken, plan));
    }
  }
  if (plan.probes.empty()) co_return Fail("the SPECs match nothing");
  for (const pb::File& named : request.expected_files()) {
    PMUD_CO_ASSIGN(plan.expected_files.emplace_back(), passed.File(named));
  }
  co_return plan;
}

}  // namespace pmud
