#include "daemon/plan/exit_planner.h"

#include <algorithm>
#include <span>
#include <utility>

#include "abi/arch.h"
#include "common/limits.h"

namespace pmud {
namespace {

constexpr size_t kBodiesPerQuestion = 512;
// The most functions that are followed, besides those that are probed.
constexpr size_t kMaxFollowed = 100'000;
// Other sessions get their turn on the thread this often.
constexpr size_t kSitesBetweenYields = 1024;

static_assert(int{PMUD_EXIT_RETURN} == sym::Exit::KIND_RETURN &&
              int{PMUD_EXIT_JUMP} == sym::Exit::KIND_JUMP &&
              int{PMUD_EXIT_LOOP} == sym::Exit::KIND_LOOP);

void DescribeExit(const sym::Exit& exit, ProbeSite& site) {
  pmud_site& action = site.action;
  action.probe_cost = PMUD_TRAP + (exit.is_stepped() ? PMUD_STEP : 0);
  action.exit = exit.kind();
  action.taken_when = exit.taken_when();
  action.tested = exit.tested();
  action.tested_bits = exit.tested_bits();
  action.base = exit.base();
  action.index = exit.index();
  action.scale = exit.scale();
  action.displacement = exit.displacement();
  action.loads_target = static_cast<uint8_t>(exit.loads_target());
  action.unbound = exit.unbound();
  action.own_start = exit.own_start();
  action.own_end = exit.own_end();
  if (exit.has_target()) site.target = exit.target();
}

JumpTarget TargetOf(const CodeFile& file, const sym::Body& body) {
  JumpTarget target{.file = file.fd(), .offset = body.offset()};
  for (const sym::Exit& exit : body.exits()) {
    if (exit.kind() != sym::Exit::KIND_LOOP) target.exits.push_back(exit.offset());
  }
  return target;
}

void MakeReturnOfJumpToMemset(sym::Exit& exit) {
  constexpr uint32_t kAlwaysTaken = ~0U;
  constexpr uint32_t kFirstArgument = PMUD_HAS_LINK ? 0 : 5;  // x0 or rdi
  if (exit.import() != "memset" || exit.taken_when() != kAlwaysTaken) return;
  exit.set_kind(sym::Exit::KIND_RETURN);
  exit.set_base(kFirstArgument);
  exit.clear_import();
}

}  // namespace

ExitPlanner::File ExitPlanner::Keep(const File& file) {
  for (const auto& [descriptor, kept] : files_) {
    if (kept->id() == file->id()) return kept;
  }
  files_[file->fd()] = file;
  return file;
}

Task<Result<std::vector<sym::Body>>> ExitPlanner::FindBodies(CodeFile& file,
                                                             const std::vector<uint64_t>& offsets) {
  std::vector<sym::Body> bodies;
  for (size_t first = 0; first < offsets.size(); first += kBodiesPerQuestion) {
    const size_t count = std::min(kBodiesPerQuestion, offsets.size() - first);
    const std::span<const uint64_t> part = std::span(offsets).subspan(first, count);
    sym::Question question;
    question.mutable_bodies()->mutable_offsets()->Add(part.begin(), part.end());
    // A validated answer has a body for each offset.
    PMUD_CO_ASSIGN(sym::Answer answer, co_await symbolizer_.Ask(file, std::move(question)));
    for (sym::Body& body : *answer.mutable_bodies()->mutable_bodies())
      bodies.push_back(std::move(body));
  }
  co_return bodies;
}

Task<> ExitPlanner::PlanProbed(const std::vector<Probed>& probed, bool may_fault, Plan& plan) {
  may_fault_ = may_fault;
  for (const Probed& function : probed)
    site_indexes_[{function.file->id(), plan.sites[function.probe].offset}] = function.probe;

  for (const Probed& function : probed) {
    if ((function.probe + 1) % kSitesBetweenYields == 0) co_await Yield();
    const sym::Body& body = function.body;
    const FileOffset start{function.file->id(), body.offset()};
    probed_.insert(start);
    plan.sites[function.probe].action.falls_through = static_cast<uint8_t>(body.falls_through());
    AddExits(function.file, body, function.probe, plan);
    // Other calls may go on in this function, unless its exits can be removed along with its probe.
    if (removes_over_rate_limit_) continue;
    followed_.insert(start);
    plan.targets.push_back(TargetOf(*function.file, body));
  }
  co_await FollowPendingJumps(plan);
  co_await FinishPlan(plan);
}

Task<Result<ExitPlanner::Plan>> ExitPlanner::PlanJump(File file, uint64_t offset) {
  const std::vector<uint64_t> offsets(1, offset);
  PMUD_CO_ASSIGN(const std::vector<sym::Body> bodies, co_await FindBodies(*file, offsets));
  const sym::Body& body = bodies.front();
  Plan plan;
  const bool is_followed = Follow(file, body, plan);
  if (!is_followed) {
    if (!body.refusal().empty()) co_return Fail("{}: {}", body.function(), body.refusal());
    co_return Fail("{}: too many functions are followed", body.function());
  }
  co_await FollowPendingJumps(plan);
  co_await FinishPlan(plan);
  co_return plan;
}

// What fails here is tried again, and reported, if a call does jump there.
Task<ExitPlanner::Plan> ExitPlanner::PlanPointedTo(File file, uint32_t limit) {
  Plan plan;
  sym::Question question;
  question.set_pointed_to(limit);
  const Result<sym::Answer> answer = co_await symbolizer_.Ask(*file, question);
  if (!answer.ok()) co_return plan;
  const auto& found = answer->pointed_to().instructions();
  const std::vector<uint64_t> offsets(found.begin(), found.end());
  co_await FollowAll(file, offsets, plan);
  co_await FollowPendingJumps(plan);
  co_await FinishPlan(plan);
  co_return plan;
}

// `owner` is the function's probe. A function that is only followed has none.
void ExitPlanner::AddExits(const File& file, const sym::Body& body, std::optional<uint32_t> owner,
                           Plan& plan) {
  for (sym::Exit exit : body.exits()) {
    if (ends_calls_at_memset_) MakeReturnOfJumpToMemset(exit);
    // A jump back to the entry matters only if a probe there could mistake it for a new call.
    if (exit.kind() == sym::Exit::KIND_LOOP && !owner) continue;
    const FileOffset location{file->id(), exit.offset()};
    if (lasting_exits_.contains(location)) continue;

    const auto [found, is_new] = site_indexes_.try_emplace(location, plan.sites.size());
    const size_t index = found->second;
    if (is_new) plan.sites.push_back({.file = file->fd(), .offset = exit.offset(), .action = {}});
    ProbeSite& site = plan.sites[index];
    if (site.action.exit != PMUD_EXIT_NONE) {
      // Another function has this exit too, so it must outlast either one's probe.
      site.owner.reset();
      continue;
    }
    DescribeExit(exit, site);
    site.owner = owner;
    site.action.is_only_followed = static_cast<uint8_t>(!owner);
    if (site.action.is_entry == 0) site.action.is_go = static_cast<uint8_t>(body.is_go());
    if (may_fault_ && exit.kind() == sym::Exit::KIND_RETURN) site.may_fault = true;
    if (exit.has_target() || !exit.import().empty()) pending_jumps_.push_back({file, exit, index});
  }
}

// Adds a function's exits, so that calls can go on in it. Returns false if they cannot be probed.
bool ExitPlanner::Follow(const File& file, const sym::Body& body, Plan& plan) {
  const FileOffset start{file->id(), body.offset()};
  if (followed_.contains(start)) return true;
  if (!body.refusal().empty() || followed_.size() >= probed_.size() + kMaxFollowed) return false;
  followed_.insert(start);
  const File kept = Keep(file);
  AddExits(kept, body, std::nullopt, plan);
  plan.targets.push_back(TargetOf(*kept, body));

  const std::string name = body.function().substr(0, kMaxNameBytes);
  const bool was_just_named = !plan.followed.empty() && plan.followed.back() == name;
  if (!probed_.contains(start) && !was_just_named) plan.followed.push_back(name);
  return true;
}

// Following a jump may add more, so this goes on until none is left.
Task<> ExitPlanner::FollowPendingJumps(Plan& plan) {
  while (!pending_jumps_.empty()) {
    std::vector<Jump> jumps = std::exchange(pending_jumps_, {});
    std::vector<Jump> to_imports;
    std::map<int, std::vector<uint64_t>> targets_by_file;
    for (Jump& jump : jumps) {
      if (jump.exit.has_target()) {
        targets_by_file[Keep(jump.file)->fd()].push_back(jump.exit.target());
      } else {
        to_imports.push_back(std::move(jump));
      }
    }
    for (const auto& file_and_targets : targets_by_file)
      co_await FollowAll(FileOf(file_and_targets.first), file_and_targets.second, plan);
    co_await FollowImports(to_imports, plan);
  }
}

// If a function cannot be followed, calls that jump there end as tail calls.
Task<> ExitPlanner::FollowAll(File file, std::vector<uint64_t> offsets, Plan& plan) {
  std::set<uint64_t> seen;
  std::erase_if(offsets, [&](uint64_t offset) {
    return followed_.contains({file->id(), offset}) || !seen.insert(offset).second;
  });
  const Result<std::vector<sym::Body>> bodies = co_await FindBodies(*file, offsets);
  if (!bodies.ok()) co_return;
  for (const sym::Body& body : *bodies) Follow(file, body, plan);
}

// Every definition is followed, since a program that the target runs may bind the name differently.
Task<> ExitPlanner::FollowImports(const std::vector<Jump>& jumps, Plan& plan) {
  std::map<File, std::set<std::string>> names_by_caller;
  for (const Jump& jump : jumps) {
    const bool is_new = is_import_followed_.try_emplace(jump.exit.import(), false).second;
    if (is_new) names_by_caller[jump.file].insert(jump.exit.import());
  }
  for (const auto& caller_and_names : names_by_caller) {
    const File& caller = caller_and_names.first;
    const std::set<std::string>& names = caller_and_names.second;
    LoadedFiles::Definers definers = co_await libraries_.FindDefiners(names, caller);
    for (const std::string& name : names) {
      if (definers[name].empty()) plan.unknown_imports.push_back(name.substr(0, kMaxNameBytes));
      for (const File& file : definers[name]) {
        const bool is_followed = co_await FollowExport(file, name, plan);
        if (is_followed) is_import_followed_[name] = true;
      }
    }
  }
  for (const Jump& jump : jumps) {
    plan.sites[jump.site].action.import_is_followed =
        static_cast<uint8_t>(is_import_followed_[jump.exit.import()]);
  }
}

// An IFUNC has several bodies. Returns whether all of them are followed.
Task<bool> ExitPlanner::FollowExport(File file, std::string name, Plan& plan) {
  sym::Question question;
  question.mutable_bodies()->add_names(name);
  const Result<sym::Answer> answer = co_await symbolizer_.Ask(*file, question);
  if (!answer.ok() || answer->bodies().bodies().empty()) co_return false;
  bool follows_all = true;
  for (const sym::Body& body : answer->bodies().bodies()) {
    const bool is_followed = Follow(file, body, plan);
    if (!is_followed) follows_all = false;
  }
  co_return follows_all;
}

// Remembers which of the plan's exits later plans can rely on.
Task<> ExitPlanner::FinishPlan(const Plan& plan) {
  const std::map<FileOffset, size_t> planned = std::exchange(site_indexes_, {});
  for (const auto& [location, index] : planned) {
    if ((index + 1) % kSitesBetweenYields == 0) co_await Yield();
    const ProbeSite& site = plan.sites[index];
    const bool may_be_removed = removes_over_rate_limit_ && site.owner;
    if (site.action.exit != PMUD_EXIT_NONE && !may_be_removed) lasting_exits_.insert(location);
  }
}

}  // namespace pmud
