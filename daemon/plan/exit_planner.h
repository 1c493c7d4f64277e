// Decides which exits a trace of whole calls must probe.
//
// A call ends at one of its function's exits. If that exit is a tail jump, the call really ends at
// an exit of the function that it jumps to, so those need probes too, and so on. This is called
// following the jump. PlanProbed follows every jump whose target can be read from the code or found
// by its import's name. The others are followed with PlanJump, once a call has been seen to take
// them.
#pragma once

#include <compare>
#include <map>
#include <memory>
#include <optional>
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

  struct Plan {
    // Exits are appended to these. One that is also a probe's entry is merged with that site.
    std::vector<ProbeSite> sites;
    std::vector<JumpTarget> targets;
    // The names of the functions that are followed without being probed themselves.
    std::vector<std::string> followed;
    // The names of the imports that are jumped to, but that no known file defines.
    std::vector<std::string> unknown_imports;
  };

  // A function whose entry is probed.
  struct Probed {
    uint32_t probe;
    File file;
    sym::Body body;
  };

  // Imports are looked up in `libraries`, in order. `removes_over_rate_limit` says that a probe may
  // be removed during the trace, along with its exits.
  ExitPlanner(SymbolizerClient& symbolizer, std::vector<File> libraries,
              bool removes_over_rate_limit)
      : symbolizer_(symbolizer),
        libraries_(symbolizer, std::move(libraries)),
        removes_over_rate_limit_(removes_over_rate_limit) {}

  // Asks the symbolizer for the exits of the function at each offset.
  Task<Result<std::vector<sym::Body>>> FindBodies(CodeFile& file,
                                                  const std::vector<uint64_t>& offsets);

  // memset returns its first argument, so a call that jumps to it has its result already. To end
  // the call there saves a probe on every memset, but leaves its time out. So it is only for a
  // trace that follows what calls do, as that of `leaks` does, and not how long they take.
  void EndCallsAtMemset() { ends_calls_at_memset_ = true; }

  // `plan` must have the probes' entries. `may_fault` is for the values that are read at a return.
  Task<> PlanProbed(const std::vector<Probed>& probed, bool may_fault, Plan& plan);
  // Returns only what no earlier plan has. The error is worded to come after "cannot follow ".
  Task<Result<Plan>> PlanJump(File file, uint64_t offset);
  // The same for the short functions of a file that a pointer may lead to, if they are at most
  // `limit`.
  Task<Plan> PlanPointedTo(File file, uint32_t limit);

  // Keeps a file open for as long as its sites may be used. If the same file was kept before, this
  // returns that object, so that all of a file's sites have one descriptor.
  File Keep(const File& file);
  const File& FileOf(int kept_file) const { return files_.at(kept_file); }
  const std::map<int, File>& files() const { return files_; }

 private:
  struct FileOffset {
    uint64_t file_id;
    uint64_t offset;
    std::strong_ordering operator<=>(const FileOffset&) const = default;
  };

  struct Jump {
    File file;
    sym::Exit exit;
    size_t site;  // an index into Plan::sites
  };

  void AddExits(const File& file, const sym::Body& body, std::optional<uint32_t> owner, Plan& plan);
  bool Follow(const File& file, const sym::Body& body, Plan& plan);
  Task<> FollowPendingJumps(Plan& plan);
  Task<> FollowAll(File file, std::vector<uint64_t> offsets, Plan& plan);
  Task<> FollowImports(const std::vector<Jump>& jumps, Plan& plan);
  Task<bool> FollowExport(File file, std::string name, Plan& plan);
  Task<> FinishPlan(const Plan& plan);

  SymbolizerClient& symbolizer_;
  LoadedFiles libraries_;
  const bool removes_over_rate_limit_;
  bool may_fault_ = false;
  bool ends_calls_at_memset_ = false;
  std::map<int, File> files_;  // by descriptor

  // The starts of functions.
  std::set<FileOffset> probed_;
  std::set<FileOffset> followed_;
  // For each import that has been looked up, whether a definition of it is followed.
  std::map<std::string, bool> is_import_followed_;
  // The exits of earlier plans that stay for the whole trace, so no later plan needs them.
  std::set<FileOffset> lasting_exits_;

  // These two are for the plan that is being made.
  std::map<FileOffset, size_t> site_indexes_;
  std::vector<Jump> pending_jumps_;
};

}  // namespace pmud
