#include "daemon/plan/review/site_review.h"

#include "common/limits.h"
#include "common/text.h"
#include "daemon/plan/review/shadow_stacks.h"

namespace pmud {
namespace {

// The daemon does not decode, so it takes an instruction to be as long as one can be.
constexpr uint64_t kMaxInstructionBytes = 15;

std::string SeveralOf(const std::set<std::string>& names) {
  return Several({names.begin(), names.end()});
}

enum class Commands { kIncluded, kLeftOut };

// A command has yet to run its program, but it has its environment already.
std::vector<pid_t> ProcessesOf(const std::vector<TargetProcess>& targets, Commands commands,
                               const Rights& rights) {
  std::vector<pid_t> pids;
  for (const TargetProcess& target : targets) {
    if (!target.from_exec || commands == Commands::kIncluded) pids.push_back(target.pid);
  }
  if (!targets.empty()) return pids;
  for (const pid_t pid : ListProcesses()) {
    if (rights.MayTrace(pid).ok()) pids.push_back(pid);
  }
  return pids;
}

}  // namespace

SiteReview::SiteReview(const CodeFile& file, std::string label,
                       const std::vector<TargetProcess>& targets, const Rights& rights)
    : file_(file),
      label_(std::move(label)),
      target_count_(targets.size()),
      running_(file, ProcessesOf(targets, Commands::kLeftOut, rights), rights) {
  if (MachineHasShadowStacks())
    shadow_stack_user_ = FindShadowStackUser(ProcessesOf(targets, Commands::kIncluded, rights));
}

Task<std::unique_ptr<SiteReview>> SiteReview::Begin(const CodeFile& file, std::string label,
                                                    const std::vector<TargetProcess>& targets,
                                                    Services& services) {
  std::unique_ptr<SiteReview> review;
  const std::function<void()> job = [&] {
    review.reset(new SiteReview(file, label, targets, services.rights));
  };
  co_await services.workers.Run(job);
  co_return review;
}

Result<> SiteReview::Admit(const sym::Site& site, const sym::Body* body) {
  std::optional<pid_t> changer = running_.WhoChanged(site.offset() - site.moved_by(),
                                                     site.offset() + kMaxInstructionBytes - 1);
  for (int i = 0; body != nullptr && i < body->exits_size() && !changer; ++i)
    changer = running_.WhoChanged(body->exits(i).offset(), body->exits(i).offset());
  if (changer) {
    return Fail(
        "process {} has changed that code in its memory, as a hooking library does, and a probe "
        "would corrupt it. Probe a function that calls it.",
        *changer);
  }
  if (site.is_call() && shadow_stack_user_) {
    return Fail(
        "it is at a call, and a probe there would kill process {}, which has a shadow stack. Run "
        "the program without glibc.cpu.hwcaps=SHSTK, or probe what it calls.",
        *shadow_stack_user_);
  }
  const std::map<pid_t, std::string_view> out_of_reach = running_.OutOfReach(site.offset());
  if (target_count_ > 0 && out_of_reach.size() == target_count_) {
    const auto& [pid, reason] = *out_of_reach.begin();
    return Fail("process {} {}. No probe reaches it there. Start the program without that setting.",
                pid, reason);
  }

  const std::string name = site.function().substr(0, kMaxNameBytes);
  for (const auto& [pid, reason] : out_of_reach) {
    missed_[reason].functions.insert(name);
    missed_[reason].pids.insert(std::to_string(pid));
  }
  if (site.is_call() && MachineHasShadowStacks()) on_calls_.insert(name);
  if (!site.exported_as().empty() && target_count_ > 0) exported_[site.exported_as()] = name;
  return Ok{};
}

Task<std::vector<std::string>> SiteReview::Notices(LoadedFiles& loaded) {
  std::vector<std::string> notices;
  for (const auto& [reason, missed] : missed_) {
    notices.push_back(fmt::format("{}: calls of {} are missed in process {}, which {}.", label_,
                                  SeveralOf(missed.functions), SeveralOf(missed.pids), reason));
  }
  if (!on_calls_.empty()) {
    notices.push_back(fmt::format(
        "{}: the probe on {} is at a call. That would kill a process which turns on a shadow stack "
        "later.",
        label_, SeveralOf(on_calls_)));
  }

  std::set<std::string> symbols;
  for (const auto& [symbol, name] : exported_) symbols.insert(symbol);
  const LoadedFiles::Definers definers = co_await loaded.FindDefinersBefore(file_, symbols);
  std::map<std::string, std::set<std::string>> taken_by;
  for (const auto& [symbol, files] : definers)
    taken_by[files.front()->path()].insert(exported_[symbol]);
  for (const auto& [path, names] : taken_by) {
    notices.push_back(fmt::format(
        "{}: the target takes {} from {}, so only calls that are passed on from there are hits. "
        "Probe that file to see them all.",
        label_, SeveralOf(names), path));
  }
  co_return notices;
}

}  // namespace pmud
