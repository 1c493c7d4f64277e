#include "daemon/plan/exit_planner.h"

#include <algorithm>
#include <span>

#include "common/limits.h"

namespace pmud {
namespace {

constexpr size_t kBodiesPerQuestion = 512;
constexpr size_t kMaxFollowed = 100'000;
// Other sessions get their turn on the thread this often.
constexpr size_t kSitesBetweenYields = 1024;

static_assert(int{PMUD_EXIT_RETURN} == sym::Exit::KIND_RETURN &&
              int{PMUD_EXIT_JUMP} == sym::Exit::KIND_JUMP &&
              int{PMUD_EXIT_LOOP} == sym::Exit::KIND_LOOP);

void SetExit(const sym::Exit& exit, ProbeSite& site) {
  pmud_site& action = site.action;
  action.weight = PMUD_TRAP + (exit.is_stepped() ? PMUD_STEP : 0);
  action.exit = sym::Exit::Kind_IsValid(exit.kind()) ? exit.kind() : sym::Exit::KIND_NONE;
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

}  // namespace

ExitPlanner::File ExitPlanner::Keep(const File& file) {
  for (const auto& [descriptor, kept] : files_) {
    if (kept->id() == file->id()) return kept;
  }
  return files_[file->fd()] = file;
}

Task<Result<std::vector<sym::Body>>> ExitPlanner::FindBodies(CodeFile& file,
                                                             const std::vector<uint64_t>& offsets) {
  std::vector<sym::Body> bodies;
  while (bodies.size() < offsets.size()) {
    const std::span<const uint64_t> part = std::span(offsets).subspan(
        bodies.size(), std::min(kBodiesPerQuestion, offsets.size() - bodies.size()));
    sym::Question question;
    question.mutable_bodies()->mutable_offsets()->Add(part.begin(), part.end());
    PMUD_CO_ASSIGN(sym::Answer answer, co_await symbolizer_.Ask(file, std::move(question)));
    if (answer.bodies().bodies_size() != std::ssize(part))
      co_return Fail("the symbolizer's answer is incomplete");
    for (sym::Body& body : *answer.mutable_bodies()->mutable_bodies())
      bodies.push_back(std::move(body));
  }
  co_return bodies;
}

void ExitPlanner::AddExits(const File& file, const sym::Body& body, std::optional<uint32_t> owner,
                           Plan& plan) {
  for (const sym::Exit& exit : body.exits()) {
    const Key key(file->id(), exit.offset());
    // Only an entry that is probed could take a loop for a call.
    if ((exit.kind() == sym::Exit::KIND_LOOP && !owner) || lasting_.contains(key)) continue;
    const auto [found, is_new] = in_plan_.try_emplace(key, plan.sites.size());
    if (is_new) plan.sites.push_back({.file = file->fd(), .offset = exit.offset(), .action = {}});
    ProbeSite& site = plan.sites[found->second];
    if (site.action.exit != PMUD_EXIT_NONE) {
      site.owner.reset();
      continue;
    }
    SetExit(exit, site);
    site.owner = owner;
    site.action.is_only_followed = static_cast<uint8_t>(!owner);
    if (site.action.is_entry == 0) site.action.is_go = static_cast<uint8_t>(body.is_go());
    site.may_fault = site.may_fault || (may_fault_ && exit.kind() == sym::Exit::KIND_RETURN);
    if (exit.has_target() || !exit.import().empty()) jumps_.push_back({file, exit, found->second});
  }
}

bool ExitPlanner::Follow(const File& file, const sym::Body& body, Plan& plan) {
  const Key key(file->id(), body.offset());
  if (followed_.contains(key)) return true;
  if (!body.refusal().empty() || followed_.size() >= probed_.size() + kMaxFollowed) return false;
  followed_.insert(key);
  const File kept = Keep(file);
  AddExits(kept, body, std::nullopt, plan);
  plan.targets.push_back({kept->fd(), body.offset()});
  const std::string name = body.function().substr(0, kMaxNameBytes);
  if (!probed_.contains(key) && (plan.followed.empty() || plan.followed.back() != name))
    plan.followed.push_back(name);
  return true;
}

Task<bool> ExitPlanner::FollowExport(File file, std::string name, Plan& plan) {
  sym::Question question;
  question.mutable_bodies()->add_names(name);
  const Result<sym::Answer> answer = co_await symbolizer_.Ask(*file, question);
  if (!answer.ok() || answer->bodies().bodies().empty()) co_return false;
  bool follows_all = true;
  for (const sym::Body& body : answer->bodies().bodies())
    follows_all = Follow(file, body, plan) && follows_all;
  co_return follows_all;
}

// Each definition is followed, since a program that the target runs may bind the name differently.
Task<> ExitPlanner::FollowImports(const std::vector<Jump>& jumps, Plan& plan) {
  std::map<File, std::set<std::string>> names_by_caller;
  for (const Jump& jump : jumps) {
    if (imports_.try_emplace(jump.exit.import(), false).second)
      names_by_caller[jump.file].insert(jump.exit.import());
  }
  for (const auto& caller_and_names : names_by_caller) {
    const std::set<std::string>& names = caller_and_names.second;
    LoadedFiles::Definers definers =
        co_await libraries_.FindDefiners(names, caller_and_names.first);
    for (const std::string& name : names) {
      if (definers[name].empty()) plan.unknown_imports.push_back(name.substr(0, kMaxNameBytes));
      for (const File& file : definers[name]) {
        const bool is_followed = co_await FollowExport(file, name, plan);
        imports_[name] = imports_[name] || is_followed;
      }
    }
  }
  for (const Jump& jump : jumps) {
    plan.sites[jump.site].action.import_is_followed =
        static_cast<uint8_t>(imports_[jump.exit.import()]);
  }
}

Task<> ExitPlanner::FollowJumps(Plan& plan) {
  while (!jumps_.empty()) {
    std::vector<Jump> to_imports;
    std::vector<Jump> jumps = std::exchange(jumps_, {});
    for (Jump& jump : jumps) {
      if (!jump.exit.has_target()) {
        to_imports.push_back(std::move(jump));
      } else if (!followed_.contains({jump.file->id(), jump.exit.target()})) {
        const std::vector<uint64_t> offsets(1, jump.exit.target());
        const Result<std::vector<sym::Body>> bodies = co_await FindBodies(*jump.file, offsets);
        if (bodies.ok()) Follow(jump.file, bodies->front(), plan);
      }
    }
    co_await FollowImports(to_imports, plan);
  }
  const std::map<Key, size_t> planned = std::exchange(in_plan_, {});
  for (const auto& [key, index] : planned) {
    if ((index + 1) % kSitesBetweenYields == 0) co_await Yield();
    const ProbeSite& site = plan.sites[index];
    if (site.action.exit != PMUD_EXIT_NONE && (!removes_over_rate_limit_ || !site.owner))
      lasting_.insert(key);
  }
}

Task<> ExitPlanner::PlanProbed(const std::vector<Probed>& probed, bool may_fault, Plan& plan) {
  may_fault_ = may_fault;
  for (const Probed& one : probed)
    in_plan_[{one.file->id(), plan.sites[one.probe].offset}] = one.probe;
  for (const Probed& one : probed) {
    if ((one.probe + 1) % kSitesBetweenYields == 0) co_await Yield();
    const Key key(one.file->id(), one.body.offset());
    probed_.insert(key);
    plan.sites[one.probe].action.falls_through = static_cast<uint8_t>(one.body.falls_through());
    AddExits(one.file, one.body, one.probe, plan);
    // No other call may rely on exits that go when this probe does.
    if (removes_over_rate_limit_) continue;
    followed_.insert(key);
    plan.targets.push_back({one.file->fd(), one.body.offset()});
  }
  co_await FollowJumps(plan);
}

Task<Result<ExitPlanner::Plan>> ExitPlanner::PlanJump(File file, uint64_t offset) {
  const std::vector<uint64_t> offsets(1, offset);
  PMUD_CO_ASSIGN(const std::vector<sym::Body> bodies, co_await FindBodies(*file, offsets));
  Plan plan;
  if (!Follow(file, bodies.front(), plan)) {
    co_return Fail("{}: {}", bodies.front().function(),
                   bodies.front().refusal().empty() ? "too many functions are followed"
                                                    : bodies.front().refusal());
  }
  co_await FollowJumps(plan);
  co_return plan;
}

}  // namespace pmud
