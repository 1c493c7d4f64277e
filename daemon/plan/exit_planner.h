// Decides which exits a trace of whole calls probes: those of the probed functions, and those of
// the functions that they jump to, and so on. Known targets are followed from the start, and the
// others from when a call first jumps to them.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "daemon/plan/instrumentation.h"
#include "daemon/symbols/loaded_files.h"
#include "daemon/symbols/symbolizer_client.h"

namespace pmud {

class ExitPlanner {
 public:
  using File = std::shared_ptr<CodeFile>;

  // Sites are added to `sites`, and an exit that is one of its entries too is merged with that.
  struct Plan {
    std::vector<ProbeSite> sites;
    std::vector<JumpTarget> targets;
    std::vector<std::string> followed;  // the names of the targets that are not probed themselves
    std::vector<std::string> unknown_imports;  // that are jumped to, and are in no known file
  };

  // Imports are looked up in `libraries`, in order.
  ExitPlanner(SymbolizerClient& symbolizer, std::vector<File> libraries,
              bool removes_over_rate_limit)
      : symbolizer_(symbolizer),
        libraries_(symbolizer, std::move(libraries)),
        removes_over_rate_limit_(removes_over_rate_limit) {}

  Task<Result<std::vector<sym::Body>>> FindBodies(CodeFile& file,
                                                  const std::vector<uint64_t>& offsets);

  struct Probed {
    uint32_t probe;
    File file;
    sym::Body body;
  };
  Task<> PlanProbed(const std::vector<Probed>& probed, bool may_fault, Plan& plan);
  // The error completes "cannot follow ".
  Task<Result<Plan>> PlanJump(File file, uint64_t offset);

  // Of a file that has sites, by its descriptor.
  const std::string& PathOf(int file) const { return files_.at(file)->path(); }
  // One object for one file.
  File Keep(const File& file);

 private:
  using Key = std::pair<uint64_t, uint64_t>;  // a file's id and an offset
  struct Jump {
    File file;
    sym::Exit exit;
    size_t site;
  };

  void AddExits(const File& file, const sym::Body& body, std::optional<uint32_t> owner, Plan& plan);
  Task<> FollowJumps(Plan& plan);
  Task<> FollowImports(const std::vector<Jump>& jumps, Plan& plan);
  Task<bool> FollowExport(File file, std::string name, Plan& plan);
  bool Follow(const File& file, const sym::Body& body, Plan& plan);

  SymbolizerClient& symbolizer_;
  LoadedFiles libraries_;
  const bool removes_over_rate_limit_;
  bool may_fault_ = false;
  std::map<int, File> files_;
  std::set<Key> probed_;
  std::set<Key> followed_;
  std::map<std::string, bool> imports_;
  std::map<Key, size_t> in_plan_;  // the index of each site in the plan that is being made
  std::set<Key> lasting_;          // the exits of earlier plans that nothing will remove
  std::vector<Jump> jumps_;        // whose targets are yet to be followed
};

}  // namespace pmud
