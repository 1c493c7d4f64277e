#include "daemon/server/diagnosis.h"

#include <algorithm>

#include "common/limits.h"
#include "common/os/process.h"
#include "common/quantities.h"
#include "common/text.h"

#include "daemon/engine/uprobe/calibration.h"
#include "daemon/engine/uprobe/kernel/uprobe_links.h"
#include "daemon/stacks/mappings/mapping_tracker.h"

namespace pmud {
namespace {

using Check = pb::Check;

void Add(pb::Diagnosis& diagnosis, const char* feature, const Result<std::string>& seen,
         Check::Outcome on_failure) {
  Check& check = *diagnosis.add_checks();
  check.set_feature(feature);
  check.set_outcome(seen.ok() ? Check::OUTCOME_WORKS : on_failure);
  check.set_detail(seen.ok() ? *seen : seen.error().message);
}

template <typename Test>
Result<Mapping> FindOwnMapping(Test test) {
  PMUD_ASSIGN(const std::vector<Mapping> mappings, ReadCodeMappings(getpid()));
  const auto found = std::find_if(mappings.begin(), mappings.end(), test);
  if (found == mappings.end()) return Fail("pmud cannot find its own code. Mount /proc.");
  return *found;
}

struct Witness : HitHandler {
  bool OnHit(const RawHit& hit) override {
    ++hits;
    has_stack = hit.copy != nullptr && hit.copy->LoadWord(hit.copy->registers()[PMUD_REG_SP]);
    has_counts = std::count(hit.counts.begin(), hit.counts.end(), PMUD_UNKNOWN_COUNT) == 0;
    return true;
  }

  int hits = 0;
  bool has_stack = false;
  bool has_counts = false;
};

// Takes one hit with these options, and says `success` if all of it arrived.
Result<std::string> TakeHit(Instrumentation options, std::initializer_list<const char*> events,
                            const char* success) {
  for (const char* name : events) {
    PMUD_ASSIGN(options.counters.emplace_back(), ParseCounterEvent(name));
  }
  if (options.settings.max_stack > 0) PMUD_TRY(MappingTracker::Start({getpid()}, false));

  PMUD_ASSIGN(Trial trial, Trial::Start(options));
  Trial::Call(0);
  Witness witness;
  trial.source().Read(witness);
  if (witness.hits == 0 || !witness.has_counts ||
      witness.has_stack != (options.settings.max_stack > 0)) {
    return Fail(
        "a trial hit did not arrive whole. Check for a security module or lockdown in dmesg.");
  }
  return std::string(success);
}

void TryKernel(const DaemonOptions& options, pb::Diagnosis& diagnosis) {
  Instrumentation plain{.use_uprobe_multi = options.use_uprobe_multi};
  const Result<std::string> probes = TakeHit(plain, {}, "a trial probe fired");
  Add(diagnosis, "probes", probes, Check::OUTCOME_BROKEN);
  if (!probes.ok()) return;

  Result<std::string> multi = std::string("thousands of probes attach and detach in milliseconds");
  if (!options.use_uprobe_multi || !HasUprobeMulti()) {
    multi = Fail(
        "each probe takes about 100 ms to remove, in the background. {}",
        HasUprobeMulti() ? "Start pmud without --no-uprobe-multi." : "Use Linux 6.10 or later.");
  }
  Add(diagnosis, "uprobe_multi", multi, Check::OUTCOME_LIMITED);
  Add(diagnosis, "software counters",
      TakeHit(plain, {"task-clock", "page-faults"}, "read task-clock and page-faults"),
      Check::OUTCOME_BROKEN);
  Add(diagnosis, "hardware counters",
      HasHardwareCounters()
          ? TakeHit(plain, {"cycles", "instructions"}, "read cycles and instructions")
          : Fail("this machine has no PMU. In a virtual machine, turn on its virtual PMU."),
      Check::OUTCOME_LIMITED);
  const Result<Overhead> calls = MeasureOverhead(plain, false);
  Add(diagnosis, "whole calls",
      calls.ok()
          ? Result<std::string>(fmt::format("paired a call; the probes add {} to its duration",
                                            FormatDuration(calls->trap[0])))
          : calls.error(),
      Check::OUTCOME_BROKEN);
  plain.settings.max_stack = kDefaultMaxStack;
  Add(diagnosis, "stacks", TakeHit(plain, {}, "copied a stack, and can follow mappings"),
      Check::OUTCOME_BROKEN);
}

// Returns whether libc has debug info.
Task<Result<bool>> TrySymbolizer(SymbolizerClient& symbolizer) {
  const auto is_libc = [](const Mapping& own) { return BaseName(own.path).starts_with("libc.so"); };
  PMUD_CO_ASSIGN(const Mapping libc, FindOwnMapping(is_libc));
  PMUD_CO_ASSIGN(Fd descriptor, OpenMappedFile(getpid(), libc));
  PMUD_CO_ASSIGN(const auto file, CodeFile::Adopt(std::move(descriptor), libc.path));
  sym::Question question;
  question.mutable_resolve()->set_where("malloc");
  question.mutable_resolve()->set_label("libc");
  PMUD_CO_TRY(co_await symbolizer.Ask(*file, std::move(question)));
  co_return !file->notes().lacks_debug_info;
}

}  // namespace

Task<pb::Diagnosis> Diagnose(Services& services) {
  pb::Diagnosis diagnosis;
  const std::function<void()> job = [&] { TryKernel(services.daemon_state.options, diagnosis); };
  co_await services.workers.Run(job);

  const Result<bool> has_debug_info = co_await TrySymbolizer(services.symbolizer);
  if (!has_debug_info.ok()) {
    Add(diagnosis, "symbols", has_debug_info.error(), Check::OUTCOME_BROKEN);
    co_return diagnosis;
  }
  Add(diagnosis, "symbols", std::string("resolved libc:malloc"), Check::OUTCOME_BROKEN);
  Result<std::string> lines = std::string("libc's frames have files, lines and inlined calls");
  if (!*has_debug_info) lines = Fail("libc's frames have no files or lines. Install libc6-dbg.");
  Add(diagnosis, "debug info", lines, Check::OUTCOME_LIMITED);
  co_return diagnosis;
}

}  // namespace pmud
