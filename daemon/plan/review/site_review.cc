#include "daemon/plan/review/site_review.h"

#include "common/limits.h"
#include "common/text.h"
#include "daemon/plan/review/shadow_stacks.h"

namespace pmud {
namespace {

std::string SeveralOf(const std::set<std::string>& names) {
  return Several({names.begin(), names.end()});
}

std::vector<pid_t> TraceableProcesses(const Rights& rights) {
  std::vector<pid_t> pids;
  for (const pid_t pid : ListProcesses()) {
    if (rights.MayTrace(pid).ok()) pids.push_back(pid);
  }
  return pids;
}

}  // namespace

SiteReview::SiteReview(const CodeFile& file, std::string label, const ReviewedTargets& targets,
                       const Rights& rights)
    : file_(file),
      label_(std::move(label)),
      target_count_(targets.all.size()),
      running_code_(file, targets.all.empty() ? TraceableProcesses(rights) : targets.running,
                    rights) {
  if (MachineHasShadowStacks()) {
    shadow_stack_user_ =
        FindShadowStackUser(targets.all.empty() ? TraceableProcesses(rights) : targets.all);
  }
}

Task<std::unique_ptr<SiteReview>> SiteReview::Begin(const CodeFile& file, std::string label,
                                                    const ReviewedTargets& targets,
                                                    const Rights& rights, Workers& workers) {
  std::unique_ptr<SiteReview> review;
  const std::function<void()> job = [&] {
    review.reset(new SiteReview(file, label, targets, rights));
  };
  co_await workers.Run(job);
  co_return review;
}

// Returns a process that has changed the code from the function's start to the end of the probed
// instruction, or at one of its exits.
std::optional<pid_t> SiteReview::WhoPatched(const sym::Site& site, const sym::Body* body) const {
  // The daemon does not decode instructions, so it assumes the longest that there can be.
  constexpr uint64_t kMaxInstructionBytes = 15;
  const uint64_t first_byte = site.offset() - site.moved_by();
  const uint64_t last_byte = site.offset() + kMaxInstructionBytes - 1;
  const std::optional<pid_t> at_entry = running_code_.WhoChanged(first_byte, last_byte);
  if (at_entry || body == nullptr) return at_entry;
  for (const sym::Exit& exit : body->exits()) {
    const std::optional<pid_t> at_exit = running_code_.WhoChanged(exit.offset(), exit.offset());
    if (at_exit) return at_exit;
  }
  return std::nullopt;
}

Result<> SiteReview::Admit(const sym::Site& site, const sym::Body* body) {
  if (const std::optional<pid_t> patcher = WhoPatched(site, body)) {
    return Fail(
        "process {} has changed that code in its memory, as a hooking library does, and a probe "
        "would corrupt it. Probe a function that calls it.",
        *patcher);
  }
  if (site.is_call() && shadow_stack_user_) {
    return Fail(
        "it is at a call, and a probe there would kill process {}, which has a shadow stack. Run "
        "the program without glibc.cpu.hwcaps=SHSTK, or probe what it calls.",
        *shadow_stack_user_);
  }
  const std::map<pid_t, std::string_view> out_of_reach = running_code_.OutOfReach(site.offset());
  const bool misses_every_target = target_count_ > 0 && out_of_reach.size() == target_count_;
  if (misses_every_target) {
    const auto& [pid, reason] = *out_of_reach.begin();
    return Fail("process {} {}. No probe reaches it there. Start the program without that setting.",
                pid, reason);
  }

  const std::string function = site.function().substr(0, kMaxNameBytes);
  for (const auto& [pid, reason] : out_of_reach) {
    MissedCalls& missed = missed_by_reason_[reason];
    missed.functions.insert(function);
    missed.pids.insert(std::to_string(pid));
  }
  if (site.is_call() && MachineHasShadowStacks()) functions_probed_at_calls_.insert(function);
  if (!site.exported_as().empty() && target_count_ > 0)
    function_by_exported_symbol_[site.exported_as()] = function;
  return Ok{};
}

Task<std::vector<std::string>> SiteReview::Notices(LoadedFiles& loaded) {
  std::vector<std::string> notices;
  for (const auto& [reason, missed] : missed_by_reason_) {
    notices.push_back(fmt::format("{}: calls of {} are missed in process {}, which {}.", label_,
                                  SeveralOf(missed.functions), SeveralOf(missed.pids), reason));
  }
  if (!functions_probed_at_calls_.empty()) {
    notices.push_back(fmt::format(
        "{}: the probe on {} is at a call. That would kill a process which turns on a shadow stack "
        "later.",
        label_, SeveralOf(functions_probed_at_calls_)));
  }
  co_await AddInterpositionNotices(loaded, notices);
  co_return notices;
}

// Tells of the probed functions that a file earlier in the loader's order defines too.
Task<> SiteReview::AddInterpositionNotices(LoadedFiles& loaded, std::vector<std::string>& notices) {
  std::set<std::string> symbols;
  for (const auto& [symbol, function] : function_by_exported_symbol_) symbols.insert(symbol);
  const LoadedFiles::Definers definers = co_await loaded.FindDefinersBefore(file_, symbols);

  std::map<std::string, std::set<std::string>> functions_by_definer;
  for (const auto& [symbol, files] : definers)
    functions_by_definer[files.front()->path()].insert(function_by_exported_symbol_[symbol]);
  for (const auto& [path, functions] : functions_by_definer) {
    notices.push_back(fmt::format(
        "{}: the target takes {} from {}, so only calls that are passed on from there are hits. "
        "Probe that file to see them all.",
        label_, SeveralOf(functions), path));
  }
}

}  // namespace pmud
