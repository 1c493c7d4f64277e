#include "daemon/engine/uprobe/calibration.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>

#include "common/os/process.h"

// These are written in assembly, so that the probed instructions are known. The labels must be
// global: on arm64 the linker gives all local labels of a section the same entry in the GOT.
extern "C" {
void PmudEmulatedEntry();
void PmudEmulatedExit();
void PmudSteppedEntry();
void PmudSteppedExit();
}
#ifdef __aarch64__
#define EMULATED "adr x9, .\n"
#define STEPPED "mov x9, x9\n"
#else
#define EMULATED "nop\n"
#define STEPPED "mov %eax, %eax\n"
#endif
// clang-format off
asm(".pushsection .text\n"
    ".globl PmudEmulatedEntry, PmudEmulatedExit, PmudSteppedEntry, PmudSteppedExit\n"
    ".balign 4\n"
    "PmudEmulatedEntry: " EMULATED
    "PmudEmulatedExit: ret\n"
    "PmudSteppedEntry: " STEPPED
    "PmudSteppedExit: ret\n"
    ".popsection");
// clang-format on

namespace pmud {
namespace {

constexpr std::array kEntries{PmudEmulatedEntry, PmudSteppedEntry};
constexpr std::array kExits{PmudEmulatedExit, PmudSteppedExit};
constexpr int kCallsPerFunction = 200;

Result<Mapping> FindOwnCode() {
  PMUD_ASSIGN(const std::vector<Mapping> mappings, ReadCodeMappings(getpid()));
  for (const Mapping& mapping : mappings) {
    if (mapping.Contains(reinterpret_cast<uintptr_t>(PmudEmulatedEntry))) return mapping;
  }
  return Fail("pmud cannot find its own code. Mount /proc.");
}

void AddOwnSites(int program, const Mapping& code, bool with_uretprobes, Instrumentation& plan) {
  const auto add = [&](void (*instruction)(), const pmud_site& action) {
    const uint64_t offset =
        reinterpret_cast<uintptr_t>(instruction) - code.start + code.file_offset;
    plan.sites.push_back({.file = program, .offset = offset, .action = action});
  };
  for (const auto entry : kEntries)
    add(entry, {.is_entry = 1, .has_uretprobe = static_cast<uint8_t>(with_uretprobes)});
  if (!plan.settings.returns) return;
  if (with_uretprobes) {
    for (const auto entry : kEntries) add(entry, {.exit = PMUD_EXIT_URETPROBE});
  } else {
    for (const auto exit : kExits) add(exit, {.exit = PMUD_EXIT_RETURN});
  }
}

uint64_t Median(std::vector<uint64_t> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// Collects what the calls of this thread have cost.
class CallReadings final : public EventSink {
 public:
  Next OnHit(const Hit& hit) override {
    if (hit.header.tid != static_cast<uint32_t>(gettid())) return Next::kKeepReading;
    // Only a call that was seen to return has a duration.
    if (hit.call_end->how != PMUD_ENDED_RETURN) return Next::kKeepReading;
    Series& series = by_probe_.at(hit.header.probe);
    series.durations_ns.push_back(hit.call_end->duration_ns);
    series.by_counter.resize(hit.counts.size());
    for (size_t i = 0; i < hit.counts.size(); ++i)
      series.by_counter[i].push_back(hit.counts[i] == PMUD_UNKNOWN_COUNT ? 0 : hit.counts[i]);
    return Next::kKeepReading;
  }

  Next OnStackDefinition(const HitHeader& /*header*/, const HitStack& /*stack*/) override {
    return Next::kKeepReading;
  }

  Result<Overhead::Cost> MedianCost(SelfTrace::Probe probe) const {
    const Series& series = by_probe_.at(probe);
    if (series.durations_ns.empty()) return Fail("no trial call was seen to return");
    Overhead::Cost cost{.ns = Median(series.durations_ns)};
    for (const std::vector<uint64_t>& counts : series.by_counter)
      cost.counters.push_back(Median(counts));
    return cost;
  }

 private:
  struct Series {
    std::vector<uint64_t> durations_ns;
    std::vector<std::vector<uint64_t>> by_counter;
  };

  std::array<Series, SelfTrace::kProbeCount> by_probe_;
};

// Noise may make a part of `cost` less than that of `base`. The excess is 0 then.
Overhead::Cost ExcessOver(const Overhead::Cost& base, Overhead::Cost cost) {
  cost.ns -= std::min(cost.ns, base.ns);
  for (size_t i = 0; i < cost.counters.size(); ++i)
    cost.counters[i] -= std::min(cost.counters[i], base.counters[i]);
  return cost;
}

}  // namespace

Result<SelfTrace> SelfTrace::Start(Instrumentation plan, SelfTraceOptions options) {
  SelfTrace trace;
  PMUD_ASSIGN(const Mapping code, FindOwnCode());
  PMUD_ASSIGN(trace.program_, OpenRegularFile("/proc/self/exe"));
  AddOwnSites(trace.program_.get(), code, options.with_uretprobes, plan);
  plan.targets = {{getpid()}};
  plan.settings.buffer_bytes = uint64_t{1} << 20;

  PendingRing ring = CreateRingInBackground(plan.settings.buffer_bytes);
  PMUD_ASSIGN(const std::shared_ptr<BpfThreadMonitor> threads,
              BpfThreadMonitor::Load(plan, BpfObject::Use::kCalibration));
  PMUD_ASSIGN(trace.tracer_, UprobeTracer::Load(std::move(plan), threads, std::move(ring),
                                                options.may_use_uprobe_multi));
  const std::array<uint32_t, 2> probes{kEmulated, kSingleStepped};
  PMUD_TRY(threads->Attach());
  PMUD_TRY(trace.tracer_->Attach(probes));
  PMUD_TRY(threads->StartCounting());
  trace.tracer_->programs().Arm();
  return trace;
}

void SelfTrace::Call(Probe probe) { kEntries.at(probe)(); }

Result<Overhead> MeasureOverhead(std::vector<CounterEvent> counters, SelfTraceOptions options) {
  // Two measurements at once would each pay for the other's probes.
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  Instrumentation plan{.counters = std::move(counters), .settings = {.returns = true}};
  PMUD_ASSIGN(SelfTrace trace, SelfTrace::Start(std::move(plan), options));
  for (const SelfTrace::Probe probe : {SelfTrace::kEmulated, SelfTrace::kSingleStepped}) {
    for (int i = 0; i < kCallsPerFunction; ++i) SelfTrace::Call(probe);
  }
  trace.tracer().programs().Disarm();
  // The session that asked for this is about to open the same counters.
  trace.tracer().threads().FreeCounters();

  CallReadings readings;
  trace.tracer().ring().Drain(readings);
  PMUD_ASSIGN(const Overhead::Cost emulated, readings.MedianCost(SelfTrace::kEmulated));
  PMUD_ASSIGN(const Overhead::Cost single_stepped, readings.MedianCost(SelfTrace::kSingleStepped));
  const auto clean_up = [kept = std::make_shared<SelfTrace>(std::move(trace))] {
    kept->tracer().Detach();
    kept->tracer().threads().Detach();
  };
  return Overhead{emulated, ExcessOver(emulated, single_stepped), clean_up};
}

}  // namespace pmud
