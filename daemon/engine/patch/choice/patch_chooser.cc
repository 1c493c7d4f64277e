#include "daemon/engine/patch/choice/patch_chooser.h"

#include <algorithm>

#include "daemon/engine/patch/choice/foreign_changes.h"
#include "daemon/engine/patch/choice/obstacles.h"
#include "daemon/files/content_hash.h"
#include "daemon/plan/review/shadow_stacks.h"
#include "daemon/symbols/loaded_files.h"

namespace pmud {
namespace {

constexpr int kMaxRounds = 16;

// The loader calls this empty function, for debuggers, whenever it loads or unloads a library.
constexpr const char* kLoaderFunction = "_dl_debug_state";
constexpr const char* kLeakSanitizerFunction = "__lsan_disable";

pmud_hook EntryHook(uint32_t probe, const pmud_site& site) {
  return {.probe = probe, .is_entry = 1, .falls_through = site.falls_through};
}

pmud_hook ExitHook(const pmud_site& site) {
  return {.probe = site.marker_pair,
          .exit = site.exit,
          .is_only_followed = site.is_only_followed,
          .import_is_followed = site.import_is_followed,
          .loads_target = site.loads_target,
          .base = site.base,
          .index = site.index,
          .scale = site.scale,
          .tested = site.tested,
          .taken_when = site.taken_when,
          .unbound = site.unbound,
          .own_start = site.own_start,
          .own_end = site.own_end,
          .tested_bits = site.tested_bits,
          .displacement = site.displacement};
}

// Returns each hook with its offset, in the order in which they must run.
std::vector<std::pair<uint64_t, pmud_hook>> HooksOf(uint32_t index, const ProbeSite& site) {
  const pmud_site& action = site.action;
  // A uprobe may sit after the entry, where it is cheaper. A hook has no need to.
  const uint64_t entry = site.offset - action.moved_by;
  const bool ends_pair = action.exit == PMUD_EXIT_MARKER;
  std::vector<std::pair<uint64_t, pmud_hook>> hooks;
  if (action.begins_under != 0) hooks.emplace_back(entry, pmud_hook{.begins_under = 1});
  if (ends_pair) hooks.emplace_back(entry, ExitHook(action));
  if (action.is_entry != 0) hooks.emplace_back(entry, EntryHook(index, action));
  if (action.exit != PMUD_EXIT_NONE && !ends_pair)
    hooks.emplace_back(site.offset, ExitHook(action));
  if (action.ends_under != 0) hooks.emplace_back(site.offset, pmud_hook{.ends_under = 1});
  return hooks;
}

std::vector<pid_t> RunningTargets(const Instrumentation& plan) {
  std::vector<pid_t> pids;
  for (const TargetProcess& target : plan.targets) {
    if (!target.from_exec) pids.push_back(target.pid);
  }
  if (!plan.settings.follow || pids.empty()) return pids;
  for (const pid_t descendant : ListDescendants(pids)) {
    if (plan.rights.MayTrace(descendant).ok()) pids.push_back(descendant);
  }
  return pids;
}

void AddTaken(uint64_t offset, uint64_t bytes, sym::PlanPatches& question) {
  sym::FileRange& range = *question.add_taken();
  range.set_offset(offset);
  range.set_bytes(bytes);
}

}  // namespace

Task<Result<PatchChoice>> PatchChooser::ChooseForPlan() {
  const Instrumentation& instrumentation = plan_.instrumentation;
  running_targets_ = RunningTargets(instrumentation);
  AddSites(instrumentation.sites, instrumentation.jump_targets);
  PMUD_CO_TRY(co_await AddLoaderHooks());
  co_return co_await Choose();
}

Task<PatchChoice> PatchChooser::ChooseForJumps(const ExitPlanner::Plan& jumps) {
  running_targets_ = RunningTargets(plan_.instrumentation);
  AddSites(jumps.sites, jumps.targets);
  co_return co_await Choose();
}

// What is wanted.

PatchChooser::FilePatches& PatchChooser::PatchesOf(const std::shared_ptr<CodeFile>& file) {
  return files_.try_emplace(file->id(), FilePatches{.file = file}).first->second;
}

void PatchChooser::AddSites(std::span<const ProbeSite> sites, std::span<const JumpTarget> targets) {
  sites_ = sites;
  targets_ = targets;
  groups_.emplace(sites, targets);
  states_.resize(groups_->groups.size());
  const auto add_file = [this](int file) {
    if (!file_by_descriptor_.contains(file))
      file_by_descriptor_[file] = &PatchesOf(plan_.FileOf(file));
  };
  for (const ProbeSite& site : sites) add_file(site.file);
  for (const JumpTarget& target : targets) add_file(target.file);

  for (uint32_t index = 0; index < sites.size(); ++index) {
    const ProbeSite& site = sites[index];
    const uint32_t group = groups_->group_of_site[index];
    for (const auto& [offset, hook] : HooksOf(index, site))
      file_by_descriptor_[site.file]->hooks.push_back({offset, hook, group});
  }
  for (uint32_t index = 0; index < sites.size(); ++index) {
    const Result<> possible = CheckSiteCanBePatched(sites[index]);
    if (!possible.ok()) Refuse(groups_->group_of_site[index], possible.error().message);
  }
}

Task<Result<>> PatchChooser::AddLoaderHooks() {
  std::set<std::string> names;
  names.insert(kLoaderFunction);
  names.insert(kLeakSanitizerFunction);
  LoadedFiles loaded(services_.symbolizer, plan_.expected_files);
  LoadedFiles::Definers definers = co_await loaded.FindDefiners(names);
  if (!definers[kLeakSanitizerFunction].empty())
    co_return Fail("the target has LeakSanitizer, which cannot work under another's ptrace");

  sym::Question question;
  question.mutable_bodies()->add_names(kLoaderFunction);
  for (const std::shared_ptr<CodeFile>& loader : definers[kLoaderFunction]) {
    const Result<sym::Answer> answer = co_await services_.symbolizer.Ask(*loader, question);
    if (!answer.ok() || answer->bodies().bodies().empty()) continue;
    const uint64_t offset = answer->bodies().bodies(0).offset();
    std::vector<Hook>& hooks = PatchesOf(loader).hooks;
    const auto is_for_loader = [](const Hook& hook) { return hook.action.is_loader != 0; };
    if (std::ranges::none_of(hooks, is_for_loader)) hooks.push_back({offset, {.is_loader = 1}});
  }
  co_return Ok{};
}

// What is refused.

void PatchChooser::Refuse(uint32_t group, const std::string& reason) {
  if (!states_[group].refusal.empty()) return;
  std::vector<uint32_t> connected = groups_->ConnectedTo(group, kMaxProbesMovedTogether);
  const auto has_probes = [this](uint32_t other) { return groups_->groups[other].probe_count > 0; };
  if (std::ranges::none_of(connected, has_probes)) connected.clear();
  TakeOut(group, reason, /*gets_uprobes=*/has_probes(group) || !connected.empty());
  for (const uint32_t other : connected) {
    if (other == group) continue;
    TakeOut(other, "tail jumps link it with a function that has uprobes, because " + reason,
            /*gets_uprobes=*/true);
  }
}

void PatchChooser::TakeOut(uint32_t group, const std::string& reason, bool gets_uprobes) {
  states_[group] = {reason, gets_uprobes};
  if (plan_.instrumentation.settings.has_under && groups_->groups[group].probe_count > 0) {
    states_[group].refusal =
        "--under needs one engine for all functions, and one cannot be patched: " + reason;
  }
  for (const uint32_t index : groups_->groups[group].sites) {
    const ProbeSite& site = sites_[index];
    file_by_descriptor_[site.file]->set.reset();
    if (gets_uprobes) claims_[site.file].uprobes.insert(site.offset);
  }
}

void PatchChooser::Drop(Hook& hook, const std::string& reason) {
  hook.is_dropped = true;
  if (hook.group) Refuse(*hook.group, reason);
}

// The rounds.

Task<PatchChoice> PatchChooser::Choose() {
  const auto is_planned = [](const auto& file) { return file.second.set != nullptr; };
  for (int round = 1; !std::ranges::all_of(files_, is_planned); ++round) {
    for (auto& id_and_patches : files_) {
      if (!is_planned(id_and_patches)) co_await PlanFile(id_and_patches.second, round > kMaxRounds);
    }
  }
  co_return Conclude();
}

sym::Question PatchChooser::QuestionFor(const FilePatches& patches) {
  sym::Question question;
  sym::PlanPatches& wanted = *question.mutable_patches();
  for (const Hook& hook : patches.hooks) wanted.add_hooks(hook.offset);
  const CodeClaims::OfFile& claimed = claims_[patches.file->fd()];
  for (const auto& [start, end] : claimed.displaced) AddTaken(start, end - start, wanted);
  for (const uint64_t offset : claimed.uprobes) AddTaken(offset, 1, wanted);
  for (const uint64_t offset : patches.foreign_changes) AddTaken(offset, 1, wanted);
  wanted.set_spares_calls(MachineHasShadowStacks());
  return question;
}

// Sets patches.set, or else drops a hook or finds another byte to avoid.
Task<> PatchChooser::PlanFile(FilePatches& patches, bool is_last_round) {
  std::erase_if(patches.hooks, [this](const Hook& hook) {
    return hook.is_dropped || (hook.group && !states_[*hook.group].refusal.empty());
  });
  const auto set = std::make_shared<PatchSet>(PatchSet{.file = patches.file});
  if (patches.hooks.empty()) {
    patches.set = set;
    co_return;
  }
  Result<sym::Answer> answer = Fail("too many of the functions near it cannot be patched");
  if (!is_last_round)
    answer = co_await services_.symbolizer.Ask(*patches.file, QuestionFor(patches));
  if (!answer.ok()) {
    for (Hook& hook : patches.hooks) Drop(hook, answer.error().message);
    co_return;
  }
  set->patches = std::move(*answer->mutable_patches());
  // A protobuf map has no order, and the first reason for a group is the one that is shown.
  const std::map<uint32_t, std::string> refusals(set->patches.refusals().begin(),
                                                 set->patches.refusals().end());
  for (const auto& [hook, reason] : refusals) Drop(patches.hooks[hook], reason);
  if (!refusals.empty()) co_return;

  std::set<uint64_t> changed;
  const std::function<void()> compare = [&] {
    changed = FindForeignChanges(*set, running_targets_);
    set->content_hash = HashContent(set->file->fd());
  };
  co_await services_.workers.Run(compare);
  if (changed.empty()) patches.set = set;
  patches.foreign_changes.merge(changed);
}

PatchChoice PatchChooser::Conclude() {
  PatchChoice choice;
  for (auto& [id, patches] : files_) {
    CodeClaims::OfFile& claimed = claims_[patches.file->fd()];
    for (const Hook& hook : patches.hooks) {
      patches.set->hooks.push_back(hook.action);
      patches.set->hook_offsets.push_back(hook.offset);
      if (hook.action.exit != PMUD_EXIT_NONE) claimed.hooks.insert(hook.offset);
    }
    for (const sym::Window& window : patches.set->patches.windows())
      claimed.displaced[window.offset()] = window.offset() + window.original().size();
  }
  for (const JumpTarget& target : targets_) {
    const std::set<uint64_t>& hooks = claims_[target.file].hooks;
    if (std::ranges::all_of(target.exits, [&](uint64_t exit) { return hooks.contains(exit); }))
      file_by_descriptor_[target.file]->set->followed.push_back(target);
  }
  for (const auto& [id, patches] : files_) {
    if (!patches.set->hooks.empty() || !patches.set->followed.empty())
      choice.sets.push_back(patches.set);
  }

  for (uint32_t group = 0; group < states_.size(); ++group) {
    const std::string& refusal = states_[group].refusal;
    if (refusal.empty()) continue;
    for (const uint32_t site : groups_->groups[group].sites) {
      if (sites_[site].action.is_entry != 0) choice.refusals[site] = refusal;
    }
    for (const uint32_t other : groups_->groups[group].neighbours) {
      if (states_[other].refusal.empty()) choice.has_unfollowed_jumps = true;
    }
  }
  return choice;
}

}  // namespace pmud
