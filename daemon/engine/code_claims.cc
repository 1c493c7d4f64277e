#include "daemon/engine/code_claims.h"

#include <algorithm>

namespace pmud {

// One run may have one other inside it, which is a hop. So this looks at the last two.
bool CodeClaims::OfFile::IsDisplaced(uint64_t offset) const {
  auto run = displaced.upper_bound(offset);
  for (int step = 0; step < 2 && run != displaced.begin(); ++step) {
    --run;
    if (offset < run->second) return true;
  }
  return false;
}

bool CodeClaims::has_uprobes() const {
  return std::ranges::any_of(files_, [](const auto& file) { return !file.second.uprobes.empty(); });
}

Instrumentation CodeClaims::PartForUprobes(Instrumentation plan) {
  // A probe's number is its index, so all the entries stay. The patched ones are not offered.
  std::erase_if(plan.sites, [this](const ProbeSite& site) {
    return site.action.is_entry == 0 && !files_[site.file].uprobes.contains(site.offset);
  });
  std::erase_if(plan.jump_targets, [this](const JumpTarget& target) {
    const std::set<uint64_t>& uprobes = files_[target.file].uprobes;
    return !std::ranges::all_of(target.exits,
                                [&](uint64_t exit) { return uprobes.contains(exit); });
  });
  return plan;
}

Result<> CodeClaims::AddUprobes(std::span<const ProbeSite> sites,
                                std::span<const JumpTarget> targets) {
  std::set<std::pair<int, uint64_t>> added;
  for (const ProbeSite& site : sites) {
    if (files_[site.file].IsDisplaced(site.offset)) return Fail("a patch is in the way");
    added.emplace(site.file, site.offset);
  }
  for (const JumpTarget& target : targets) {
    for (const uint64_t exit : target.exits) {
      if (!added.contains({target.file, exit}) && !files_[target.file].uprobes.contains(exit))
        return Fail("it shares an exit with a function that has no uprobes");
    }
  }
  for (const auto& [file, offset] : added) files_[file].uprobes.insert(offset);
  return Ok{};
}

}  // namespace pmud
