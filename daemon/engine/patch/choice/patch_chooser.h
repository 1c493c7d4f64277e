// Decides which of a plan's sites are patched, and has the symbolizer plan those patches.
//
// Each choice narrows the others: a function that cannot be patched gets uprobes, and no patch may
// then displace those. So this asks in rounds, until the symbolizer refuses nothing more.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "daemon/engine/code_claims.h"
#include "daemon/engine/patch/choice/site_groups.h"
#include "daemon/engine/patch/process/placed_patches.h"
#include "daemon/plan/trace_plan.h"

namespace pmud {

struct PatchChoice {
  using Refusals = std::map<uint32_t, std::string>;

  PatchSets sets;
  // Why a probe is not patched, by its number.
  Refusals refusals;
  // Some direct tail jump leads from a function of one engine to one that it does not have.
  bool has_unfollowed_jumps = false;
};

// It serves for one choice, which it enters in the claims.
class PatchChooser {
 public:
  PatchChooser(const TracePlan& plan, Services& services, CodeClaims& claims)
      : plan_(plan), services_(services), claims_(claims) {}

  Task<Result<PatchChoice>> ChooseForPlan();
  // For exits that are added while the trace runs. What cannot be patched is left alone.
  Task<PatchChoice> ChooseForJumps(const ExitPlanner::Plan& jumps);

 private:
  struct Hook {
    uint64_t offset = 0;
    pmud_hook action{};
    // It is unset for the loader's hook.
    std::optional<uint32_t> group;
    bool is_dropped = false;
  };

  struct FilePatches {
    std::shared_ptr<CodeFile> file;
    std::vector<Hook> hooks;
    std::set<uint64_t> foreign_changes;
    // It is null until the hooks that are left have been planned.
    std::shared_ptr<PatchSet> set;
  };

  struct GroupState {
    // It is empty for as long as the group is to be patched.
    std::string refusal;
    bool gets_uprobes = false;
  };

  void AddSites(std::span<const ProbeSite> sites, std::span<const JumpTarget> targets);
  Task<Result<>> AddLoaderHooks();
  FilePatches& PatchesOf(const std::shared_ptr<CodeFile>& file);

  void Refuse(uint32_t group, const std::string& reason);
  void TakeOut(uint32_t group, const std::string& reason, bool gets_uprobes);
  void Drop(Hook& hook, const std::string& reason);

  Task<PatchChoice> Choose();
  Task<> PlanFile(FilePatches& patches, bool is_last_round);
  sym::Question QuestionFor(const FilePatches& patches);
  PatchChoice Conclude();

  const TracePlan& plan_;
  Services& services_;
  CodeClaims& claims_;

  std::span<const ProbeSite> sites_;
  std::span<const JumpTarget> targets_;
  std::optional<SiteGroups> groups_;
  std::vector<GroupState> states_;
  std::map<uint64_t, FilePatches> files_;  // by the file's id
  std::map<int, FilePatches*> file_by_descriptor_;
  std::vector<pid_t> running_targets_;
};

}  // namespace pmud
