#include "daemon/server/diagnosis.h"

#include <unistd.h>

#include "common/os/portable.h"
#include "common/os/process.h"
#include "common/os/system_lookup.h"
#include "common/text.h"
#include "daemon/engine/engine_factory.h"

namespace pmud {
namespace {

void AddCheck(const FeatureCheck& result, pb::Diagnosis& diagnosis) {
  pb::Check& check = *diagnosis.add_checks();
  check.set_feature(result.feature);
  if (result.outcome.ok()) {
    check.set_outcome(pb::Check::OUTCOME_WORKS);
    check.set_detail(*result.outcome);
  } else {
    check.set_outcome(result.is_optional ? pb::Check::OUTCOME_LIMITED : pb::Check::OUTCOME_BROKEN);
    check.set_detail(result.outcome.error().message);
  }
}

Result<std::shared_ptr<CodeFile>> OpenOwnLibc() {
  PMUD_ASSIGN(const std::vector<Mapping> mappings, ReadCodeMappings(getpid()));
  for (const Mapping& mapping : mappings) {
    if (!BaseName(mapping.path).starts_with("libc.so")) continue;
    PMUD_ASSIGN(Fd descriptor, OpenMappedFile(getpid(), mapping));
    return CodeFile::Adopt(std::move(descriptor), mapping.path);
  }
  return Fail("pmud cannot find its own code. Mount /proc.");
}

// A portable daemon's own libc is not the one that programs use. It stands in if the host has none.
Result<std::shared_ptr<CodeFile>> OpenLibc() {
  if (!IsPortable()) return OpenOwnLibc();
  const std::optional<std::string> path = LookUpFile("libc", InstalledLibraries);
  if (!path) return OpenOwnLibc();
  PMUD_ASSIGN(Fd descriptor, OpenRegularFile(*path));
  return CodeFile::Adopt(std::move(descriptor), *path);
}

// Resolves libc:malloc, and returns whether libc has debug info.
Task<Result<bool>> TrySymbolizer(SymbolizerClient& symbolizer) {
  PMUD_CO_ASSIGN(const std::shared_ptr<CodeFile> libc, OpenLibc());
  sym::Question question;
  question.mutable_resolve()->set_where("malloc");
  question.mutable_resolve()->set_label("libc");
  PMUD_CO_TRY(co_await symbolizer.Ask(*libc, std::move(question)));
  co_return !libc->notes().lacks_debug_info;
}

void AddSymbolChecks(const Result<bool>& has_debug_info, pb::Diagnosis& diagnosis) {
  if (!has_debug_info.ok()) {
    AddCheck({"symbols", has_debug_info.error()}, diagnosis);
    return;
  }
  AddCheck({"symbols", std::string("resolved libc:malloc")}, diagnosis);
  Result<std::string> lines = std::string("libc's frames have files, lines and inlined calls");
  if (!*has_debug_info) lines = Fail("libc's frames have no files or lines. Install libc6-dbg.");
  AddCheck({"debug info", lines, /*is_optional=*/true}, diagnosis);
}

}  // namespace

Task<pb::Diagnosis> Diagnose(Services& services) {
  const DaemonState& daemon = services.daemon_state;
  std::vector<FeatureCheck> features;
  const std::function<void()> check = [&] {
    features = daemon.engines->CheckFeatures(daemon.options);
  };
  co_await services.workers.Run(check);

  pb::Diagnosis diagnosis;
  for (const FeatureCheck& feature : features) AddCheck(feature, diagnosis);
  const Result<bool> has_debug_info = co_await TrySymbolizer(services.symbolizer);
  AddSymbolChecks(has_debug_info, diagnosis);
  co_return diagnosis;
}

}  // namespace pmud
